use std::time::Duration;

use gleaner_crds::{
    Charged, Grant, HarvestJob, HarvestJobStatus, JobPhase::*, StartEstimate, Summary,
    names::EXPIRED,
};
use gleaner_protocol::tasks::Failure;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{from_value, json};

use super::{
    facts::{Facts, LiveAttempt, StoredFiles},
    machine::decide,
};
use crate::job::{
    blocker::Blocker,
    ending::{End, Reason},
    progress::judge::Progress,
    request::GrantState,
};

fn granted(grant: &Grant) -> GrantState<'_> {
    static NONE: std::sync::LazyLock<StartEstimate> =
        std::sync::LazyLock::new(StartEstimate::default);
    GrantState::Granted(grant, &NONE)
}

fn job(retries: u32) -> HarvestJob {
    let spec = json!({"image": "i", "command": ["c"], "retries": retries});
    HarvestJob::new("j", from_value(spec).unwrap())
}

fn grant(serial: u32) -> Grant {
    Grant::new(serial, vec!["a".into()], Time(Timestamp::UNIX_EPOCH))
}

/// Returns the job's next status, if it differs from its present one.
fn next(
    job: &HarvestJob,
    allocation: GrantState<'_>,
    progress: Option<Progress>,
    now: Timestamp,
) -> Option<HarvestJobStatus> {
    let before = job.status_or_default();
    let attempt = |progress| LiveAttempt {
        serial: before.attempts,
        has_started: before.phase != Starting,
        progress,
        ..LiveAttempt::default()
    };
    let attempts = progress.map(attempt).into_iter().collect();
    Some(decide(job, &Facts { allocation, attempts, ..Facts::default() }, now).status)
        .filter(|status| status != before)
}

/// Takes the next step, if there is one, and returns the status.
fn step(
    job: &mut HarvestJob,
    allocation: GrantState<'_>,
    progress: Option<Progress>,
) -> HarvestJobStatus {
    job.status = next(job, allocation, progress, Timestamp::UNIX_EPOCH).or(job.status.take());
    job.status_or_default().clone()
}

fn start(job: &mut HarvestJob) -> Grant {
    let grant = grant(job.status.as_ref().map_or(1, |status| status.attempts + 1));
    assert_eq!(step(job, granted(&grant), None).phase, Starting);
    assert_eq!(step(job, granted(&grant), Some(Progress::Ready)).phase, Running);
    grant
}

fn attempt(job: &mut HarvestJob, end: End) -> HarvestJobStatus {
    let grant = start(job);
    step(job, granted(&grant), Some(Progress::Over(end)))
}

fn true_conditions(status: &HarvestJobStatus) -> Vec<&str> {
    let conditions =
        status.summary.conditions.iter().filter(|condition| condition.status == "True");
    conditions.map(|condition| condition.type_.as_str()).collect()
}

fn failure() -> End {
    End { exit_code: Some(3), ..End::new(Reason::Command(Failure::NonZeroExit(3)), "") }
}

#[test]
fn a_job_that_ends_past_its_deadline_says_so_once() {
    for (second, note) in [(0, ""), (-1, " The job missed its deadline of 1969-12-31T23:59:59Z.")] {
        let mut job = job(0);
        job.spec.demand.deadline = Some(Time(Timestamp::from_second(second).unwrap()));
        attempt(&mut job, End::new(Reason::Succeeded, "Done."));
        assert_eq!(
            step(&mut job, GrantState::Missing, None).summary.message,
            format!("Done.{note}")
        );
    }
}

#[test]
fn only_the_jobs_own_failures_use_up_retries() {
    let mut job = job(1);
    for end in [End::lost("a", ""), End::refused("a", ""), failure(), End::lost("a", "")] {
        assert_eq!(attempt(&mut job, end).phase, Pending);
    }
    let status = attempt(&mut job, failure());
    assert_eq!((status.phase, status.exit_code), (Failed, Some(3)));
    assert_eq!((status.attempts, status.interruptions, status.failures), (5, 2, 2));
    assert_eq!(true_conditions(&status), ["Stalled", "Failed"]);
}

#[test]
fn the_status_that_ends_an_attempt_says_how_it_is_charged() {
    let mut job = job(1);
    let charge = |status: HarvestJobStatus| status.last_charge.map(|it| (it.attempt, it.charged));
    assert_eq!(charge(attempt(&mut job, End::lost("a", ""))), Some((1, Charged::Checkpointed)));
    assert_eq!(charge(attempt(&mut job, End::refused("a", ""))), Some((2, Charged::Nothing)));
    assert_eq!(charge(attempt(&mut job, failure())), Some((3, Charged::All)));
    step(&mut job, granted(&grant(4)), None);
    job.spec.cancel = true;
    let cancelled = step(&mut job, granted(&grant(4)), Some(Progress::Underway));
    assert_eq!(charge(cancelled), Some((4, Charged::Nothing)));
}

#[test]
fn a_finished_job_stays_finished() {
    let mut job = job(0);
    let finished = attempt(&mut job, End::new(Reason::Succeeded, ""));
    assert_eq!(true_conditions(&finished), ["Ready", "Complete"]);
    (job.spec.cancel, job.spec.suspend) = (true, true);
    assert_eq!(step(&mut job, granted(&grant(2)), None), finished);
}

#[test]
fn a_grant_is_used_once() {
    let mut job = job(0);
    attempt(&mut job, End::lost("a", ""));
    assert_eq!(step(&mut job, granted(&grant(1)), None).phase, Pending);
}

#[test]
fn suspending_is_no_interruption_and_cancelling_is_final() {
    let mut job = job(0);
    let grant = start(&mut job);
    job.spec.suspend = true;
    let status = step(&mut job, GrantState::Unanswered(Some(&grant)), Some(Progress::Underway));
    assert_eq!((status.phase, status.interruptions), (Suspended, 0));

    job.spec.suspend = false;
    assert_eq!(step(&mut job, GrantState::Unanswered(None), None).phase, Pending);
    job.spec.cancel = true;
    let status = step(&mut job, GrantState::Missing, None);
    assert_eq!((status.phase, status.completion_time.is_some()), (Cancelled, true));
}

#[test]
fn an_attempt_ends_with_its_grant() {
    let mut job = job(0);
    start(&mut job);
    assert_eq!(
        step(&mut job, GrantState::Missing, Some(Progress::Underway)).summary.reason,
        "GrantLost"
    );
}

#[test]
fn a_waiting_job_says_why_once() {
    let why = Summary { reason: "PoolTooSmall".into(), ..Summary::default() };
    let mut job = job(0);
    assert_eq!(
        step(&mut job, GrantState::Waiting(&why, &StartEstimate::default()), None).summary.reason,
        "PoolTooSmall"
    );
    assert!(
        next(&job, GrantState::Waiting(&why, &StartEstimate::default()), None, Timestamp::MAX)
            .is_none()
    );
}

#[test]
fn a_job_that_keeps_being_refused_backs_off_longer_each_time() {
    let mut job = job(0);
    let rests = (1..=10).map(|serial| {
        step(&mut job, granted(&grant(serial)), None);
        let refused = Some(Progress::Over(End::refused("a", "")));
        let until = step(&mut job, granted(&grant(serial)), refused).backoff_until?.0;

        let offered = grant(serial + 1);
        assert!(next(&job, granted(&offered), None, Timestamp::UNIX_EPOCH).is_none());
        job.status = next(&job, GrantState::Unanswered(None), None, until);
        Some(until.as_second() / 60)
    });
    let minutes: Vec<_> = rests.map(Option::unwrap_or_default).collect();
    assert_eq!(minutes, [0, 0, 1, 2, 4, 8, 16, 32, 60, 60]);

    start(&mut job);
    assert_eq!(job.status.unwrap().refusals, 0);
}

#[test]
fn an_obstacle_is_told_once_however_its_words_change() {
    let mut job = job(0);
    let grant = grant(1);
    step(&mut job, granted(&grant), None);
    let mut told = |cause| {
        let obstructed = Some(Progress::Obstructed(End::refused("a", cause)));
        step(&mut job, granted(&grant), obstructed).summary.message
    };
    assert_eq!([told("one"), told("two")], ["Could not start on a: one."; 2]);
}

#[test]
fn a_pause_keeps_the_attempt_unless_it_outlasts_its_limit() {
    let mut job = job(0);
    let grant = start(&mut job);
    let allocation = granted(&grant);
    let paused =
        || Some(Progress::Paused { message: String::new(), limit: Duration::from_mins(5) });
    assert_eq!(step(&mut job, allocation, paused()).phase, Paused);
    let status = step(&mut job, allocation, Some(Progress::Underway));
    assert_eq!((status.phase, status.paused_since, status.attempts), (Running, None, 1));

    step(&mut job, allocation, paused());
    let after =
        |seconds| next(&job, allocation, paused(), Timestamp::from_second(seconds).unwrap());
    assert!(after(299).is_none());
    let status = after(300).unwrap();
    assert_eq!((status.phase, status.paused_since, status.interruptions), (Pending, None, 1));
}

#[test]
fn a_grant_that_expires_is_an_interruption_and_the_end_of_a_cluster_is_final() {
    let why = Summary { reason: "Why".into(), ..Summary::default() };
    let mut job = job(5);
    start(&mut job);
    let status = step(&mut job, GrantState::Expired(&why), Some(Progress::Underway));
    assert_eq!(
        (status.phase, status.interruptions, &*status.summary.reason),
        (Pending, 1, EXPIRED)
    );
    start(&mut job);
    let status = step(&mut job, GrantState::Refused(&why), Some(Progress::Underway));
    assert_eq!((status.phase, &*status.summary.reason), (Failed, "Why"));
}

#[test]
fn a_job_whose_input_is_missing_fails_before_it_begins_and_one_that_is_to_come_waits() {
    let cases = [
        (Blocker::missing(String::new()), Failed),
        (Blocker::InputUnfinished("mesh".into()), Pending),
    ];
    for (blocker, phase) in cases {
        let grant = grant(1);
        let files = StoredFiles { blocker: Some(blocker), ..StoredFiles::default() };
        let facts = Facts { allocation: granted(&grant), files, ..Facts::default() };
        let status = decide(&job(3), &facts, Timestamp::UNIX_EPOCH).status;
        assert_eq!((status.phase, status.attempts), (phase, 0));
    }
}

#[test]
fn a_cancelled_job_keeps_its_hosts_until_they_have_finished() {
    let mut job = job(0);
    let grant = start(&mut job);
    job.spec.cancel = true;
    let status = step(&mut job, granted(&grant), Some(Progress::Finishing { is_slow: true }));
    assert_eq!((status.phase, status.summary.reason.as_str()), (Running, "Finishing"));
    assert_eq!(step(&mut job, granted(&grant), Some(Progress::Underway)).phase, Cancelled);
}
