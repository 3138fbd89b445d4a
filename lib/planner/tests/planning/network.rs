//! Placing by links, and keeping bisections.

use std::collections::BTreeMap;

use gleaner_planner::{Grade, HostFit, NetworkAttachment, Offer, Refusal, Request, Rules};
use gleaner_units::{Bandwidth, Latency, Link};
use proptest::{collection::vec, prelude::*};

use crate::campus::{
    Campus,
    Fate::{On, Promised, Refused},
    job, offers, on, only, ticket,
};

fn link(megabits: u64) -> Link {
    Link {
        latency: Some(Latency::from_micros(200)),
        bandwidth: Some(Bandwidth::from_megabits(megabits)),
    }
}

/// A letter for each host's room, and each room's uplink. The ports have 1000 Mbit/s.
fn wired(rooms: &str, uplinks: &[Link]) -> Vec<Offer> {
    let mut offers = offers(&rooms.chars().map(String::from).collect::<Vec<_>>().join(" "));
    for (offer, room) in offers.iter_mut().zip(rooms.bytes()) {
        offer.network = NetworkAttachment {
            port: Grade::of(link(1000)),
            is_slow: false,
            uplinks: [Some(uplinks[usize::from(room - b'a')])].into(),
        };
    }
    offers
}

fn campus(rooms: &str, megabits: &[u64]) -> Campus {
    Campus::new(
        Rules::DEFAULT,
        wired(rooms, &megabits.iter().copied().map(link).collect::<Vec<_>>()),
    )
}

fn bisected(hosts: usize, megabits: u64) -> Request {
    Request { bisection: Some(Bandwidth::from_megabits(megabits)), ..job(hosts, 100) }
}

#[test]
fn the_faster_network_wins_among_equal_fits() {
    let mut offers = wired("aabbb", &[link(1000); 2]);
    offers[..2].iter_mut().for_each(|it| it.network.port = Grade::of(link(100)));
    assert_eq!(Campus::new(Rules::DEFAULT, offers).ask([job(2, 100)]), [on(&[2, 3])]);
    assert_eq!(campus("aabbcc", &[100, 1000, 1000]).ask([job(4, 100)]), [on(&[2, 3, 4, 5])]);
}

#[test]
fn a_slow_port_is_left_out_unless_the_way_round_it_is_slower_still() {
    let ask = |uplink, hosts| {
        let mut offers = wired("aaab", &[link(uplink); 2]);
        (offers[0].network.port, offers[0].network.is_slow) = (Grade::of(link(100)), true);
        Campus::new(Rules::DEFAULT, offers).ask([job(hosts, 100)])
    };
    assert_eq!(
        [ask(1000, 2), ask(1000, 3), ask(10, 3)],
        [[on(&[1, 2])], [on(&[1, 2, 3])], [on(&[0, 1, 2])]]
    );
}

#[test]
fn a_poor_or_unknown_uplink_cuts_its_room_off_from_those_around_it() {
    let far = Link { latency: Some(Latency::from_micros(5000)), ..link(1000) };
    for middle in [link(100), far, Link::default()] {
        let mut campus =
            Campus::new(Rules::DEFAULT, wired("aabbbcc", &[link(1000), middle, link(1000)]));
        let wants = |hosts| Request { link: link(900), ..job(hosts, 100) };
        assert_eq!(
            campus.ask([wants(5), wants(4), wants(3)]),
            [Refused(Refusal::NoLinks { largest: 4 }), on(&[0, 1, 5, 6]), on(&[2, 3, 4])]
        );
    }
}

#[test]
fn a_bisection_waits_for_the_uplinks_that_others_hold_and_keeps_its_promise() {
    let mut campus = campus("aaabbb", &[1000; 2]);
    let across = |host| only(&[host, host + 3], bisected(2, 600));
    assert_eq!(
        campus.ask([across(0), across(1), across(2)]),
        [on(&[0, 3]), Promised(100), Promised(200)]
    );
    assert_eq!(campus.planner.explain(ticket(1)).unwrap()[1], HostFit::Congested);
    campus.finish(0, 40);
    assert_eq!(campus.fates([1, 2]), [on(&[1, 4]), Promised(140)]);
}

#[test]
fn a_bisection_is_spread_over_as_many_rooms_as_it_takes() {
    // Two and two would put both shares on one uplink.
    assert_eq!(campus("aabbcc", &[1000, 500, 500]).ask([bisected(4, 1000)]), [on(&[0, 1, 2, 4])]);
    assert_eq!(campus("aaabbb", &[500, 500]).ask([bisected(4, 1000)]), [on(&[0, 1, 2, 3])]);
    assert_eq!(
        campus("aabb", &[500, 500]).ask([bisected(4, 1000)]),
        [Refused(Refusal::NoBisection)]
    );
}

proptest! {
    #![proptest_config(crate::seeded(300))]

    /// Against every way of picking the hosts.
    #[test]
    fn no_uplink_is_ever_overbooked_and_a_lone_request_that_can_be_met_is(
        sizes in vec(1_usize..4, 2..4),
        uplinks in vec(1_u64..8, 4),
        wishes in vec((2_usize..7, 1_u64..8), 1..5),
    ) {
        let rooms: String = sizes.iter().zip('a'..).flat_map(|(&size, room)| vec![room; size]).collect();
        let loads = |hosts: &[usize], whole: u64| {
            let mut below = BTreeMap::<_, usize>::new();
            for &host in hosts {
                *below.entry(usize::from(rooms.as_bytes()[host] - b'a')).or_default() += 1;
            }
            let load = |count: usize| 6 * whole * count.min(hosts.len() - count) as u64 / (hosts.len() as u64 / 2);
            below.into_iter().map(|(room, count)| (room, load(count))).collect::<Vec<_>>()
        };
        let mut campus = campus(&rooms, &uplinks.iter().map(|it| it * 6).collect::<Vec<_>>());
        let mut left: Vec<_> = uplinks.iter().map(|it| it * 6).collect();
        for (number, &(count, whole)) in wishes.iter().enumerate() {
            let [fate] = campus.ask([bisected(count, whole * 6)]);
            if number == 0 {
                let subsets = (0..1_u32 << rooms.len()).map(|set| (0..rooms.len()).filter(|host| set >> host & 1 == 1).collect::<Vec<_>>());
                let is_possible = subsets.filter(|it| it.len() == count).any(|it| loads(&it, whole).iter().all(|&(room, load)| load <= left[room]));
                prop_assert_eq!(matches!(fate, On(_)), is_possible);
            }
            if let On(hosts) = fate {
                for (room, load) in loads(&hosts, whole) {
                    prop_assert!(load <= left[room]);
                    left[room] -= load;
                }
            }
        }
    }
}
