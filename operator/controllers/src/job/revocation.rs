//! Deletes the Secrets of attempts that have ended, even if this operator did not see them end.
//!
//! The operator is not allowed to list Secrets, so it derives their names from the serials in the jobs' statuses.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use gleaner_broker::JobKey;
use gleaner_common::clock::instant;
use gleaner_crds::HarvestJob;
use gleaner_informers::{
    cache::is_stale, informers::Informers, job_names, metadata::key_in_namespace_of,
    pass_timer::PassTimer,
};
use gleaner_protocol::AttemptId;
use gleaner_units::Instant;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt, api::DeleteParams};

/// A new operator assumes that the Secrets of a job are gone if the job ended more than this long before the latest job ended.
const RECHECK_WINDOW: gleaner_units::Duration = gleaner_units::Duration::from_mins(5);

/// The Secrets that have been issued for one job.
#[derive(Default)]
struct IssuedSecrets {
    uid: String,
    latest: u32,
    /// The serials that may still have a Secret.
    serials: BTreeSet<u32>,
}

impl IssuedSecrets {
    /// Catches up with the job's status. Returns the serials of the attempts that have ended and may still have a Secret.
    fn update(&mut self, job: &HarvestJob) -> Vec<u32> {
        let Some(AttemptId { job_uid, serial, .. }) = job_names::attempt_id(job) else {
            return Vec::new();
        };
        if job_uid != self.uid {
            *self = Self { uid: job_uid, ..Self::default() };
        }
        self.serials.extend(self.latest + 1..=serial);
        self.latest = self.latest.max(serial);
        let live: BTreeSet<_> = job_names::attempts(job).iter().map(|it| it.id.serial).collect();
        self.serials.difference(&live).copied().collect()
    }
}

pub async fn revoke(informers: Arc<Informers>) -> anyhow::Result<()> {
    let (mut changed, mut due) = (informers.jobs.changed(), HashSet::new());
    let mut pass_timer = PassTimer::new("revocation", 8, [informers.jobs.ticks()]);
    let mut issued = already_revoked(&informers.jobs.all());
    loop {
        let all = || {
            let jobs = informers.jobs.all();
            jobs.iter().map(|job| key(job)).chain(issued.keys().cloned()).collect()
        };
        due.extend(changed.take().unwrap_or_else(all));
        pass_timer.run_pass(Box::pin(pass(&informers, &mut issued, &mut due))).await;
    }
}

/// Returns entries for the jobs that ended so long ago that a new operator need not delete their Secrets.
fn already_revoked(jobs: &[Arc<HarvestJob>]) -> HashMap<JobKey, IssuedSecrets> {
    let end = |job: &HarvestJob| job.status.as_ref()?.completion_time.as_ref().map(instant);
    let latest = jobs.iter().filter_map(|job| end(job)).max().unwrap_or(Instant::NEVER);
    let cleared = |job: &Arc<HarvestJob>| {
        let mut issued = IssuedSecrets::default();
        issued.update(job);
        issued.serials.clear();
        (key(job), issued)
    };
    jobs.iter()
        .filter(|job| end(job).is_some_and(|end| end + RECHECK_WINDOW < latest))
        .map(cleared)
        .collect()
}

/// Deletes the due jobs' old Secrets. A job stays in `due` if a deletion fails.
async fn pass(
    informers: &Informers,
    issued: &mut HashMap<JobKey, IssuedSecrets>,
    due: &mut HashSet<JobKey>,
) -> kube::Result<Option<Duration>> {
    let mut result = Ok(None);
    for key in std::mem::take(due) {
        // The garbage collector removes the Secrets of a deleted job.
        let Some(job) = informers.job(&key).filter(|job| job.status_or_default().attempts > 0)
        else {
            issued.remove(&key);
            continue;
        };
        if let Err(error) =
            delete_secrets(informers, &job, issued.entry(key.clone()).or_default()).await
        {
            result = Err(error);
            due.insert(key);
        }
    }
    result
}

async fn delete_secrets(
    informers: &Informers,
    job: &HarvestJob,
    issued: &mut IssuedSecrets,
) -> kube::Result<()> {
    let Some(latest) = job_names::attempt_id(job) else { return Ok(()) };
    let secrets = Api::<Secret>::namespaced(informers.client.clone(), &latest.namespace);
    for serial in issued.update(job) {
        let name = job_names::attempt(&AttemptId { serial, ..latest.clone() });
        match secrets.delete(&name, &DeleteParams::default()).await {
            Err(error) if !is_stale(&error) => return Err(error),
            _ => issued.serials.remove(&serial),
        };
    }
    Ok(())
}

fn key(job: &HarvestJob) -> JobKey {
    key_in_namespace_of(job, &job.name_any())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// Returns a job. If `minute` is set, the job ended in that minute of 1970.
    fn job(uid: &str, (phase, attempts): (&str, u32), minute: Option<u32>) -> Arc<HarvestJob> {
        let end = minute.map(|minute| format!("1970-01-01T00:{minute:02}:00Z"));
        let status = json!({
            "phase": phase, "attempts": attempts, "completionTime": end, "hostNames": ["a"],
            "failures": 0, "interruptions": 0, "refusals": 0,
        });
        let (metadata, spec) = (
            json!({"name": uid, "namespace": "n", "uid": uid}),
            json!({"image": "i", "command": ["c"]}),
        );
        from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap()
    }

    #[test]
    fn every_past_attempt_is_due_until_it_is_cleared_though_its_end_was_never_seen() {
        let mut issued = IssuedSecrets::default();
        assert_eq!(issued.update(&job("a", ("Running", 3), None)), [1, 2]);
        issued.serials.remove(&1);
        assert_eq!(issued.update(&job("a", ("Pending", 4), None)), [2, 3, 4]);
        assert_eq!(issued.update(&job("anew", ("Pending", 1), None)), [1]);
    }

    #[test]
    fn a_new_operator_looks_again_at_all_but_the_jobs_that_ended_long_before_the_latest() {
        let jobs = [("old", Some(1)), ("recent", Some(46)), ("latest", Some(50)), ("waits", None)]
            .map(|(uid, end)| job(uid, (if end.is_some() { "Failed" } else { "Pending" }, 1), end));
        let mut issued = already_revoked(&jobs);
        let due = jobs.map(|job| issued.entry(key(&job)).or_default().update(&job).len());
        assert_eq!(due, [0, 1, 1, 1]);
    }
}
