//! Writes the allocator's decisions to the statuses, so that no single object can hold up a cycle.
//!
//! A slow or unanswered write may still be stored, and may contain a grant.
//! The write continues in the background, and cycles meanwhile treat its hosts as taken.
//! An object whose writes are refused is left out of the plan until a dry run succeeds.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{BoxStream, FuturesUnordered},
};
use gleaner_allocator::uid;
use gleaner_common::{published::ticks, wording::quote};
use gleaner_crds::{VirtualCluster, VirtualClusterStatus};
use gleaner_informers::{
    cache::{is_stale, version},
    events,
    informers::Informers,
    metadata::key_in_namespace_of,
    write_guard::is_refusal,
};
use kube::{Resource, ResourceExt};
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, sleep, timeout},
};
use tracing::warn;

/// A cycle goes on when none of its writes has been answered for this long.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(2);
/// The API server gives a request up after a minute.
const LONGEST_WRITE: Duration = Duration::from_secs(65);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

#[derive(Clone)]
pub struct StatusWriter {
    informers: Arc<Informers>,
    /// The writes that are under way or refused, by the object's UID.
    unsettled: watch::Sender<HashMap<String, PendingWrite>>,
}

enum PendingWrite {
    /// The API server may still store this object.
    InDoubt(Arc<VirtualCluster>),
    Refused,
}

impl StatusWriter {
    pub fn new(informers: Arc<Informers>) -> Self {
        Self { informers, unsettled: watch::Sender::default() }
    }

    /// Ticks whenever the result of [`Self::view`] changes.
    pub fn ticks(&self) -> BoxStream<'static, ()> {
        ticks(&self.unsettled)
    }

    /// The VirtualClusters to plan with.
    pub fn view(&self) -> Vec<Arc<VirtualCluster>> {
        // A write is in the cache before it leaves this map, so the map is locked first.
        let unsettled = self.unsettled.borrow();
        let viewed = |stored: Arc<VirtualCluster>| match unsettled.get(uid(&stored)) {
            Some(PendingWrite::InDoubt(written)) if version(&**written) == version(&*stored) => {
                Some(with_hosts_of_both(stored, written))
            }
            // A confirmed reservation keeps its booking.
            Some(PendingWrite::Refused)
                if stored.grant().is_none() && stored.spec.start_at.is_none() =>
            {
                None
            }
            _ => Some(stored),
        };
        self.informers.clusters.all().into_iter().filter_map(viewed).collect()
    }

    /// Returns when each write has had its first response, or when no response has come for `RESPONSE_TIMEOUT`.
    pub async fn write_all(&self, status_changes: Vec<(&VirtualCluster, VirtualClusterStatus)>) {
        let mut responses: FuturesUnordered<_> = status_changes
            .into_iter()
            .filter_map(|(cluster, status)| self.start(cluster, status))
            .collect();
        while let Ok(Some(_)) = timeout(RESPONSE_TIMEOUT, responses.next()).await {}
    }

    /// Starts a write, and returns a receiver that closes at the first response.
    /// Returns None if a write of the object is already under way.
    fn start(
        &self,
        cluster: &VirtualCluster,
        status: VirtualClusterStatus,
    ) -> Option<oneshot::Receiver<()>> {
        let written = Arc::new(VirtualCluster { status: Some(status), ..cluster.clone() });
        let mut is_new = false;
        self.unsettled.send_if_modified(|all| {
            all.entry(uid(cluster).to_owned()).or_insert_with(|| {
                is_new = true;
                PendingWrite::InDoubt(written.clone())
            });
            false
        });
        if !is_new {
            return None;
        }
        let (this, (answered, response)) = (self.clone(), oneshot::channel());
        tokio::spawn(async move {
            let mut answered = Some(answered);
            Box::pin(this.settle(&written, &mut answered)).await;
            this.unsettled.send_modify(|all| drop(all.remove(uid(&written))));
        });
        Some(response)
    }

    /// Retries a write until the cache shows its outcome, and the object can be written again.
    async fn settle(
        &self,
        written: &Arc<VirtualCluster>,
        answered: &mut Option<oneshot::Sender<()>>,
    ) {
        let (clusters, mut doubt_ends, mut pause) =
            (&self.informers.clusters, Instant::now(), FIRST_PAUSE);
        loop {
            let error = match clusters.replace_status(written).await {
                Err(error) if is_stale(&error) => match clusters.refresh(written).await {
                    Err(error) if !is_stale(&error) => error,
                    _ => return,
                },
                Err(error) => error,
                Ok(_) => return,
            };
            warn!(namespace = written.namespace(), name = written.name_any(), cause = %error, "cannot write a status");
            // With a `SerdeError` the API server has answered, and the object cannot be read.
            if !is_refusal(&error) && !matches!(error, kube::Error::SerdeError(_)) {
                doubt_ends = Instant::now() + LONGEST_WRITE;
            }
            let mut is_refused = false;
            loop {
                if Instant::now() >= doubt_ends && !std::mem::replace(&mut is_refused, true) {
                    self.refuse(written, &error);
                }
                answered.take();
                sleep(pause).await;
                pause = LONGEST_PAUSE.min(2 * pause);
                if clusters.dry_run_status(written).await.as_ref().err().is_none_or(is_stale) {
                    break;
                }
            }
            // The hosts may have been granted to other requests meanwhile, so this request must be planned again.
            if is_refused {
                return;
            }
        }
    }

    fn refuse(&self, cluster: &VirtualCluster, error: &kube::Error) {
        self.unsettled
            .send_modify(|all| drop(all.insert(uid(cluster).to_owned(), PendingWrite::Refused)));

        let cause = if let kube::Error::Api(status) = error {
            status.message.clone()
        } else {
            error.to_string()
        };
        let message = format!(
            "It waits, because the API server refuses its VirtualCluster's status: {}.",
            quote(&cause)
        );
        record_warning(&self.informers, cluster, "StatusRefused", &message);
    }
}

/// Records a warning Event on the cluster's job, or on the cluster if it has no job.
pub fn record_warning(
    informers: &Informers,
    cluster: &VirtualCluster,
    reason: &str,
    message: &str,
) {
    let key = key_in_namespace_of(cluster, &cluster.name_any());
    let job = cluster.spec.job.as_ref().and_then(|_| informers.job(&key));
    let about = job.map_or_else(|| cluster.object_ref(&()), |job| job.object_ref(&()));
    events::record(&informers.client, about, true, (reason, message));
}

/// Either object may turn out to be the stored one, so the hosts of both count as granted.
fn with_hosts_of_both(
    stored: Arc<VirtualCluster>,
    written: &VirtualCluster,
) -> Arc<VirtualCluster> {
    let mut assumed = written.clone();
    let Some(grant) = assumed.status.as_mut().and_then(|status| status.grant.as_mut()) else {
        return stored;
    };
    for host in stored.grant().iter().flat_map(|grant| &grant.host_names) {
        if !grant.host_names.contains(host) {
            grant.host_names.push(host.clone());
        }
    }
    Arc::new(assumed)
}
