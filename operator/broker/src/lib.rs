//! The broker, to which every launcher connects.
//!
//! The broker has no state that a restart would lose. The jobs' statuses list the live attempts, the output is in the store, and
//! launchers report their stage again when they reconnect.

pub mod authority;
mod dispatch;
pub mod files;
mod gang;
pub mod job_files;
pub mod memory;
mod session;
pub mod slots;

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::Context;
pub use dispatch::{Dispatch, DispatchStatus};
use futures::channel::mpsc;
pub use gang::{Absent, Gang, GangStatus, LauncherStatus};
use gleaner_common::settings::Settings;
use gleaner_crds::{HarvestJob, JobPhase};
use gleaner_informers::informers::Informers;
use gleaner_protocol::{tls::Acceptor, wire};
use gleaner_store::{
    Store,
    files::{Error, Files},
};
use k8s_openapi::api::core::v1::Service;
use kube::{Api, Client, ResourceExt, runtime::reflector::ObjectRef};
use tokio::sync::OnceCell;

const LAUNCHER_PORT: u16 = 7475;

pub type JobKey = ObjectRef<HarvestJob>;
type DispatchCell = Arc<OnceCell<Arc<Dispatch>>>;

pub struct Broker {
    informers: Arc<Informers>,
    store: Store,
    files: Arc<Files>,
    pub memory: memory::MemoryBudgets,
    gangs: Mutex<HashMap<JobKey, Vec<Arc<Gang>>>>,
    /// The live sweeps, each with its job's UID.
    sweeps: Mutex<HashMap<JobKey, (String, DispatchCell)>>,
    job_updates: mpsc::UnboundedSender<JobKey>,
}

/// Returns the broker's address for launchers. It is an IP address, because a static program cannot rely on the resolver settings
/// of an unknown image.
pub async fn address(client: &Client, settings: &Settings) -> anyhow::Result<SocketAddr> {
    let services = Api::<Service>::namespaced(client.clone(), &settings.namespace);
    let finding = async {
        let ip = services.get(&settings.service).await?.spec.and_then(|spec| spec.cluster_ip);
        anyhow::Ok(SocketAddr::new(ip.unwrap_or_default().parse()?, LAUNCHER_PORT))
    };
    finding
        .await
        .with_context(|| format!("cannot find the address of Service {}", settings.service))
}

impl Broker {
    /// Also returns a stream that yields a job whenever its launchers report a change.
    pub fn new(
        informers: Arc<Informers>,
        store: Store,
        files: Arc<Files>,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<JobKey>) {
        let (job_updates, receiver) = mpsc::unbounded();
        let (memory, gangs, sweeps) = Default::default();
        (Arc::new(Self { informers, store, files, memory, gangs, sweeps, job_updates }), receiver)
    }

    pub async fn serve(self: Arc<Self>, acceptor: Acceptor) -> anyhow::Result<()> {
        let listener = wire::listen(LAUNCHER_PORT)
            .await
            .with_context(|| format!("cannot listen on port {LAUNCHER_PORT}"))?;
        session::serve(&self, listener, acceptor).await;
        Ok(())
    }

    /// Returns the gangs of the job's live attempts. Only a sweep has more than one.
    ///
    /// This also brings the broker in line with the job's status: it dismisses past attempts, tells a running attempt to run, and
    /// closes a finished sweep.
    pub fn gangs(&self, key: &JobKey) -> Vec<Arc<Gang>> {
        let mut all = self.gangs.lock().unwrap_or_else(PoisonError::into_inner);
        let job = self.informers.job(key);
        let mut before: HashMap<_, _> = all
            .remove(key)
            .into_iter()
            .flatten()
            .map(|gang| (gang.attempt.clone(), gang))
            .collect();
        let current = |gleaner_informers::job_names::Attempt { id, hosts }| {
            before.remove(&id).unwrap_or_else(|| Arc::new(Gang::new(id, hosts)))
        };
        let gangs: Vec<_> = job
            .as_deref()
            .map(gleaner_informers::job_names::attempts)
            .unwrap_or_default()
            .into_iter()
            .map(current)
            .collect();
        for past in before.into_values() {
            past.dismiss();
        }
        // A sweep's hosts are not started here. The controller starts them one by one.
        if job
            .as_ref()
            .is_some_and(|job| job.spec.sweep.is_none() && job.phase() != JobPhase::Starting)
        {
            for gang in &gangs {
                gang.start();
            }
        }
        all.extend((!gangs.is_empty()).then(|| (key.clone(), gangs.clone())));

        let (mut sweeps, live) =
            (self.sweeps(), job.filter(|job| !job.phase().is_final()).and_then(|job| job.uid()));
        if sweeps.get(key).is_some_and(|(uid, _)| Some(uid) != live.as_ref()) {
            sweeps
                .remove(key)
                .iter()
                .filter_map(|(_, cell)| cell.get())
                .for_each(|dispatch| dispatch.close());
        }
        gangs
    }

    /// Returns the `Dispatch` of a sweep that has a plan and has not ended. The first call loads it from the store.
    pub async fn dispatch(&self, key: &JobKey) -> Result<Option<Arc<Dispatch>>, Error> {
        self.gangs(key);
        let Some(job) = self
            .informers
            .job(key)
            .filter(|job| job.spec.sweep.is_some() && !job.phase().is_final())
        else {
            return Ok(None);
        };
        let cell = self
            .sweeps()
            .entry(key.clone())
            .or_insert_with(|| (job.uid().unwrap_or_default(), Arc::default()))
            .1
            .clone();
        let load = async || {
            let dispatch = Dispatch::load(&self.store, &self.files, &job).await?.ok_or(None)?;
            let (packer, job_updates, key) =
                (dispatch.results.clone().packer().await?, self.job_updates.clone(), key.clone());
            tokio::spawn(
                dispatch
                    .clone()
                    .store_results(packer, move || drop(job_updates.unbounded_send(key.clone()))),
            );
            Ok::<_, Option<Error>>(dispatch)
        };
        cell.get_or_try_init(load)
            .await
            .map_or_else(|error| error.map_or(Ok(None), Err), |dispatch| Ok(Some(dispatch.clone())))
    }

    fn sweeps(&self) -> MutexGuard<'_, HashMap<JobKey, (String, DispatchCell)>> {
        self.sweeps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Asks the controller to reconcile the job.
    fn notify_controller(&self, key: &JobKey) {
        // Sending fails only when the operator is stopping.
        self.job_updates.unbounded_send(key.clone()).ok();
    }
}
