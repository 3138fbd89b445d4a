//! Limits, fair share and first call.

use gleaner_planner::{
    Access, Cause, Department, HostFit, Kind, Limits, Namespace, Refusal, Request, Rules,
};
use gleaner_units::{Duration, Steps};

use crate::campus::{Campus, Fate::*, at, job, offers, on, ticket};

pub const FAIR: Rules = Rules { is_fair: true, ..Rules::DEFAULT };

fn limits(hosts: usize, seconds: u64) -> Limits {
    let walltime = Some(Duration::from_secs(seconds));
    Limits { hosts_per_job: Some(hosts), walltime, hosts_at_once: None }
}

fn at_once(hosts: usize) -> Access {
    let limits = Steps::always(Limits { hosts_at_once: Some(hosts), ..Limits::default() });
    Access { limits, ..Access::default() }
}

fn governed(places: &str, access: Access) -> Campus {
    let mut campus = Campus::new(FAIR, offers(places));
    campus.planner.set_access(Namespace(0), access);
    campus
}

fn of(namespace: u64, request: Request) -> Request {
    Request { namespace: Namespace(namespace), ..request }
}

fn sweep(namespace: u64) -> Request {
    let kind = Kind::Elastic { wanted: 99, gap: Duration::from_secs(30), is_starved: false };
    Request { kind, ..of(namespace, job(1, 100)) }
}

fn held(campus: &Campus, number: u64) -> usize {
    campus.planner.grant_of(ticket(number)).map_or(0, |grant| grant.leases.len())
}

/// Plans until the hosts that have been taken back are given out again.
fn settle(campus: &mut Campus, hosts: usize) {
    for _ in 0..2 {
        campus.planner.plan();
        (0..hosts).for_each(|host| campus.set(host, None));
    }
}

/// Two hosts for 900 s by day, and four for 1,800 s in a night from 5,000 to 9,000.
fn students() -> Access {
    let (day, night) = (limits(2, 900), limits(4, 1800));
    let limits = [(at(0), day), (at(5000), night), (at(9000), day)].into_iter().collect();
    Access { limits, ..Access::default() }
}

#[test]
fn a_job_that_fits_only_the_night_is_planned_for_it_and_one_that_fits_no_period_is_refused() {
    let flexible = Request { hosts: 1..=4, ..job(1, 900) };
    let cases = [
        (job(2, 900), on(&[0, 1])),
        (flexible, on(&[0, 1])),
        (job(4, 900), Promised(5000)),
        (job(1, 901), Promised(5000)),
        (job(5, 60), Refused(Refusal::OverLimit)),
        (job(1, 1801), Refused(Refusal::OverLimit)),
        (of(1, job(5, 9999)), on(&[0, 1, 2, 3, 4])),
    ];
    for (request, fate) in cases {
        assert_eq!(governed("a a a a a", students()).ask([request]), [fate]);
    }
}

#[test]
fn a_night_job_must_end_by_morning_and_cannot_be_extended_past_it() {
    let mut campus = governed("a a a a", students());
    let fates = campus.ask([job(4, 1800), job(4, 1800), job(4, 1800)]);
    assert_eq!(fates, [Promised(5000), Promised(6800), Refused(Refusal::NoWindow)]);
    campus.finish(1, 5000);
    campus.finish(2, 5000);
    campus.planner.plan();
    assert_eq!(
        [9001, 9000].map(|until| campus.planner.extend(ticket(0), at(until))),
        [false, true]
    );
}

#[test]
fn a_namespace_at_its_limit_waits_for_its_own_jobs_and_holds_up_no_other() {
    let mut campus = governed("a a a a a a", at_once(3));
    let fates = campus.ask([job(2, 100), job(2, 100), job(1, 150), job(1, 10), of(1, job(2, 100))]);
    assert_eq!(fates, [on(&[0, 1]), Promised(100), on(&[4]), Promised(150), on(&[2, 3])]);
    campus.finish(0, 20);
    assert_eq!(campus.fates([1, 3]), [on(&[0, 1]), Promised(120)]);
}

#[test]
fn a_new_limit_moves_promises_and_leaves_grants_alone() {
    let mut campus = governed("a a a a", Access::default());
    campus.ask([job(4, 100), job(2, 100), job(2, 100)]);
    campus.planner.set_access(Namespace(0), at_once(2));
    assert_eq!(campus.fates([0, 1, 2]), [on(&[0, 1, 2, 3]), Promised(100), Promised(200)]);
    assert_eq!(campus.planner.delay_cause(ticket(2)), Some(Cause::PoolChanged));
}

#[test]
fn sweeps_keep_within_the_limits_and_make_room_in_them_for_a_job() {
    let mut campus = governed("a a a a a a a a", at_once(4));
    campus.ask([sweep(0)]);
    campus.ask([sweep(0)]);
    settle(&mut campus, 8);
    assert_eq!([0, 1].map(|number| held(&campus, number)), [2, 2]);
    campus.ask([job(2, 100)]);
    settle(&mut campus, 8);
    assert_eq!([0, 1, 2].map(|number| held(&campus, number)), [1, 1, 2]);

    let mut campus = governed("a a a a a", students());
    campus.ask([sweep(0)]);
    for (second, hosts) in [(4999, 2), (5000, 4), (8980, 4), (8990, 2)] {
        campus.planner.advance(at(second));
        campus.planner.plan();
        assert_eq!(held(&campus, 0), hosts, "at {second}");
    }
}

#[test]
fn sweeps_divide_the_hosts_by_their_namespaces_weights() {
    let mut campus = governed(&"a ".repeat(12), Access { weight: 2.0, ..Access::default() });
    campus.ask([sweep(1), sweep(1), sweep(0)]);
    settle(&mut campus, 12);
    assert_eq!([0, 1, 2].map(|number| held(&campus, number)), [2, 2, 8]);
}

#[test]
fn the_namespace_that_has_used_less_gets_the_next_promises() {
    let used = Access { used: Duration::from_secs(250), ..Access::default() };
    let mut campus = governed("a", used);
    let fates = campus.ask([0, 0, 1, 1, 1, 1].map(|namespace| of(namespace, job(1, 100))));
    let expected =
        [Promised(300), Promised(500), on(&[0]), Promised(100), Promised(200), Promised(400)];
    assert_eq!(fates, expected);
}

fn department(places: &str, own: usize) -> Campus {
    let mut offers = offers(places);
    offers[..own].iter_mut().for_each(|offer| offer.department = Some(Department(7)));
    let mut campus = Campus::new(FAIR, offers);
    campus
        .planner
        .set_access(Namespace(1), Access { department: Some(Department(7)), ..Access::default() });
    campus
}

#[test]
fn a_guest_has_a_departments_hosts_only_in_a_gap() {
    let mut campus = department("a a b", 2);
    let fates = campus.ask([job(2, 100), job(1, 500), job(1, 100), job(2, 100)]);
    assert_eq!(fates, [on(&[0, 1]), on(&[2]), Promised(500), Refused(Refusal::FirstCall)]);
    assert_eq!(campus.ask([of(1, job(2, 50))]), [Promised(100)]);
    campus.finish(0, 100);
    assert_eq!(campus.fates([4, 2]), [on(&[0, 1]), Promised(500)]);
    campus.finish(2, 150);
    campus.finish(4, 150);
    assert_eq!(campus.fates([3]), [on(&[0, 1])]);
}

#[test]
fn a_departments_sweep_takes_its_hosts_back_from_a_guests() {
    let mut campus = department("a a a b", 3);
    campus.ask([sweep(0)]);
    campus.ask([sweep(1)]);
    settle(&mut campus, 4);
    for _ in 0..2 {
        settle(&mut campus, 4);
        assert_eq!([0, 1].map(|number| held(&campus, number)), [1, 3]);
    }
}

#[test]
fn a_requests_own_promise_does_not_put_it_over_the_limit() {
    let mut campus = Campus::new(Rules::DEFAULT, offers("a a"));
    let limits = Steps::always(Limits { hosts_at_once: Some(2), ..Limits::default() });
    campus.planner.set_access(Namespace(0), Access { limits, ..Access::default() });
    campus.login(0, 0);
    assert_eq!(campus.ask([job(2, 5000)]), [Promised(3600)]);
    assert_eq!(campus.planner.explain(ticket(0)).unwrap()[1], HostFit::Free);
}
