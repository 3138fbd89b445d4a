//! Work that can stop and go on, and hosts that are preferred.

use gleaner_planner::{HostId, Request, State};
use gleaner_units::Duration;

use crate::campus::{Campus, Fate::*, at, campus, job, on, ticket};

/// It makes do with 100 s, and has a use for 1,000.
fn resumable(hosts: usize) -> Request {
    Request { longest: Duration::from_secs(1000), ..job(hosts, 100) }
}

fn preferring(hosts: usize, preferred: &[usize]) -> Request {
    Request { preferred: Some(preferred.iter().copied().map(HostId).collect()), ..job(hosts, 100) }
}

fn end(campus: &Campus, number: u64) -> i64 {
    match campus.planner.state(ticket(number)) {
        Some(State::Granted(grant)) => grant.until().unwrap().as_unix(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn work_that_can_stop_takes_a_gap_up_to_the_next_promise() {
    let mut campus = campus("a a");
    campus.hold(&[0], 347);
    assert_eq!(
        campus.ask([job(2, 50), job(1, 1000), resumable(1)]),
        [Promised(347), Promised(397), on(&[1])]
    );
    assert_eq!(end(&campus, 3), 347);
}

#[test]
fn its_promise_is_for_all_that_it_has_a_use_for_and_outlasts_a_restart() {
    let mut before = campus("a");
    before.hold(&[0], 50);
    assert_eq!(before.ask([resumable(1), job(1, 10)]), [Promised(50), Promised(1050)]);

    let mut campus = campus("a");
    campus.planner.resume(before.planner.save());
    campus.hold(&[0], 50);
    assert_eq!(campus.ask([resumable(1), job(1, 10)]), [Promised(50), Promised(1050)]);
    campus.planner.advance(at(50));
    campus.finish(0, 50);
    assert_eq!((campus.fates([1]), end(&campus, 1)), ([on(&[0])], 1050));
}

#[test]
fn preferred_hosts_are_taken_where_they_fit_as_tightly() {
    let cases: [(_, &[_], &[_]); 4] = [
        (1, &[1], &[1]),
        (2, &[3, 4], &[3, 4]),
        // They are in two rooms.
        (2, &[1, 4], &[0, 1]),
        (3, &[5], &[2, 3, 5]),
    ];
    for (hosts, preferred, expected) in cases {
        assert_eq!(campus("a a b b b b").ask([preferring(hosts, preferred)]), [on(expected)]);
    }
}
