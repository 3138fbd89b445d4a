//! Which hosts a request gets, or why none will do.

use std::collections::BTreeSet;

use gleaner_planner::{Absence, Level, Offer, Refusal, Request, Rules, Speed};
use proptest::{collection::vec, prelude::*};

use crate::campus::{
    Campus,
    Fate::{self, Promised, Refused},
    ROOM, SWITCH, campus, job, offers, on, only, resources, span,
};

fn hosts(hosts: usize) -> Request {
    job(hosts, 100)
}

fn changed(places: &str, change: impl FnOnce(&mut [Offer])) -> Campus {
    let mut offers = offers(places);
    change(&mut offers);
    Campus::new(Rules::DEFAULT, offers)
}

#[test]
fn a_request_gets_the_tightest_domain_that_fits_with_neighbours_together() {
    let granted = |count| campus("a/1 a/2 a/2 b/1 b/2 b/3 b/4").ask([hosts(count)]);
    assert_eq!(granted(2), [on(&[1, 2])]);
    assert_eq!(granted(3), [on(&[1, 2, 0])]);
    assert_eq!(granted(4), [on(&[3, 4, 5, 6])]);
    assert_eq!(granted(5), [on(&[3, 4, 5, 6, 0])]);
}

#[test]
fn a_small_request_leaves_large_domains_whole() {
    assert_eq!(
        campus("a/1 a/1 a/1 a/2 a/2").ask([hosts(2), hosts(3)]),
        [on(&[3, 4]), on(&[0, 1, 2])]
    );
    assert_eq!(campus("a/1 a/1 a/2 a/2 b/1 b/1").ask([hosts(2)]), [on(&[4, 5])]);
}

#[test]
fn within_waits_for_one_domain_though_scattered_hosts_are_free() {
    let mut pool = campus("a/1 a/1 a/2 a/2");
    pool.hold(&[0], 70);
    pool.hold(&[2], 30);
    let requests = [Request { within: SWITCH, ..hosts(2) }, Request { within: ROOM, ..job(2, 30) }];
    assert_eq!(pool.ask(requests), [Promised(30), on(&[1, 3])]);
}

#[test]
fn neither_a_missing_label_nor_a_name_reused_elsewhere_makes_a_domain() {
    let refusal = Refusal::NoDomain { level: Level(1), largest: 1 };
    assert_eq!(
        campus("a/- a/- a/1 b/1").ask([Request { within: SWITCH, ..hosts(2) }]),
        [Refused(refusal)]
    );
    assert_eq!(campus("-/- -/-").ask([hosts(2)]), [on(&[0, 1])]);
}

#[test]
fn a_request_that_can_never_fit_blocks_nobody_and_is_planned_when_a_host_comes_back() {
    let mut pool = campus("a/1 a/1 a/1");
    pool.set(2, Some(Absence::Gone));
    assert_eq!(
        pool.ask([hosts(3), hosts(2)]),
        [Refused(Refusal::TooFewLent { lent: 2 }), on(&[0, 1])]
    );
    pool.set(2, None);
    assert_eq!(pool.fates([0]), [Promised(100)]);
    assert_eq!(campus("").ask([hosts(1)]), [Refused(Refusal::TooFewLent { lent: 0 })]);
}

#[test]
fn a_selector_narrows_the_pool() {
    let refusal = Refusal::TooFewSelected { selected: 1 };
    let requests = [only(&[2], hosts(2)), only(&[2], hosts(1))];
    assert_eq!(campus("a/1 a/1 a/1").ask(requests), [Refused(refusal), on(&[2])]);
}

#[test]
fn resources_pick_hosts_and_a_refusal_names_the_scarce_one() {
    let mut pool =
        changed("a/1 a/1", |offers| offers[1].capacity = resources(&[("cpu", "2"), ("gpu", "1")]));
    let asking = |amounts| Request { resources: resources(amounts), ..hosts(1) };
    assert_eq!(pool.ask([asking(&[("gpu", "1")])]), [on(&[1])]);

    let (asked, most) = ("8".parse().unwrap(), "4".parse().unwrap());
    let refusal = Refusal::LacksResource { resource: "cpu".into(), asked, having: 0, most };
    assert_eq!(
        pool.ask([asking(&[("cpu", "8")]), asking(&[("cpu", "4"), ("gpu", "1")])]),
        [Refused(refusal), Refused(Refusal::LacksResources { having: 0 })]
    );
}

#[test]
fn no_job_starts_where_a_closing_would_cut_it_off() {
    let mut pool = changed("a/1", |offers| offers[0].windows = [span(0, 40), span(50, 150)].into());
    assert_eq!(
        pool.ask([job(1, 101), job(1, 100), job(1, 40)]),
        [Refused(Refusal::NoWindow), Promised(50), on(&[0])]
    );
}

#[test]
fn architectures_are_never_mixed() {
    let mut pool = changed("a/1 a/1 b/1", |offers| offers[1].architecture = "arm64".into());
    let refusal = Refusal::MixedArchitectures { largest: 2 };
    assert_eq!(pool.ask([hosts(3), hosts(2), hosts(1)]), [Refused(refusal), on(&[0, 2]), on(&[1])]);
}

#[test]
fn hosts_of_like_speed_are_preferred_but_not_to_a_tighter_fit() {
    let granted = |places, speeds: &[f64], count| {
        let measure = |offers: &mut [Offer]| {
            for (offer, &gflops) in offers.iter_mut().zip(speeds) {
                offer.speed = Speed::from_gflops(gflops);
            }
        };
        changed(places, measure).ask([hosts(count)])
    };
    assert_eq!(granted("a/1 a/1 a/1", &[100.0, 40.0, 115.0], 2), [on(&[0, 2])]);
    assert_eq!(granted("a/1 a/1 a/2 a/2", &[100.0, 40.0, 40.0, 42.0], 2), [on(&[2, 3])]);
    assert_eq!(granted("a/1 a/1 a/2", &[100.0, 40.0, 100.0], 2), [on(&[0, 1])]);
    assert_eq!(granted("a/1 a/1 a/1", &[100.0, 40.0, 115.0], 3), [on(&[0, 1, 2])]);
}

/// How some hosts lie in the tree of domains.
struct Fit<'a> {
    /// The tightest domain that holds them all, such as `a/1/`.
    domain: &'a str,
    /// That domain's level and its number of hosts. Lower is tighter.
    width: (usize, usize),
    /// How many of its parts they span.
    parts: usize,
}

fn fit<'a>(places: &'a [String], hosts: &[usize]) -> Fit<'a> {
    // Of a place such as `a/1/x`, the domain at a depth from 0 to 3.
    let domain = |host: usize, depth: usize| &places[host][..(2 * depth).min(5)];
    let spanned =
        |depth| hosts.iter().map(|&host| domain(host, depth)).collect::<BTreeSet<_>>().len();
    let depth = (0..=3).rev().find(|&depth| spanned(depth) == 1).unwrap();
    let size =
        (0..places.len()).filter(|&host| domain(host, depth) == domain(hosts[0], depth)).count();
    Fit { domain: domain(hosts[0], depth), width: (3 - depth, size), parts: spanned(depth + 1) }
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    #[test]
    fn no_set_of_hosts_is_tighter_than_the_one_granted(places in vec("[ab]/[123]/[xy]", 1..11), count in 1..11_usize) {
        let count = count.min(places.len());
        let [Fate::On(granted)] = campus(&places.join(" ")).ask([hosts(count)]) else { panic!("it fits") };
        let sets = (0..1_u32 << places.len()).filter(|set| set.count_ones() as usize == count);
        let sets = sets.map(|set| (0..places.len()).filter(|host| set >> host & 1 == 1).collect::<Vec<_>>());
        let (chosen, all) = (fit(&places, &granted), sets.map(|set| fit(&places, &set)));
        prop_assert_eq!(Some(chosen.width), all.clone().map(|it| it.width).min());
        // The number of parts does not decide between two domains that are equally wide.
        let in_its_domain = all.filter(|it| it.domain == chosen.domain);
        prop_assert_eq!(Some(chosen.parts), in_its_domain.map(|it| it.parts).min());

        for length in [1, 3, 5] {
            let mut order: Vec<_> = granted.iter().map(|&host| &places[host][..length]).collect();
            order.dedup();
            prop_assert_eq!(order.len(), order.iter().collect::<BTreeSet<_>>().len(), "neighbours are apart");
        }
    }
}
