//! The broker, to which every launcher holds one connection, and from which the command line reads.
//!
//! It keeps nothing that matters: which attempts are alive is in the jobs'
//! statuses, output is in the store, and launchers say again where they stand.

mod api;
mod files;
mod gang;
mod session;
mod tokens;

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::Context;
use futures::channel::mpsc;
pub use gang::{Absent, Gang, Muster, Seat};
use gleaner_crds::{HarvestJob, JobPhase};
use gleaner_protocol::{tls::Credentials, wire};
use k8s_openapi::api::core::v1::Service;
use kube::{Api, Client, runtime::reflector::ObjectRef};

use crate::{
    allocator::Allocator,
    cluster::Cluster,
    job,
    settings::Settings,
    store::{Store, files::Files},
};

const LAUNCHER_PORT: u16 = 7475;
const API_PORT: u16 = 7443;

type JobKey = ObjectRef<HarvestJob>;

pub struct Broker {
    cluster: Arc<Cluster>,
    store: Store,
    files: Arc<Files>,
    allocator: Arc<Allocator>,
    tokens: tokens::Tokens,
    gangs: Mutex<HashMap<JobKey, Arc<Gang>>>,
    news: mpsc::UnboundedSender<JobKey>,
}

/// Where launchers find the broker. It is an address, because a static program
/// cannot rely on the resolver settings of an image that it has never seen.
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
    /// Also gives the jobs whose launchers have news, as they get it.
    pub fn new(
        cluster: Arc<Cluster>,
        store: Store,
        files: Arc<Files>,
        allocator: Arc<Allocator>,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<JobKey>) {
        let (news, receiver) = mpsc::unbounded();
        let (tokens, gangs) = Default::default();
        (Arc::new(Self { cluster, store, files, allocator, tokens, gangs, news }), receiver)
    }

    pub async fn serve(self: Arc<Self>, credentials: Credentials) -> anyhow::Result<()> {
        let listen = async |port| {
            wire::listen(port).await.with_context(|| format!("cannot listen on port {port}"))
        };
        tokio::join!(
            session::serve(&self, listen(LAUNCHER_PORT).await?, credentials.mutual_acceptor()?),
            api::serve(&self, listen(API_PORT).await?, credentials.open_acceptor()?),
        );
        Ok(())
    }

    /// The gang of the job's live attempt. Asking brings the broker in line with
    /// the job's status: a past attempt is dismissed, and a running one told to run.
    pub fn gang(&self, key: &JobKey) -> Option<Arc<Gang>> {
        let mut gangs = self.gangs.lock().unwrap_or_else(PoisonError::into_inner);
        let job = self.cluster.job(key);
        let live =
            job.as_deref().and_then(|job| Some((job::attempt_id(job)?, job.live_attempt()?)));

        let is_current =
            |gang: &Arc<Gang>| live.as_ref().is_some_and(|(id, _)| *id == gang.attempt);
        if let Some(past) = gangs.get(key).filter(|gang| !is_current(gang)) {
            past.dismiss();
            gangs.remove(key);
        }
        let (attempt, status) = live?;
        let gang = gangs
            .entry(key.clone())
            .or_insert_with(|| Arc::new(Gang::new(attempt, &status.host_names)));
        if status.phase != JobPhase::Starting {
            gang.start();
        }
        Some(gang.clone())
    }

    /// Has the job's controller look again.
    fn announce(&self, key: &JobKey) {
        // Nobody listens only when the operator is stopping.
        self.news.unbounded_send(key.clone()).ok();
    }
}
