//! Deletes the Secrets of attempts that are over, whatever has come between the end and now.
//!
//! The operator may not list Secrets, so it goes by the serials in the jobs' statuses.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use gleaner_common::clock::instant;
use gleaner_crds::HarvestJob;
use gleaner_informers::{
    cache::is_stale, informers::Informers, job_names, metadata::key_beside, pass_timer::PassTimer,
};
use gleaner_protocol::AttemptId;
use gleaner_units::Instant;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt, api::DeleteParams, runtime::reflector::ObjectRef};

/// A new operator trusts the last with the jobs that ended this long before the latest did.
const BACKLOG: gleaner_units::Duration = gleaner_units::Duration::from_mins(5);

type JobKey = ObjectRef<HarvestJob>;

/// Of one job.
#[derive(Default)]
struct Issued {
    uid: String,
    latest: u32,
    /// The serials that may still have a Secret.
    serials: BTreeSet<u32>,
}

impl Issued {
    /// Gives the serials that are over, and may still have one.
    fn follow(&mut self, job: &HarvestJob) -> Vec<u32> {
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
    let mut issued = long_over(&informers.jobs.all());
    loop {
        let all = || {
            let jobs = informers.jobs.all();
            jobs.iter().map(|job| key(job)).chain(issued.keys().cloned()).collect()
        };
        due.extend(changed.take().unwrap_or_else(all));
        pass_timer.go(Box::pin(pass(&informers, &mut issued, &mut due))).await;
    }
}

/// The jobs that need nothing from a new operator.
fn long_over(jobs: &[Arc<HarvestJob>]) -> HashMap<JobKey, Issued> {
    let end = |job: &HarvestJob| job.status.as_ref()?.completion_time.as_ref().map(instant);
    let latest = jobs.iter().filter_map(|job| end(job)).max().unwrap_or(Instant::NEVER);
    let cleared = |job: &Arc<HarvestJob>| {
        let mut issued = Issued::default();
        issued.follow(job);
        issued.serials.clear();
        (key(job), issued)
    };
    jobs.iter()
        .filter(|job| end(job).is_some_and(|end| end + BACKLOG < latest))
        .map(cleared)
        .collect()
}

/// A job stays due until all its deletions have been answered.
async fn pass(
    informers: &Informers,
    issued: &mut HashMap<JobKey, Issued>,
    due: &mut HashSet<JobKey>,
) -> kube::Result<Option<Duration>> {
    let mut result = Ok(None);
    for key in std::mem::take(due) {
        // Those of a job that is deleted go with it.
        let has_begun =
            |job: &Arc<HarvestJob>| job.status.as_ref().is_some_and(|it| it.attempts > 0);
        let Some(job) = informers.job(&key).filter(has_begun) else {
            issued.remove(&key);
            continue;
        };
        if let Err(error) = clear(informers, &job, issued.entry(key.clone()).or_default()).await {
            result = Err(error);
            due.insert(key);
        }
    }
    result
}

async fn clear(informers: &Informers, job: &HarvestJob, issued: &mut Issued) -> kube::Result<()> {
    let Some(latest) = job_names::attempt_id(job) else { return Ok(()) };
    let secrets = Api::<Secret>::namespaced(informers.client.clone(), &latest.namespace);
    for serial in issued.follow(job) {
        let name = job_names::attempt(&AttemptId { serial, ..latest.clone() });
        match secrets.delete(&name, &DeleteParams::default()).await {
            Err(error) if !is_stale(&error) => return Err(error),
            _ => issued.serials.remove(&serial),
        };
    }
    Ok(())
}

fn key(job: &HarvestJob) -> JobKey {
    key_beside(job, &job.name_any())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// It has ended in this minute of 1970, if in any.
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
        let mut issued = Issued::default();
        assert_eq!(issued.follow(&job("a", ("Running", 3), None)), [1, 2]);
        issued.serials.remove(&1);
        assert_eq!(issued.follow(&job("a", ("Pending", 4), None)), [2, 3, 4]);
        assert_eq!(issued.follow(&job("anew", ("Pending", 1), None)), [1]);
    }

    #[test]
    fn a_new_operator_looks_again_at_all_but_the_jobs_that_ended_long_before_the_latest() {
        let jobs = [("old", Some(1)), ("recent", Some(46)), ("latest", Some(50)), ("waits", None)]
            .map(|(uid, end)| job(uid, (if end.is_some() { "Failed" } else { "Pending" }, 1), end));
        let mut issued = long_over(&jobs);
        let due = jobs.map(|job| issued.entry(key(&job)).or_default().follow(&job).len());
        assert_eq!(due, [0, 1, 1, 1]);
    }
}
