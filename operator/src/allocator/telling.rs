//! Writing the allocator's answers.

use std::sync::Arc;

use gleaner_crds::{VirtualCluster, VirtualClusterStatus};
use tracing::warn;

use super::{Allocator, answer::Answer};
use crate::cache::{CLUSTERS_AT_ONCE, is_stale, write_all_by};

const RETRY_PAUSE: std::time::Duration = std::time::Duration::from_secs(1);

pub type News<'a> = Vec<(&'a VirtualCluster, VirtualClusterStatus)>;

pub fn news(answers: Vec<(&VirtualCluster, Answer)>) -> News<'_> {
    answers
        .into_iter()
        .filter_map(|(cluster, answer)| Some((cluster, answer.news_for(cluster)?)))
        .collect()
}

impl Allocator {
    pub(super) async fn write_all(&self, news: News<'_>) -> kube::Result<()> {
        let writes = news.into_iter().map(|(cluster, status)| self.write(cluster, status));
        write_all_by(CLUSTERS_AT_ONCE, writes.collect()).await
    }

    /// A write that got no answer may still have landed, and may be a grant. So
    /// it is repeated until the API server has either taken it or shown a newer
    /// object, and only then does planning go on. Gives the object as it then is.
    pub(super) async fn write(
        &self,
        cluster: &VirtualCluster,
        status: VirtualClusterStatus,
    ) -> kube::Result<Arc<VirtualCluster>> {
        let clusters = &self.cluster.clusters;
        let answered = VirtualCluster { status: Some(status), ..cluster.clone() };
        loop {
            let settled = match clusters.replace_status(&answered).await {
                Err(error) if is_stale(&error) => clusters.refresh(cluster).await,
                written => written,
            };
            match settled {
                Ok(latest) => return Ok(latest),
                Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400..=428) => {
                    return Err(kube::Error::Api(refusal));
                }
                // There is a newer one that cannot be read, and no repeating would end.
                Err(unreadable @ kube::Error::SerdeError(_)) => return Err(unreadable),
                Err(cause) => warn!(%cause, "cannot tell whether an answer was recorded"),
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }
}
