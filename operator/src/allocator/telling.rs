//! Writing the allocator's answers.

use gleaner_crds::{VirtualCluster, VirtualClusterStatus};
use gleaner_units::Instant;
use kube::{Resource, ResourceExt};
use tracing::warn;

use super::{
    Allocator,
    answer::{self, Answer, Urgency},
};
use crate::{cache::is_stale, clock::instant, cluster::beside, events, pace::write_all};

const RETRY_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);

pub type News<'a> = Vec<(&'a VirtualCluster, VirtualClusterStatus)>;

pub fn news(answers: Vec<(&VirtualCluster, Answer)>) -> News<'_> {
    answers
        .into_iter()
        .filter_map(|(cluster, answer)| Some((cluster, answer.news_for(cluster)?)))
        .collect()
}

impl Allocator {
    /// Writes what is urgent, and the `allowance` nearest shifts. Says how many shifts there were.
    pub(super) async fn tell(
        &self,
        news: News<'_>,
        allowance: usize,
        now: Instant,
    ) -> (kube::Result<()>, usize) {
        let (mut urgent, mut shifts) = (News::new(), News::new());
        for (cluster, status) in news {
            match answer::urgency(cluster, &status, now) {
                Urgency::Now => urgent.push((cluster, status)),
                Urgency::InTurn => shifts.push((cluster, status)),
                Urgency::Never => {}
            }
        }
        for (cluster, status) in
            urgent.iter().filter(|(cluster, status)| answer::breaks_a_promise(cluster, status, now))
        {
            self.own_up(cluster, status);
        }
        let count = shifts.len();
        shifts.sort_by_key(|(_, status)| {
            status.prospect.planned_start.as_ref().map_or(Instant::NEVER, instant)
        });
        urgent.extend(shifts.into_iter().take(allowance));
        (self.write_all(urgent).await, count)
    }

    /// Names the cause of a broken promise in an Event, on the job if there is one.
    fn own_up(&self, cluster: &VirtualCluster, status: &VirtualClusterStatus) {
        let Some((told, cause)) = answer::promise_of(cluster).zip(self.books().delay(cluster))
        else {
            return;
        };
        let fate = status
            .prospect
            .promised_start
            .as_ref()
            .map_or("is withdrawn".to_owned(), |new| format!("has moved to {}", new.0));
        let job = cluster
            .spec
            .job
            .as_ref()
            .and_then(|_| self.cluster.job(&beside(cluster, &cluster.name_any())));
        let about = job.map_or_else(|| cluster.object_ref(&()), |job| job.object_ref(&()));
        let message = format!("Its promised start of {} {fate}: {cause}.", told.0);
        events::record(&self.cluster.client, about, true, ("PromiseDelayed", &message));
    }

    pub(super) async fn write_all(&self, news: News<'_>) -> kube::Result<()> {
        write_all(news.into_iter().map(|(cluster, status)| self.write(cluster, status)).collect())
            .await
    }

    /// A write that got no answer may still have landed, and may be a grant. So
    /// it is repeated until the API server has either taken it or shown a newer
    /// object, and only then does planning go on.
    async fn write(
        &self,
        cluster: &VirtualCluster,
        status: VirtualClusterStatus,
    ) -> kube::Result<()> {
        let clusters = &self.cluster.clusters;
        let answered = VirtualCluster { status: Some(status), ..cluster.clone() };
        loop {
            let settled = match clusters.replace_status(&answered).await {
                Err(error) if is_stale(&error) => clusters.refresh(cluster).await,
                written => written,
            };
            match settled {
                Ok(_) => return Ok(()),
                Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400..=428) => {
                    return Err(kube::Error::Api(refusal));
                }
                Err(cause) => warn!(%cause, "cannot tell whether an answer was recorded"),
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}
