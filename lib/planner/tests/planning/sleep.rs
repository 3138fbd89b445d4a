//! Counting on sleeping hosts, calling them in time, and sparing the others.

use gleaner_planner::{Absence, HostId, Kind, Offer, Request, Rules, Speed};
use gleaner_units::Duration;

use crate::campus::{
    Campus,
    Fate::{Estimated, Promised},
    at, campus, job, offers, on, span,
};

const ASLEEP: Option<Absence> = Some(Absence::Asleep { waking: Duration::from_secs(20) });

fn numbers(hosts: Vec<HostId>) -> Vec<usize> {
    let mut numbers: Vec<_> = hosts.into_iter().map(|host| host.0).collect();
    numbers.sort_unstable();
    numbers
}

fn asleep(mut campus: Campus, hosts: &[usize]) -> Campus {
    for &host in hosts {
        campus.set(host, ASLEEP);
    }
    campus
}

/// Calls those that the planner asks for, and gives them.
fn call(campus: &mut Campus, second: i64) -> Vec<usize> {
    campus.planner.advance(at(second));
    campus.planner.plan();
    let called = numbers(campus.planner.hosts_to_wake());
    for &host in &called {
        campus.set(host, Some(Absence::Due(at(second + 20))));
    }
    called
}

#[test]
fn only_those_that_the_awake_cannot_stand_in_for_are_called() {
    let mut pool = asleep(campus("a a a a a"), &[0, 1, 2]);
    assert_eq!(pool.ask([job(1, 100)]), [on(&[3])]);
    assert_eq!(call(&mut pool, 0), []);
    assert_eq!(pool.ask([job(3, 100)]), [Promised(35)]);
    assert_eq!([call(&mut pool, 0), call(&mut pool, 1)], [vec![0, 1], vec![]]);
    pool.set(0, None);
    pool.set(1, None);
    assert_eq!(pool.fates([1]), [on(&[0, 1, 4])]);
}

#[test]
fn a_fit_that_is_as_tight_with_fewer_sleepers_wins() {
    let mut pool = asleep(campus("a/1 a/1 a/2 a/2"), &[0, 1]);
    pool.ask([job(3, 100)]);
    assert_eq!(call(&mut pool, 0), [0]);
}

#[test]
fn a_later_start_has_its_hosts_called_shortly_before_and_keeps_its_promise() {
    let later = |offer| Offer { windows: [span(1000, 9000)].into(), ..offer };
    let mut pool = asleep(
        Campus::new(Rules::DEFAULT, offers("a a a").into_iter().map(later).collect()),
        &[0, 1, 2],
    );
    assert_eq!(pool.ask([job(2, 100)]), [Promised(1000)]);
    let mut second = 0;
    while call(&mut pool, second).is_empty() {
        second = pool.planner.next_review().unwrap().as_unix();
    }
    assert!((900..=980).contains(&second), "{second}");
    assert_eq!((call(&mut pool, 990), pool.fates([0])), (vec![], [Promised(1000)]));
}

#[test]
fn a_later_start_moves_to_a_room_that_is_awake() {
    let later = |offer| Offer { windows: [span(1000, 9000)].into(), ..offer };
    let mut pool = asleep(
        Campus::new(Rules::DEFAULT, offers("a a b b").into_iter().map(later).collect()),
        &[0, 1],
    );
    assert_eq!(pool.ask([job(2, 100)]), [Promised(1000)]);
    assert!((900..=1000).step_by(15).all(|second| call(&mut pool, second).is_empty()));
    pool.planner.advance(at(1000));
    assert_eq!(pool.fates([0]), [on(&[2, 3])]);
}

#[test]
fn one_that_does_not_come_is_replaced() {
    let mut pool = asleep(campus("a a"), &[0, 1]);
    pool.ask([job(1, 100)]);
    assert_eq!([0, 79, 80].map(|second| call(&mut pool, second)), [vec![0], vec![], vec![1]]);
}

#[test]
fn a_job_with_no_promise_has_hosts_called_for_its_gap() {
    let rules = Rules { promised_work: Duration::default(), ..Rules::DEFAULT };
    let mut pool = asleep(Campus::new(rules, offers("a a a")), &[1, 2]);
    pool.hold(&[0], 1000);
    assert_eq!(pool.ask([job(3, 100), job(1, 100)]), [Promised(1000), Estimated(35)]);
    assert_eq!(call(&mut pool, 0), [1]);
}

#[test]
fn a_sweep_has_as_many_called_as_it_wants() {
    let kind = Kind::Elastic { wanted: 3, gap: Duration::from_secs(10), is_starved: false };
    let mut pool = asleep(campus("a a b b b"), &[1, 2, 3, 4]);
    assert_eq!(pool.ask([Request { kind, ..job(1, 100) }]), [on(&[0])]);
    assert_eq!([0, 1, 16].map(|second| call(&mut pool, second)), [vec![1, 2], vec![], vec![]]);
}

#[test]
fn the_hosts_woken_for_a_sweep_are_those_that_it_then_borrows() {
    let mut offers = offers("a b c");
    offers[2].speed = Speed::from_gflops(100.0);
    let kind = Kind::Elastic { wanted: 2, gap: Duration::from_secs(10), is_starved: false };
    let mut pool = asleep(Campus::new(Rules::DEFAULT, offers), &[1, 2]);
    pool.ask([Request { kind, ..job(1, 100) }]);
    assert_eq!(call(&mut pool, 0), [2]);
    pool.set(1, None);
    pool.set(2, None);
    assert_eq!(pool.fates([0]), [on(&[0, 2])]);
}

#[test]
fn hosts_are_woken_to_replace_a_clusters_lost_host_but_not_to_grow_it() {
    let mut pool = asleep(campus("a a a"), &[1, 2]);
    pool.ask([Request { kind: Kind::Standing, hosts: 1..=3, ..job(1, 9000) }]);
    assert_eq!(call(&mut pool, 0), []);
    pool.login(0, 0);
    assert_eq!([0, 1].map(|second| call(&mut pool, second)), [vec![1], vec![]]);
}

#[test]
fn a_host_is_spare_unless_a_booking_needs_it_soon() {
    let mut pool = campus("a a a a");
    pool.hold(&[0], 300);
    assert_eq!(numbers(pool.planner.unneeded_hosts()), [1, 2, 3]);
    assert_eq!(pool.ask([job(4, 100)]), [Promised(300)]);
    assert_eq!(pool.planner.unneeded_hosts(), []);
}
