//! When a request starts, and what may change that.

use gleaner_planner::{
    Absence, Backfill, Cause, HostFit, HostId, Kind, Level, Namespace, Outlook, Request, Rules,
    Wait,
};
use gleaner_units::Duration;

use crate::campus::{
    Campus,
    Fate::{Estimated, Promised},
    ROOM, at, campus, job, offers, on, only, resources, span, ticket,
};

fn bounded(seconds: u64, backfills: bool, places: &str) -> Campus {
    let backfill = if backfills { Backfill::OldestFirst } else { Backfill::Never };
    let rules = Rules { promised_work: Duration::from_secs(seconds), backfill, ..Rules::DEFAULT };
    Campus::new(rules, offers(places))
}

#[test]
fn a_later_request_takes_any_gap_that_delays_no_promise() {
    let mut pool = campus("a a a");
    pool.hold(&[0], 500);
    let fates = pool.ask([job(3, 100), job(1, 501), job(1, 500)]);
    assert_eq!(fates, [Promised(500), Promised(600), on(&[1])]);
}

#[test]
fn easy_and_no_backfill_are_other_bounds() {
    let fates = |mut pool: Campus| pool.ask([job(3, 100), job(2, 100), job(4, 100), job(1, 300)]);
    let first = || on(&[0, 1, 2]);
    assert_eq!(fates(campus("a a a a")), [first(), Promised(100), Promised(200), Promised(300)]);
    assert_eq!(
        fates(bounded(0, true, "a a a a")),
        [first(), Promised(100), Estimated(300), on(&[3])]
    );
    assert_eq!(
        fates(bounded(0, false, "a a a a")),
        [first(), Promised(100), Estimated(200), Estimated(300)]
    );
}

#[test]
fn each_namespace_has_its_own_bound_and_its_oldest_is_always_promised() {
    let mut pool = bounded(250, true, "a");
    let other = |seconds| Request { namespace: Namespace(1), ..job(1, seconds) };
    let fates =
        pool.ask([job(1, 100), job(1, 100), job(1, 100), job(1, 100), other(1000), other(1)]);
    assert_eq!(
        fates,
        [on(&[0]), Promised(100), Promised(200), Estimated(1300), Promised(300), Estimated(1400)]
    );

    // After its own failure, the oldest is promised again, beyond the bound and behind the promises made.
    pool.planner.advance(at(1));
    pool.planner.submit(ticket(0), job(1, 100));
    assert_eq!(pool.fates([1, 0]), [on(&[0]), Promised(1300)]);
}

#[test]
fn an_interrupted_job_goes_before_the_promises_that_counted_on_its_hosts_and_no_other() {
    let mut pool = campus("a a a b");
    let in_a = || only(&[0, 1, 2], job(2, 100));
    pool.ask([in_a(), only(&[3], job(1, 50)), in_a(), only(&[3], job(1, 100))]);
    pool.login(0, 10);
    pool.planner.submit(ticket(0), in_a());
    assert_eq!(pool.fates([0, 2]), [on(&[1, 2]), Promised(110)]);
    assert_eq!(pool.planner.delay_cause(ticket(2)), Some(Cause::Taken(HostId(0))));
    assert_eq!(pool.fates([3]), [Promised(50)]);
}

#[test]
fn a_job_that_can_never_fit_keeps_nobody_from_a_promise() {
    let [.., last] =
        bounded(250, true, "a").ask([job(1, 100), job(1, 100), job(5000, 100), job(1, 100)]);
    assert_eq!(last, Promised(200));
}

#[test]
fn a_login_does_not_send_the_oldest_promise_to_the_back() {
    let mut pool = campus("a a");
    pool.hold(&[0], 100);
    pool.ask([job(2, 5000), job(1, 50_000)]);
    pool.login(1, 0);
    assert_eq!(pool.fates([1, 2]), [Promised(3600), Promised(8600)]);
}

#[test]
fn a_moments_login_leaves_the_plan_as_it_was() {
    let mut pool = campus("a a");
    pool.hold(&[0], 100);
    let before = pool.ask([job(2, 1000), job(2, 40_000), job(2, 40_000)]);
    pool.login(1, 0);
    assert_eq!(pool.fates([1, 2, 3]), [Promised(3600), Promised(4600), Promised(44_600)]);
    pool.set(1, None);
    assert_eq!(pool.fates([1, 2, 3]), before);
}

#[test]
fn an_early_finish_moves_promises_earlier() {
    let mut pool = campus("a a");
    pool.ask([job(2, 100), job(2, 100), job(1, 50)]);
    pool.finish(0, 30);
    assert_eq!(pool.fates([1, 2]), [on(&[0, 1]), Promised(130)]);
}

#[test]
fn a_desktop_in_use_is_expected_after_one_hour_then_two_then_four() {
    let mut pool = campus("a");
    pool.login(0, 0);
    assert_eq!(pool.ask([job(1, 10)]), [Promised(3600)]);
    for expected in [7200, 14_400] {
        pool.planner.advance(pool.planner.next_review().unwrap());
        assert_eq!(pool.fates([0]), [Promised(expected)]);
        assert_eq!(pool.planner.delay_cause(ticket(0)), Some(Cause::Taken(HostId(0))));
    }
    pool.set(0, None);
    assert_eq!(pool.fates([0]), [on(&[0])]);
}

#[test]
fn a_login_moves_only_the_youngest_promise_that_counted_on_the_host() {
    let mut pool = campus("a a b");
    pool.hold(&[0, 1, 2], 100);
    pool.ask([only(&[0, 1], job(1, 5000)), only(&[0, 1], job(1, 5000)), job(1, 5000)]);
    pool.login(0, 0);
    assert_eq!(pool.fates([1, 2, 3]), [Promised(100), Promised(3600), Promised(100)]);
}

#[test]
fn a_promise_waits_in_its_place_for_a_late_host_and_then_gives_up_on_it() {
    let late = || {
        let mut pool = campus("a");
        pool.ask([job(1, 100), job(1, 500), job(1, 500)]);
        pool.finish(0, 100);
        pool.set(0, Some(Absence::Due(at(100))));
        assert_eq!(pool.fates([1, 2]), [Promised(100), Promised(600)]);
        pool
    };
    let mut pool = late();
    pool.planner.advance(at(105));
    pool.set(0, None);
    assert_eq!(pool.fates([1, 2]), [on(&[0]), Promised(600)]);

    let mut pool = late();
    pool.planner.advance(at(160));
    assert_eq!(pool.fates([1, 2]), [Promised(220), Promised(720)]);
    assert_eq!(pool.planner.delay_cause(ticket(1)), Some(Cause::Late(HostId(0))));
}

#[test]
fn a_grant_is_extended_only_into_free_time() {
    let mut pool = campus("a a");
    pool.ask([job(1, 100), job(1, 200), job(2, 100)]);
    assert_eq!([200, 201].map(|until| pool.planner.extend(ticket(0), at(until))), [true, false]);
}

#[test]
fn a_request_takes_fewer_hosts_only_when_that_starts_it_sooner() {
    let flexible = || Request { hosts: 2..=4, ..job(0, 100) };
    assert_eq!(campus("a a a a a").ask([flexible()]), [on(&[0, 1, 2, 3])]);
    let mut pool = campus("a a a a");
    pool.hold(&[0], 50);
    assert_eq!(pool.ask([flexible(), flexible()]), [on(&[1, 2, 3]), Promised(100)]);
}

#[test]
fn shared_jobs_are_packed_within_resources_and_the_limit_and_kept_from_exclusive_ones() {
    let shared = |cpu, seconds| Request {
        kind: Kind::Shared,
        resources: resources(&[("cpu", cpu)]),
        ..job(1, seconds)
    };
    let fates = campus("a a a").ask([
        job(1, 100),
        shared("3", 100),
        shared("2", 100),
        shared("1", 100),
        shared("3", 100),
    ]);
    assert_eq!(fates, [on(&[0]), on(&[1]), on(&[2]), on(&[1]), Promised(100)]);
    let fates = campus("a").ask([(); 5].map(|()| shared("0.1", 100)));
    assert_eq!(fates, [on(&[0]), on(&[0]), on(&[0]), on(&[0]), Promised(100)]);
    let fates =
        campus("a").ask([shared("1", 100), job(1, 100), shared("1", 101), shared("1", 100)]);
    assert_eq!(fates, [on(&[0]), Promised(100), Promised(200), on(&[0])]);
}

#[test]
fn a_wait_says_where_it_is_planned_and_how_many_are_idle_there() {
    let mut pool = campus("a a a b b");
    pool.hold(&[0], 70);
    pool.ask([Request { within: ROOM, ..job(3, 100) }]);
    let wait = Wait {
        risk: None,
        risk_now: None,
        start: at(70),
        is_promised: true,
        hosts: 3,
        domain: Some((Level(0), "a".into())),
        idle: 2,
        cost: gleaner_units::Credits::ZERO,
        shortfall: gleaner_planner::Shortfall::default(),
        blocker: None,
        asleep: 0,
    };
    assert_eq!(pool.planner.outlook()[&ticket(1)], Outlook::Planned(wait));
}

#[test]
fn every_host_is_accounted_for() {
    let mut offers = offers("a a a a a a a a a b a");
    offers[3].windows = [span(0, 50)].into();
    offers[4].windows = [span(900, 9000)].into();
    offers[5].capacity = resources(&[("cpu", "1")]);
    let mut pool = Campus::new(Rules::DEFAULT, offers);
    pool.hold(&[0], 70);
    pool.login(1, 0);
    pool.set(2, Some(Absence::Gone));
    let request = Request { within: ROOM, resources: resources(&[("cpu", "2")]), ..job(4, 100) };
    pool.ask([only(&[0, 6], job(2, 10)), only(&[0, 1, 2, 3, 4, 5, 6, 7, 8, 9], request)]);
    let expected = [
        HostFit::Held { until: at(70) },
        HostFit::InUse { expected: at(3600) },
        HostFit::NotLent,
        HostFit::Closes { at: at(50) },
        HostFit::Closed { opens: at(900) },
        HostFit::Lacks { resource: "cpu".into() },
        HostFit::Promised,
        HostFit::Free,
        HostFit::Free,
        HostFit::DomainTooSmall,
        HostFit::NotSelected,
    ];
    assert_eq!(pool.planner.explain(ticket(2)).unwrap(), expected);
}
