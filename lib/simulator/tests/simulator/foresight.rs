//! The forecast sees only the past, and its chances come true. The campus is made up, and shares no constant with it.

use fastrand::Rng;
use gleaner_simulator::{Attempt, Campus, Desktop, Job, Outcome, Settings, Workload, replay};
use gleaner_units::{Duration, Instant, Percent, Span};

use crate::span;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// Three rooms of twelve. Groups come by day, more to some rooms and on some days, and prefer the first seats.
fn desktops(seed: u64, days: i64) -> Vec<Desktop> {
    let (mut dice, mut desktops) = (Rng::with_seed(seed), Vec::new());
    for (room, groups) in [("a", 30), ("b", 12), ("c", 5)] {
        let mut seats = vec![Vec::<Span>::new(); 12];
        for day in 0..days {
            let groups = dice.usize(groups / 2..=groups) / if day % 7 < 5 { 1 } else { 4 };
            let mut times: Vec<_> =
                (0..groups).map(|_| day * DAY + dice.i64(8 * HOUR..20 * HOUR)).collect();
            times.sort_unstable();
            for time in times {
                for _ in 0..dice.usize(1..=2) {
                    let (seat, stay) = (
                        &mut seats[dice.usize(..12).min(dice.usize(..12))],
                        span(time, time + dice.i64(600..2 * HOUR)),
                    );
                    if seat.last().is_none_or(|last| last.until < stay.from) {
                        seat.push(stay);
                    }
                }
            }
        }
        let desktop = |(seat, sessions)| Desktop {
            name: format!("{room}{seat}"),
            room: Some(room.into()),
            sessions,
        };
        desktops.extend(seats.into_iter().enumerate().map(desktop));
    }
    desktops
}

fn run(desktops: Vec<Desktop>, days: i64, max_risk: u8) -> Outcome {
    let mut dice = Rng::with_seed(1);
    let job = |number: i64| {
        let walltime = 1800 << dice.u32(..4);
        Job {
            number,
            user: number % 3,
            submitted: Instant::from_unix(number * DAY / 80),
            hosts: dice.usize(1..=6),
            walltime: Duration::from_secs(walltime),
            run_time: Duration::from_secs(dice.u64(walltime / 4..=walltime)),
        }
    };
    let workload = Workload {
        zero: Instant::from_unix(0),
        jobs: (0..days * 80).map(job).collect(),
        unusable: 0,
    };
    let settings = Settings { max_risk: Percent::from_whole(max_risk), ..Settings::default() };
    replay(workload, Campus::new(desktops), &settings, |_, _| ())
}

#[test]
fn no_attempt_depends_on_a_login_that_comes_after_its_start() {
    let original = run(desktops(1, 12), 12, 20);
    for instant in
        [HOUR, DAY + 11 * HOUR + 7, 4 * DAY + 13 * HOUR, 8 * DAY + 7 * HOUR].map(Instant::from_unix)
    {
        // Whoever is there at the instant leaves at another time, and others come.
        let mut changed = desktops(1, 12);
        for (desktop, other) in changed.iter_mut().zip(desktops(2, 12)) {
            desktop.sessions.retain(|session| session.from < instant);
            if let Some(last) = desktop.sessions.last_mut().filter(|last| last.until > instant) {
                last.until = instant + Duration::from_secs(1);
            }
            desktop.sessions.extend(
                other
                    .sessions
                    .iter()
                    .filter(|session| session.from > instant + Duration::from_secs(1)),
            );
        }
        let changed = run(changed, 12, 20);
        let starts = |outcome: &Outcome, before| -> Vec<_> {
            let earlier = outcome.attempts.iter().filter(|attempt| attempt.span.from < before);
            earlier
                .map(|Attempt { job, span, hosts, risk, .. }| {
                    (*job, span.from, hosts.clone(), *risk)
                })
                .collect()
        };
        assert!(!starts(&original, instant).is_empty());
        assert_eq!(starts(&changed, instant), starts(&original, instant));
        assert_ne!(starts(&changed, Instant::NEVER), starts(&original, Instant::NEVER));
    }
}

#[test]
fn of_the_attempts_that_start_at_about_a_fifth_about_a_fifth_are_interrupted() {
    let outcome = run(desktops(1, 70), 70, 20);
    let is_about_a_fifth = |attempt: &&Attempt| (0.15..0.25).contains(&attempt.risk.as_fraction());
    let (finished, interrupted): (Vec<_>, Vec<_>) =
        outcome.attempts.iter().filter(is_about_a_fifth).partition(|attempt| attempt.is_finished);
    let all = finished.len() + interrupted.len();
    assert!(
        all > 400 && (15..25).contains(&(100 * interrupted.len() / all)),
        "{} of {all}",
        interrupted.len()
    );
}

#[test]
fn a_campus_holds_no_job_back_until_it_has_been_watched_for_a_day() {
    let starts = |max_risk, until| -> Vec<_> {
        let attempts = run(desktops(1, 2), 2, max_risk).attempts.into_iter();
        attempts
            .filter(|attempt| attempt.span.from < Instant::from_unix(until))
            .map(|attempt| (attempt.job, attempt.span.from))
            .collect()
    };
    assert!(starts(0, DAY).len() > 80);
    assert_eq!(starts(0, DAY), starts(99, DAY));
    assert_ne!(starts(0, 2 * DAY), starts(99, 2 * DAY));
}
