use gleaner_protocol::broker::Outcome;
use serde_json::{from_value, json};

use super::*;

/// An attempt on two hosts, `a` and `b`, whose facts a test changes one by one.
struct Attempt {
    running: bool,
    desktops: [Desktop; 2],
    pods: [PodState; 2],
    muster: Muster,
}

const fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn running() -> Attempt {
    let seats = vec![Seat { stage: Some(Stage::Running), absent: None }; 2];
    let muster = Muster { seats, ..Muster::default() };
    Attempt {
        running: true,
        desktops: [Desktop::Lent; 2],
        pods: [const { PodState::Running }; 2],
        muster,
    }
}

fn starting_for(age: u64, pods: [PodState; 2]) -> Attempt {
    let seats = vec![Seat { stage: None, absent: Some((Absent::Unheard, seconds(age))) }; 2];
    let muster = Muster { seats, age: seconds(age), ..Muster::default() };
    Attempt { running: false, pods, muster, ..running() }
}

impl Attempt {
    fn ends(mut self, host: usize, outcome: Option<Outcome>, out_of_memory: bool) -> Self {
        self.muster.seats[host].stage = Some(Stage::Ended(Ending { outcome, out_of_memory }));
        self
    }

    fn exits(self, code: i32) -> Self {
        self.ends(0, Some(Outcome::Exited { code }), false)
    }

    fn b_is(mut self, desktop: Desktop, pod: PodState) -> Self {
        (self.desktops[1], self.pods[1]) = (desktop, pod);
        self
    }

    fn b_left(mut self, why: Absent, ago: u64) -> Self {
        self.muster.seats[1].absent = Some((why, seconds(ago)));
        self
    }

    fn judged(&self, rejection: Option<Rejection>) -> Progress {
        let spec = from_value(json!({"image": "i", "command": ["c"]})).unwrap();
        let hosts = [(0, "a"), (1, "b")].map(|(i, name)| Host {
            name,
            desktop: self.desktops[i],
            pod: self.pods[i].clone(),
            seat: &self.muster.seats[i],
        });
        judge(&spec, self.running, &hosts, &self.muster, rejection)
    }

    fn verdict(&self) -> String {
        summarize(self.judged(None))
    }
}

fn summarize(progress: Progress) -> String {
    match progress {
        Progress::Underway => "underway".into(),
        Progress::Ready => "ready".into(),
        Progress::Delayed { reason, .. } => format!("delayed: {reason}"),
        Progress::Over(End::Succeeded { .. }) => "succeeded".into(),
        Progress::Over(End::Failed { reason, .. }) => format!("failed: {reason}"),
        Progress::Over(End::Interrupted { reason, .. }) => format!("interrupted: {reason}"),
        Progress::Over(End::Refused { host, .. }) => format!("refused by {host}"),
    }
}

fn killed() -> PodState {
    PodState::Ended("killed".into())
}

fn no_image() -> PodState {
    PodState::Blocked { obstacle: Obstacle::Image, message: "not found".into(), for_good: false }
}

#[test]
fn the_outcome_counts_only_when_every_host_has_reported() {
    for (code, verdict) in
        [(0, "succeeded"), (3, "failed: NonZeroExit"), (127, "failed: CommandNotFound")]
    {
        assert_eq!(running().exits(code).verdict(), "underway");
        assert_eq!(running().exits(code).ends(1, None, false).verdict(), verdict);
    }
}

#[test]
fn a_login_is_an_interruption_whatever_the_command_made_of_it() {
    for code in [0, 1, 137] {
        let vacated = running().exits(code).b_left(Absent::HungUp, 0);
        assert_eq!(vacated.verdict(), "underway");
        assert_eq!(vacated.b_is(Desktop::InUse, killed()).verdict(), "interrupted: OwnerReturned");
    }
}

#[test]
fn a_login_after_a_hosts_end_takes_nothing_away() {
    let done = running().exits(0).ends(1, None, false).b_is(Desktop::InUse, killed());
    assert_eq!(done.verdict(), "succeeded");
}

#[test]
fn memory_running_out_on_any_host_is_the_cause_of_a_failure() {
    assert_eq!(running().exits(1).ends(1, None, true).verdict(), "failed: OutOfMemory");
    assert_eq!(running().exits(0).ends(1, None, true).verdict(), "succeeded");
    let whole_container = running().exits(1).b_is(Desktop::Lent, PodState::OutOfMemory);
    assert_eq!(whole_container.verdict(), "failed: OutOfMemory");
}

#[test]
fn each_kind_of_absence_is_borne_for_a_bounded_time() {
    let cases = [
        (Absent::Silent, PodState::Running, 3),
        (Absent::HungUp, killed(), 3),
        (Absent::HungUp, PodState::Running, 20),
        (Absent::Unheard, PodState::Running, 45),
    ];
    for (why, pod, limit) in cases {
        let after = |ago| running().b_is(Desktop::Lent, pod.clone()).b_left(why, ago).verdict();
        assert_eq!([after(limit - 1), after(limit)], ["underway", "interrupted: HostLost"]);
    }
    let mut mute = running().exits(1);
    mute.muster.ending_for = Some(seconds(30));
    assert_eq!(mute.verdict(), "interrupted: HostLost");
}

#[test]
fn a_node_that_is_missed_runs_on_while_its_launcher_is_heard() {
    let offline = || running().b_is(Desktop::Offline, PodState::Running);
    assert_eq!(offline().verdict(), "underway");
    assert_eq!(offline().b_left(Absent::Unheard, 0).verdict(), "interrupted: HostLost");
}

#[test]
fn an_image_is_the_jobs_fault_only_when_no_host_can_get_it() {
    assert_eq!(starting_for(5, [no_image(), no_image()]).verdict(), "delayed: ImageUnavailable");
    assert_eq!(starting_for(20, [no_image(), no_image()]).verdict(), "failed: ImageUnavailable");
    assert_eq!(starting_for(60, [PodState::Preparing, no_image()]).verdict(), "delayed: SlowStart");
    assert_eq!(starting_for(60, [PodState::Running, no_image()]).verdict(), "refused by b");
}

#[test]
fn a_desktop_that_will_not_start_the_job_refuses_it() {
    assert_eq!(starting_for(3, [PodState::Preparing, killed()]).verdict(), "refused by b");
    assert_eq!(
        starting_for(30, [PodState::Running, PodState::Unclaimed]).verdict(),
        "refused by b"
    );
    assert_eq!(starting_for(1800, [const { PodState::Preparing }; 2]).verdict(), "refused by a");
}

#[test]
fn a_quota_gets_time_to_free_up_and_an_invalid_pod_does_not() {
    let rejected = |age, may_pass| {
        let rejection = Rejection { message: "no".into(), may_pass };
        summarize(starting_for(age, [const { PodState::Missing }; 2]).judged(Some(rejection)))
    };
    assert_eq!(rejected(0, true), "delayed: PodRefused");
    assert_eq!(rejected(20, true), "failed: PodRefused");
    assert_eq!(rejected(0, false), "failed: PodRefused");
}

#[test]
fn lost_output_is_told() {
    let mut done = running().exits(0).ends(1, None, false);
    done.muster.store_fault = Some("disk full".into());
    let message =
        "The command exited with code 0. Not all of its output could be stored: disk full.";
    assert_eq!(done.judged(None), Progress::Over(End::Succeeded { message: message.into() }));
}
