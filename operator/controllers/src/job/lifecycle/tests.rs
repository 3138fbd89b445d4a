use gleaner_crds::{JobPhase::*, Summary};
use serde_json::{from_value, json};

use super::*;
use crate::job::blocker::Blocker;

fn granted(grant: &Grant) -> Claim<'_> {
    static NONE: std::sync::LazyLock<StartEstimate> =
        std::sync::LazyLock::new(StartEstimate::default);
    Claim::Granted(grant, &NONE)
}

fn job(retries: u32) -> HarvestJob {
    let spec = json!({"image": "i", "command": ["c"], "retries": retries});
    HarvestJob::new("j", from_value(spec).unwrap())
}

fn grant(serial: u32) -> Grant {
    Grant::new(serial, vec!["a".into()], Time(Timestamp::UNIX_EPOCH))
}

/// Takes the next step, if there is one, and gives the status.
fn step(job: &mut HarvestJob, claim: &Claim<'_>, progress: Option<Progress>) -> HarvestJobStatus {
    if let Some(step) =
        next(job, claim, Facts { progress, ..Facts::default() }, Timestamp::UNIX_EPOCH)
    {
        job.status = Some(step.status);
    }
    job.status.clone().unwrap_or_default()
}

fn start(job: &mut HarvestJob) -> Grant {
    let grant = grant(job.status.as_ref().map_or(1, |status| status.attempts + 1));
    assert_eq!(step(job, &granted(&grant), None).phase, Starting);
    assert_eq!(step(job, &granted(&grant), Some(Progress::Ready)).phase, Running);
    grant
}

fn attempt(job: &mut HarvestJob, end: End) -> HarvestJobStatus {
    let grant = start(job);
    step(job, &granted(&grant), Some(Progress::Over(end)))
}

fn true_conditions(status: &HarvestJobStatus) -> Vec<&str> {
    let conditions =
        status.summary.conditions.iter().filter(|condition| condition.status == "True");
    conditions.map(|condition| condition.type_.as_str()).collect()
}

fn failure() -> End {
    End::Failed { reason: "NonZeroExit", message: String::new(), exit_code: Some(3) }
}

#[test]
fn a_job_that_ends_past_its_deadline_says_so_once() {
    for (second, note) in [(0, ""), (-1, " It has missed its deadline of 1969-12-31T23:59:59Z.")] {
        let mut job = job(0);
        job.spec.demand.deadline = Some(Time(Timestamp::from_second(second).unwrap()));
        attempt(&mut job, End::Succeeded { message: "Done.".into() });
        assert_eq!(step(&mut job, &Claim::Missing, None).summary.message, format!("Done.{note}"));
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
fn a_finished_job_stays_finished() {
    let mut job = job(0);
    let finished = attempt(&mut job, End::Succeeded { message: String::new() });
    assert_eq!(true_conditions(&finished), ["Ready", "Complete"]);
    (job.spec.cancel, job.spec.suspend) = (true, true);
    assert_eq!(step(&mut job, &granted(&grant(2)), None), finished);
}

#[test]
fn a_grant_is_used_once() {
    let mut job = job(0);
    attempt(&mut job, End::lost("a", ""));
    assert_eq!(step(&mut job, &granted(&grant(1)), None).phase, Pending);
}

#[test]
fn suspending_is_no_interruption_and_cancelling_is_final() {
    let mut job = job(0);
    let grant = start(&mut job);
    job.spec.suspend = true;
    let status = step(&mut job, &Claim::Unanswered(Some(&grant)), Some(Progress::Underway));
    assert_eq!((status.phase, status.interruptions), (Suspended, 0));

    job.spec.suspend = false;
    assert_eq!(step(&mut job, &Claim::Unanswered(None), None).phase, Pending);
    job.spec.cancel = true;
    let status = step(&mut job, &Claim::Missing, None);
    assert_eq!((status.phase, status.completion_time.is_some()), (Cancelled, true));
}

#[test]
fn an_attempt_ends_with_its_grant() {
    let mut job = job(0);
    start(&mut job);
    assert_eq!(
        step(&mut job, &Claim::Missing, Some(Progress::Underway)).summary.reason,
        "GrantLost"
    );
}

#[test]
fn a_waiting_job_says_why_once() {
    let why = Summary { reason: "PoolTooSmall".into(), ..Summary::default() };
    let mut job = job(0);
    assert_eq!(
        step(&mut job, &Claim::Waiting(&why, &StartEstimate::default()), None).summary.reason,
        "PoolTooSmall"
    );
    assert!(
        next(
            &job,
            &Claim::Waiting(&why, &StartEstimate::default()),
            Facts::default(),
            Timestamp::MAX
        )
        .is_none()
    );
}

#[test]
fn a_job_that_keeps_being_refused_rests_longer_each_time() {
    let mut job = job(0);
    let rests = (1..=10).map(|serial| {
        step(&mut job, &granted(&grant(serial)), None);
        let refused = Some(Progress::Over(End::refused("a", "")));
        let until = step(&mut job, &granted(&grant(serial)), refused).resting_until?.0;

        let offered = grant(serial + 1);
        assert!(next(&job, &granted(&offered), Facts::default(), Timestamp::UNIX_EPOCH).is_none());
        job.status =
            Some(next(&job, &Claim::Unanswered(None), Facts::default(), until).unwrap().status);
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
    step(&mut job, &granted(&grant), None);
    let mut told = |cause| {
        let obstructed = Some(Progress::Obstructed(End::refused("a", cause)));
        step(&mut job, &granted(&grant), obstructed).summary.message
    };
    assert_eq!([told("one"), told("two")], ["Could not start on a: one."; 2]);
}

#[test]
fn a_pause_keeps_the_attempt_unless_it_outlasts_its_limit() {
    let mut job = job(0);
    let grant = start(&mut job);
    let claim = granted(&grant);
    let paused =
        || Some(Progress::Paused { message: String::new(), limit: Duration::from_mins(5) });
    assert_eq!(step(&mut job, &claim, paused()).phase, Paused);
    let status = step(&mut job, &claim, Some(Progress::Underway));
    assert_eq!((status.phase, status.paused_since, status.attempts), (Running, None, 1));

    step(&mut job, &claim, paused());
    let after = |seconds| {
        next(
            &job,
            &claim,
            Facts { progress: paused(), ..Facts::default() },
            Timestamp::from_second(seconds).unwrap(),
        )
    };
    assert!(after(299).is_none());
    let status = after(300).unwrap().status;
    assert_eq!((status.phase, status.paused_since, status.interruptions), (Pending, None, 1));
}

#[test]
fn a_grant_that_expires_is_an_interruption_and_the_end_of_a_cluster_is_final() {
    let why = Summary { reason: "Why".into(), ..Summary::default() };
    let mut job = job(5);
    start(&mut job);
    let status = step(&mut job, &Claim::Expired(&why), Some(Progress::Underway));
    assert_eq!(
        (status.phase, status.interruptions, &*status.summary.reason),
        (Pending, 1, EXPIRED)
    );
    start(&mut job);
    let status = step(&mut job, &Claim::Refused(&why), Some(Progress::Underway));
    assert_eq!((status.phase, &*status.summary.reason), (Failed, "Why"));
}

#[test]
fn a_job_whose_input_is_missing_fails_before_it_begins_and_one_that_is_to_come_waits() {
    let cases = [
        (Blocker::Fatal { reason: "InputMissing", message: String::new() }, Failed),
        (Blocker::Unfinished { job: "mesh".into() }, Pending),
    ];
    for (blocker, phase) in cases {
        let facts = Facts {
            stored_files: StoredFiles { blocker: Some(blocker), ..StoredFiles::default() },
            ..Facts::default()
        };
        let status =
            next(&job(3), &granted(&grant(1)), facts, Timestamp::UNIX_EPOCH).unwrap().status;
        assert_eq!((status.phase, status.attempts), (phase, 0));
    }
}

#[test]
fn a_cancelled_job_keeps_its_hosts_until_they_have_finished() {
    let mut job = job(0);
    let grant = start(&mut job);
    job.spec.cancel = true;
    let status = step(&mut job, &granted(&grant), Some(Progress::Finishing { is_slow: true }));
    assert_eq!((status.phase, status.summary.reason.as_str()), (Running, "Finishing"));
    assert_eq!(step(&mut job, &granted(&grant), Some(Progress::Underway)).phase, Cancelled);
}
