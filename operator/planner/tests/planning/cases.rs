//! One rule of planning in each test.

use gleaner_planner::{
    Decision::Refuse, HostId, Level, Refusal, Request, SelectionId, Span, Speed,
};
use gleaner_units::Duration;

use crate::campus::{ROOM, SWITCH, at, campus, decide, grant, hold, hosts, resources, wait};

#[test]
fn a_request_gets_the_tightest_domain_that_fits() {
    let pool = campus("a/1 a/2 a/2 b/1 b/2 b/3 b/4");
    assert_eq!(decide(&pool, [hosts(2)]), [grant(&[1, 2])]);
    assert_eq!(decide(&pool, [hosts(3)]), [grant(&[1, 2, 0])]);
    assert_eq!(decide(&pool, [hosts(4)]), [grant(&[3, 4, 5, 6])]);
    assert_eq!(decide(&pool, [hosts(5)]), [grant(&[3, 4, 5, 6, 0])]);
}

#[test]
fn a_small_request_leaves_large_domains_whole() {
    let pool = campus("a/1 a/1 a/1 a/2 a/2");
    assert_eq!(decide(&pool, [hosts(2), hosts(3)]), [grant(&[3, 4]), grant(&[0, 1, 2])]);
}

#[test]
fn within_waits_for_one_domain_though_scattered_hosts_are_free() {
    let mut pool = campus("a/1 a/1 a/2 a/2");
    hold(&mut pool, &[0], 70);
    hold(&mut pool, &[2], 30);
    assert_eq!(decide(&pool, [Request { within: SWITCH, ..hosts(2) }]), [wait(30)]);
    assert_eq!(decide(&pool, [Request { within: ROOM, ..hosts(2) }]), [grant(&[1, 3])]);
}

#[test]
fn neither_a_missing_label_nor_a_name_reused_elsewhere_makes_a_domain() {
    let request = Request { within: SWITCH, ..hosts(2) };
    let refusal = Refusal::NoDomain { level: Level(1), largest: 1 };
    assert_eq!(decide(&campus("a/- a/- a/1 b/1"), [request]), [Refuse(refusal)]);
    assert_eq!(decide(&campus("-/- -/-"), [hosts(2)]), [grant(&[0, 1])]);
}

#[test]
fn a_later_request_does_not_overtake_one_that_waits_for_the_same_hosts() {
    let mut pool = campus("a/1 a/1 a/1");
    hold(&mut pool, &[0], 500);
    assert_eq!(decide(&pool, [hosts(3), hosts(1)]), [wait(500), wait(600)]);
}

#[test]
fn a_later_request_takes_hosts_that_nobody_before_it_can_use() {
    let mut pool = campus("a/1 a/1 b/1");
    hold(&mut pool, &[0], 500);
    let first = Request { within: ROOM, ..hosts(2) };
    assert_eq!(decide(&pool, [first, hosts(1)]), [wait(500), grant(&[2])]);
}

#[test]
fn a_request_that_can_never_fit_blocks_nobody() {
    let decisions = decide(&campus("a/1 a/1"), [hosts(3), hosts(2)]);
    assert_eq!(decisions, [Refuse(Refusal::TooFewLent { lent: 2 }), grant(&[0, 1])]);
    assert_eq!(decide(&campus(""), [hosts(1)]), [Refuse(Refusal::TooFewLent { lent: 0 })]);
}

#[test]
fn a_host_whose_work_overstays_is_not_free() {
    let mut pool = campus("a/1");
    hold(&mut pool, &[0, 0], -10);
    assert_eq!(decide(&pool, [hosts(1)]), [wait(1)]);
}

#[test]
fn a_selector_narrows_the_pool() {
    let mut pool = campus("a/1 a/1 a/1");
    pool.selections.push([HostId(2)].into_iter().collect());
    let picky = |count| Request { selection: SelectionId(1), ..hosts(count) };
    let refusal = Refusal::TooFewSelected { selected: 1 };
    assert_eq!(decide(&pool, [picky(2), picky(1)]), [Refuse(refusal), grant(&[2])]);
}

#[test]
fn resources_pick_hosts_and_a_refusal_names_the_scarce_one() {
    let mut pool = campus("a/1 a/1");
    pool.offers[1].windows[0].capacity = resources(&[("cpu", "2"), ("gpu", "1")]);
    let asking = |amounts| Request { resources: resources(amounts), ..hosts(1) };
    assert_eq!(decide(&pool, [asking(&[("gpu", "1")])]), [grant(&[1])]);

    let (asked, most) = ("8".parse().unwrap(), "4".parse().unwrap());
    let refusal = Refusal::LacksResource { resource: "cpu".into(), asked, having: 0, most };
    assert_eq!(decide(&pool, [asking(&[("cpu", "8")])]), [Refuse(refusal)]);
    let both = asking(&[("cpu", "4"), ("gpu", "1")]);
    assert_eq!(decide(&pool, [both]), [Refuse(Refusal::LacksResources { having: 0 })]);
}

#[test]
fn work_fits_inside_a_window() {
    let mut pool = campus("a/1");
    pool.offers[0].windows[0].span = Span { from: at(50), until: at(150) };
    let longer = Request { duration: Duration::from_secs(101), ..hosts(1) };
    assert_eq!(decide(&pool, [longer, hosts(1)]), [Refuse(Refusal::NoWindow), wait(50)]);
}

#[test]
fn architectures_are_never_mixed() {
    let mut pool = campus("a/1 a/1 b/1");
    pool.offers[1].architecture = "arm64".into();
    let refusal = Refusal::MixedArchitectures { largest: 2 };
    let decisions = decide(&pool, [hosts(3), hosts(2), hosts(1)]);
    assert_eq!(decisions, [Refuse(refusal), grant(&[0, 2]), grant(&[1])]);
    let refusal = Refusal::NoDomain { level: Level(1), largest: 1 };
    assert_eq!(decide(&pool, [Request { within: SWITCH, ..hosts(2) }]), [Refuse(refusal)]);
}

#[test]
fn hosts_of_like_speed_are_preferred_but_not_to_a_tighter_fit() {
    let granted = |places, speeds: &[f64], count| {
        let mut pool = campus(places);
        for (offer, &gflops) in pool.offers.iter_mut().zip(speeds) {
            offer.speed = Speed::from_gflops(gflops);
        }
        decide(&pool, [hosts(count)])
    };
    assert_eq!(granted("a/1 a/1 a/1", &[100.0, 40.0, 115.0], 2), [grant(&[0, 2])]);
    assert_eq!(granted("a/1 a/1 a/2 a/2", &[100.0, 40.0, 40.0, 42.0], 2), [grant(&[2, 3])]);
    assert_eq!(granted("a/1 a/1 a/2", &[100.0, 40.0, 100.0], 2), [grant(&[0, 1])]);
    assert_eq!(granted("a/1 a/1 a/1", &[100.0, 40.0, 115.0], 3), [grant(&[0, 1, 2])]);
}
