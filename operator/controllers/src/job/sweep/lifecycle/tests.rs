use gleaner_crds::JobPhase::{Failed, Pending, Running, Starting, Succeeded};
use serde_json::{from_value, json};

use super::*;

/// A sweep of ten tasks, with work for two of the hosts `a`, `b` and `c`.
struct Sweep {
    job: HarvestJob,
    dispatch_status: DispatchStatus,
    now: Timestamp,
}

impl Sweep {
    /// It is starting on `a` and `b`.
    fn new() -> Self {
        let spec = json!({"image": "i", "command": ["c"], "sweep": {}});
        let mut dispatch_status =
            DispatchStatus { is_stored: true, hosts_wanted: 2, ..DispatchStatus::default() };
        dispatch_status.stored.counts.total = 10;
        let (job, now) = (HarvestJob::new("s", from_value(spec).unwrap()), Timestamp::UNIX_EPOCH);
        let mut sweep = Self { job, dispatch_status, now };
        assert_eq!([(); 2].map(|()| sweep.step(&[]).phase), [Pending, Starting]);
        sweep
    }

    fn step(&mut self, host_attempts: &[HostAttempt]) -> HarvestJobStatus {
        let hosts = ["a", "b", "c"].map(str::to_owned);
        let free_hosts =
            hosts.into_iter().filter(|host| host_attempts.iter().all(|it| it.host != *host));
        let (stored_files, dispatch_status) = (StoredFiles::default(), Some(&self.dispatch_status));
        let facts = Facts {
            stored_files,
            dispatch_status,
            host_attempts,
            free_hosts: free_hosts.collect(),
            image: None,
            cost: None,
        };
        let status = next(&self.job, &Claim::Unanswered(None), facts, self.now);
        self.job.status = status.or(self.job.status.take());
        self.job.status.clone().unwrap()
    }

    fn appetite(&self) -> ElasticDemand {
        appetite(&self.job, None, &self.dispatch_status)
    }
}

fn host_attempt(host: &str, has_started: bool, state: HostAttemptState) -> HostAttempt {
    HostAttempt { host: host.to_owned(), serial: 1, has_started, state, cleanup_failure: None }
}

fn working(host: &str) -> HostAttempt {
    host_attempt(host, true, HostAttemptState::Active(None))
}

fn unstarted(host: &str) -> HostAttempt {
    host_attempt(
        host,
        false,
        HostAttemptState::Over(Some(End::failed("PrepareFailed", String::new()))),
    )
}

#[test]
fn a_lost_host_is_replaced_and_is_no_failure() {
    let lost = host_attempt("b", true, HostAttemptState::Over(Some(End::lost("b", ""))));
    let status = Sweep::new().step(&[working("a"), lost]);
    assert_eq!((status.phase, status.interruptions, status.failures), (Running, 1, 0));
    assert_eq!(status.host_names, ["a", "c"]);
}

#[test]
fn a_host_on_which_it_cannot_start_is_shunned_for_a_while() {
    let mut sweep = Sweep::new();
    assert_eq!(sweep.step(&[working("a"), unstarted("b")]).host_names, ["a", "c"]);
    for (wait, shunned) in [(SET_ASIDE_FOR / 2, &["b"][..]), (SET_ASIDE_FOR / 2, &[])] {
        sweep.now += wait;
        sweep.step(&[working("a"), working("c")]);
        assert_eq!(sweep.appetite().excluded_hosts, shunned);
    }
}

#[test]
fn one_that_can_start_nowhere_fails_and_blames_no_host() {
    let status = Sweep::new().step(&[unstarted("a"), unstarted("b")]);
    assert_eq!((status.phase, &*status.summary.reason), (Failed, "PrepareFailed"));
    assert!(status.sweep.set_aside.is_empty());
}

#[test]
fn refused_pods_make_it_rest_with_the_hosts_that_it_has() {
    let mut sweep = Sweep::new();
    let refusal = End::Refused { reason: "PodRefused", message: String::new(), hosts: Vec::new() };
    let status = sweep
        .step(&[working("a"), host_attempt("b", false, HostAttemptState::Over(Some(refusal)))]);
    assert_eq!((status.host_names.len(), sweep.appetite().wanted), (1, 1));
    sweep.now += BACKOFF;
    assert_eq!(sweep.step(&[working("a")]).host_names, ["a", "b"]);
}

#[test]
fn it_ends_only_when_its_results_are_stored_and_its_hosts_have_gone() {
    let mut sweep = Sweep::new();
    (sweep.dispatch_status.stored.counts.succeeded, sweep.dispatch_status.is_stored) = (10, false);
    assert_eq!(sweep.step(&[working("a"), working("b")]).summary.reason, "Started");
    sweep.dispatch_status.is_stored = true;
    assert_eq!(sweep.step(&[working("a")]).summary.reason, "Finishing");
    assert_eq!(
        sweep.step(&[host_attempt("a", true, HostAttemptState::Over(None))]).phase,
        Succeeded
    );
}
