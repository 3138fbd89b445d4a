//! Reservations and standing clusters.

use gleaner_planner::{Absence, Cause, Grant, HostId, Kind, Request, Rules, Term};

use crate::campus::{
    Campus,
    Fate::{Declined, Promised},
    ROOM, at, campus, job, offers, on, span, ticket,
};

fn reservation(hosts: usize, start: i64) -> Request {
    Request { kind: Kind::Reservation { start: at(start), is_confirmed: false }, ..job(hosts, 100) }
}

#[test]
fn a_reservation_is_confirmed_or_told_the_earliest_time_that_would_work() {
    let mut pool = campus("a a");
    pool.ask([job(2, 100), job(1, 100)]);
    let fates = pool.ask([reservation(2, 150), reservation(1, 150), reservation(3, 500)]);
    assert_eq!(fates, [Declined(Some(200)), Promised(150), Declined(None)]);
}

#[test]
fn jobs_keep_clear_of_a_reservation_which_starts_neither_early_nor_late() {
    let mut pool = campus("a");
    assert_eq!(
        pool.ask([reservation(1, 500), job(1, 501), job(1, 500)]),
        [Promised(500), Promised(600), on(&[0])]
    );
    pool.finish(2, 10);
    assert_eq!(pool.fates([0]), [Promised(500)]);
    pool.planner.advance(at(500));
    assert_eq!(pool.fates([0]), [on(&[0])]);
}

#[test]
fn promises_give_way_to_a_reservation_that_has_lost_a_host() {
    let mut pool = campus("a b");
    pool.hold(&[0, 1], 100);
    pool.ask([reservation(1, 100), job(1, 100)]);
    pool.set(0, Some(Absence::Gone));
    assert_eq!(pool.fates([1, 2]), [Promised(100), Promised(200)]);
    assert_eq!(pool.planner.delay_cause(ticket(2)), Some(Cause::Replacement));
}

#[test]
fn a_reservation_begins_with_the_hosts_that_are_left_and_gets_the_rest_later() {
    let mut pool = campus("a a");
    pool.ask([reservation(2, 100)]);
    pool.login(0, 50);
    pool.planner.advance(at(100));
    assert_eq!(pool.fates([0]), [on(&[1])]);
    pool.set(0, None);
    assert_eq!(pool.fates([0]), [on(&[0, 1])]);
}

#[test]
fn a_lost_host_is_replaced_by_the_nearest_within_the_domain() {
    let mut pool = campus("a/1 a/1 a/2 a/1 b/1");
    assert_eq!(
        pool.ask([Request { kind: Kind::Standing, within: ROOM, ..job(2, 9000) }]),
        [on(&[0, 1])]
    );
    for (taken, expected) in [(0, [1, 3]), (1, [3, 2]), (2, [3, 2])] {
        pool.login(taken, 10);
        assert_eq!(pool.fates([0]), [on(&expected)]);
    }
}

#[test]
fn a_host_that_has_closed_or_is_stuck_is_replaced_too() {
    let mut offers = offers("a a a a");
    offers[0].windows = [span(500, 9000)].into();
    let mut pool = Campus::new(Rules::DEFAULT, offers);
    let grant = Grant::new([HostId(0), HostId(1)], Term::Until(at(9000)));
    pool.planner.restore_grant(ticket(0), Request { kind: Kind::Standing, ..job(2, 9000) }, &grant);
    pool.set(1, Some(Absence::Due(at(0))));
    assert_eq!(pool.fates([0]), [on(&[1, 2])]);
    pool.planner.advance(at(60));
    assert_eq!(pool.fates([0]), [on(&[2, 3])]);
}
