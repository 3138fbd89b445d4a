//! The names and metadata of the objects that are created for a job. Every valid job name yields valid names.

use gleaner_crds::{HarvestJob, names::JOB_LABEL};
use gleaner_protocol::AttemptId;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Resource, ResourceExt, runtime::reflector::ObjectRef};

use crate::trimmed::JobPod;

const LONGEST_LABEL: usize = 63;

/// An attempt that holds hosts now.
pub struct Attempt<'a> {
    pub id: AttemptId,
    pub hosts: &'a [String],
}

/// Returns the job's live attempts. A sweep has one on each of its hosts, and any other job has at most one.
pub fn attempts(job: &HarvestJob) -> Vec<Attempt<'_>> {
    let (Some(status), Some(latest)) = (job.live_attempt(), attempt_id(job)) else {
        return Vec::new();
    };
    if job.spec.sweep.is_none() {
        return vec![Attempt { id: latest, hosts: &status.host_names }];
    }
    let each = status.sweep.host_attempts.iter().zip(status.host_names.chunks(1));
    each.map(|(&serial, hosts)| Attempt { id: AttemptId { serial, ..latest.clone() }, hosts })
        .collect()
}

/// Returns the id of the latest attempt, even if that attempt has ended.
pub fn attempt_id(job: &HarvestJob) -> Option<AttemptId> {
    Some(AttemptId {
        serial: job.status.as_ref().map_or(0, |status| status.attempts),
        namespace: job.namespace()?,
        job: job.name_any(),
        job_uid: job.uid()?,
    })
}

/// Returns the prefix of the names of a job's objects.
/// Part of the UID distinguishes the job from an earlier job of the same name, and from jobs whose names begin alike.
pub fn of_job(AttemptId { job, job_uid, .. }: &AttemptId) -> String {
    format!("{}-{}", cut(job, 36).replace('.', "-"), cut(job_uid, 8))
}

/// The name of the attempt's Secret.
pub fn attempt(attempt: &AttemptId) -> String {
    format!("{}-{}", of_job(attempt), attempt.serial)
}

/// The job's own output folder in the store.
pub fn outputs(AttemptId { job, job_uid, .. }: &AttemptId) -> String {
    format!("outputs/{}-{}", cut(job, 200), cut(job_uid, 8))
}

pub fn pod(id: &AttemptId, host: usize) -> String {
    format!("{}-{host}", attempt(id))
}

impl Attempt<'_> {
    /// Returns the keys of the attempt's pods, in the order of its hosts.
    pub fn pod_keys(&self) -> Vec<ObjectRef<JobPod>> {
        (0..self.hosts.len())
            .map(|host| ObjectRef::new(&pod(&self.id, host)).within(&self.id.namespace))
            .collect()
    }
}

/// Returns the desktop's name as a valid host name, without any domain.
pub fn hostname(node: &str) -> String {
    cut(node.split('.').next().unwrap_or_default(), LONGEST_LABEL).to_owned()
}

pub fn owned_by(job: &HarvestJob, name: String) -> ObjectMeta {
    let label = (JOB_LABEL.to_owned(), cut(&job.name_any(), LONGEST_LABEL).to_owned());
    let owner = job.controller_owner_ref(&()).map(|mut owner| {
        // Blocking the owner's deletion would need permission to update the job's finalizers.
        owner.block_owner_deletion = None;
        vec![owner]
    });
    ObjectMeta {
        name: Some(name),
        namespace: job.namespace(),
        labels: Some([label].into()),
        owner_references: owner,
        ..ObjectMeta::default()
    }
}

fn cut(name: &str, longest: usize) -> &str {
    name[..name.floor_char_boundary(longest)].trim_end_matches(['-', '.'])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod_of(job: &str, serial: u32, host: usize) -> String {
        let job_uid = "0123abcd-ef01-2345-6789-abcdef012345".to_owned();
        pod(&AttemptId { namespace: "n".into(), job: job.into(), job_uid, serial }, host)
    }

    #[test]
    fn long_and_dotted_job_names_give_short_plain_pod_names() {
        assert_eq!(pod_of("wing.v2", 3, 0), "wing-v2-0123abcd-3-0");
        let longest = pod_of(&"a".repeat(253), u32::MAX, 9_999);
        assert!(longest.len() <= LONGEST_LABEL, "{longest}");
        assert_eq!(pod_of(&format!("{}.b", "a".repeat(35)), 1, 0), pod_of(&"a".repeat(35), 1, 0));
    }

    #[test]
    fn host_names_are_valid_and_stay_distinct() {
        assert_eq!(hostname("desk-1"), "desk-1");
        assert_eq!(hostname("pc.a.edu"), "pc");
        assert!(hostname(&"a".repeat(64)).len() <= LONGEST_LABEL);
    }
}
