//! Requests that borrow what others leave.

use gleaner_planner::{HostFit, Kind, Request, Rules, Term};
use gleaner_units::Duration;

use crate::campus::{Campus, Fate::*, ROOM, at, campus, job, offers, on, ticket};

/// Its first host is for 100 s, and it has a use for any gap of 30.
fn sweep(wanted: usize) -> Request {
    Request {
        kind: Kind::Elastic { wanted, gap: Duration::from_secs(30), is_starved: false },
        ..job(1, 100)
    }
}

fn pods_leave(campus: &mut Campus, hosts: usize, second: i64) {
    campus.planner.advance(at(second));
    (0..hosts).for_each(|host| campus.set(host, None));
}

#[test]
fn a_sweep_takes_what_it_wants_of_any_architecture_but_keeps_within_its_domain() {
    let mut mixed = offers("a a b");
    mixed[2].architecture = "arm64".into();
    assert_eq!(Campus::new(Rules::DEFAULT, mixed).ask([sweep(9)]), [on(&[2, 0, 1])]);
    assert_eq!(campus("a a a").ask([sweep(2)]), [on(&[0, 1])]);
    assert_eq!(campus("a a b b b").ask([Request { within: ROOM, ..sweep(9) }]), [on(&[0, 1])]);
}

#[test]
fn a_later_job_gets_all_its_hosts_as_soon_as_the_pods_have_left() {
    let mut campus = campus("a a a");
    campus.ask([sweep(9)]);
    assert_eq!(campus.ask([job(3, 500)]), [Promised(1)]);
    pods_leave(&mut campus, 3, 2);
    assert_eq!(campus.fates([0, 1]), [Promised(502), on(&[0, 1, 2])]);
    campus.finish(1, 3);
    assert_eq!(campus.ask([job(3, 500)]), [Promised(103)]);
}

#[test]
fn a_sweep_fills_the_gap_before_a_promise_and_leaves_in_time() {
    let mut campus = campus("a a a");
    campus.hold(&[0], 80);
    assert_eq!(campus.ask([job(3, 500), sweep(9)]), [Promised(80), on(&[1, 2])]);
    assert_eq!(campus.planner.next_review(), Some(at(66)));
    campus.planner.advance(at(66));
    campus.planner.plan();
    pods_leave(&mut campus, 3, 70);
    assert_eq!(campus.fates([1, 2]), [Promised(80), Promised(580)]);
}

#[test]
fn no_host_is_said_to_be_held_until_a_time_that_has_passed() {
    let mut campus = campus("a a a");
    campus.hold(&[0], 80);
    campus.ask([job(3, 500), sweep(9)]);
    let mut account_at = |second| {
        campus.planner.advance(at(second));
        campus.planner.explain(ticket(1)).unwrap()
    };
    let held = HostFit::Held { until: at(80) };
    assert_eq!(account_at(20), [held, HostFit::Borrowed, HostFit::Borrowed]);
    assert_eq!(account_at(90), [HostFit::Late, HostFit::Borrowed, HostFit::Borrowed]);
}

#[test]
fn sweeps_divide_the_hosts_and_none_gives_up_more_than_the_other_gets() {
    let mut campus = campus("a a a a a a");
    campus.ask([sweep(9)]);
    campus.ask([sweep(9)]);
    assert_eq!(campus.fates([0]), [on(&[0, 1, 2])]);
    pods_leave(&mut campus, 6, 2);
    assert_eq!(campus.fates([0, 1]), [on(&[0, 1, 2]), on(&[3, 4, 5])]);
}

#[test]
fn a_sweep_that_has_waited_keeps_one_host_for_its_time() {
    let mut campus = campus("a a");
    campus.hold(&[0, 1], 200);
    assert_eq!(campus.ask([sweep(9), job(2, 500)]), [Promised(200), Promised(300)]);
    campus.finish(0, 200);
    assert_eq!(campus.fates([1, 2]), [on(&[0, 1]), Promised(300)]);
    campus.planner.advance(at(290));
    assert_eq!(campus.fates([1, 2]), [on(&[0]), Promised(300)]);
    campus.planner.advance(at(300));
    campus.planner.plan();
    pods_leave(&mut campus, 2, 302);
    assert_eq!(campus.fates([2]), [on(&[0, 1])]);
}

#[test]
fn so_does_one_that_has_lost_all_its_hosts() {
    let (mut campus, kind) = (
        campus("a a"),
        Kind::Elastic { wanted: 9, gap: Duration::from_secs(30), is_starved: true },
    );
    campus.ask([Request { kind, ..sweep(9) }]);
    assert_eq!(campus.ask([job(2, 10)]), [Promised(100)]);
}

#[test]
fn a_sweep_keeps_its_promise_while_its_appetite_changes() {
    let mut campus = campus("a");
    campus.hold(&[0], 200);
    assert_eq!(campus.ask([sweep(9), job(1, 500)]), [Promised(200), Promised(300)]);
    campus.planner.submit(ticket(1), Request { duration: Duration::from_secs(110), ..sweep(2) });
    assert_eq!(campus.fates([1, 2]), [Promised(200), Promised(300)]);
    campus.finish(0, 200);
    assert_eq!(campus.fates([1, 2]), [on(&[0]), Promised(300)]);
}

#[test]
fn a_grant_says_which_of_its_hosts_can_be_revoked() {
    let mut campus = campus("a a");
    campus.hold(&[0, 1], 200);
    campus.ask([sweep(9)]);
    campus.finish(0, 200);
    let mut terms_at = |second| {
        campus.planner.advance(at(second));
        campus.planner.plan();
        let leases = &campus.planner.grant_of(ticket(1)).unwrap().leases;
        leases.iter().map(|lease| lease.term).collect::<Vec<_>>()
    };
    assert_eq!(terms_at(200), [Term::Until(at(300)), Term::Revocable]);
    assert_eq!(terms_at(300), [Term::Revocable; 2]);
}
