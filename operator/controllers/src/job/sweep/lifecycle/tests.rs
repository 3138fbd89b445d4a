use gleaner_crds::JobPhase::{Failed, Pending, Running, Starting, Succeeded};
use serde_json::{from_value, json};

use super::*;

/// A sweep of ten tasks, with work for two of the hosts `a`, `b` and `c`.
struct Sweep {
    job: HarvestJob,
    standing: DispatchStatus,
    now: Timestamp,
}

impl Sweep {
    /// It is starting on `a` and `b`.
    fn new() -> Self {
        let spec = json!({"image": "i", "command": ["c"], "sweep": {}});
        let mut standing =
            DispatchStatus { is_stored: true, hosts_wanted: 2, ..DispatchStatus::default() };
        standing.stored.counts.total = 10;
        let (job, now) = (HarvestJob::new("s", from_value(spec).unwrap()), Timestamp::UNIX_EPOCH);
        let mut sweep = Self { job, standing, now };
        assert_eq!([(); 2].map(|()| sweep.step(&[]).phase), [Pending, Starting]);
        sweep
    }

    fn step(&mut self, posts: &[HostAttempt]) -> HarvestJobStatus {
        let hosts = ["a", "b", "c"].map(str::to_owned);
        let free_hosts = hosts.into_iter().filter(|host| posts.iter().all(|it| it.host != *host));
        let (stored_files, standing) = (StoredFiles::default(), Some(&self.standing));
        let facts = Facts {
            stored_files,
            standing,
            posts,
            free_hosts: free_hosts.collect(),
            image: None,
            cost: None,
        };
        let status = next(&self.job, &Claim::Unanswered(None), facts, self.now);
        self.job.status = status.or(self.job.status.take());
        self.job.status.clone().unwrap()
    }

    fn appetite(&self) -> Appetite {
        appetite(&self.job, None, &self.standing)
    }
}

fn post(host: &str, has_started: bool, shift: HostAttemptState) -> HostAttempt {
    HostAttempt { host: host.to_owned(), serial: 1, has_started, shift, cleanup_failure: None }
}

fn working(host: &str) -> HostAttempt {
    post(host, true, HostAttemptState::On(None))
}

fn unstarted(host: &str) -> HostAttempt {
    post(host, false, HostAttemptState::Over(Some(End::failed("PrepareFailed", String::new()))))
}

#[test]
fn a_lost_host_is_replaced_and_is_no_failure() {
    let lost = post("b", true, HostAttemptState::Over(Some(End::lost("b", ""))));
    let status = Sweep::new().step(&[working("a"), lost]);
    assert_eq!((status.phase, status.interruptions, status.failures), (Running, 1, 0));
    assert_eq!(status.host_names, ["a", "c"]);
}

#[test]
fn a_host_on_which_it_cannot_start_is_shunned_for_a_while() {
    let mut sweep = Sweep::new();
    assert_eq!(sweep.step(&[working("a"), unstarted("b")]).host_names, ["a", "c"]);
    for (wait, shunned) in [(BAN / 2, &["b"][..]), (BAN / 2, &[])] {
        sweep.now += wait;
        sweep.step(&[working("a"), working("c")]);
        assert_eq!(sweep.appetite().shunned, shunned);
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
    let status =
        sweep.step(&[working("a"), post("b", false, HostAttemptState::Over(Some(refusal)))]);
    assert_eq!((status.host_names.len(), sweep.appetite().wanted), (1, 1));
    sweep.now += REST;
    assert_eq!(sweep.step(&[working("a")]).host_names, ["a", "b"]);
}

#[test]
fn it_ends_only_when_its_results_are_stored_and_its_hosts_have_gone() {
    let mut sweep = Sweep::new();
    (sweep.standing.stored.counts.succeeded, sweep.standing.is_stored) = (10, false);
    assert_eq!(sweep.step(&[working("a"), working("b")]).summary.reason, "Started");
    sweep.standing.is_stored = true;
    assert_eq!(sweep.step(&[working("a")]).summary.reason, "Finishing");
    assert_eq!(sweep.step(&[post("a", true, HostAttemptState::Over(None))]).phase, Succeeded);
}
