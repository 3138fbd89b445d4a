//! What holds of every plan, checked host by host with none of the planner's code.

use std::collections::BTreeSet;

use gleaner_planner::{Decision, HostId, Level, Request, SelectionId, Situation, plan};
use gleaner_units::Duration;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use crate::campus::{campus, hold, resources};

fn request() -> impl Strategy<Value = Request> {
    let within = proptest::option::of((0..2_usize).prop_map(Level));
    (1..6_usize, "[1-4]", 1..200_u64, 0..2_usize, within).prop_map(
        |(hosts, cpu, seconds, selection, within)| Request {
            hosts,
            resources: resources(&[("cpu", &cpu)]),
            duration: Duration::from_secs(seconds),
            selection: SelectionId(selection),
            within,
        },
    )
}

fn situation() -> impl Strategy<Value = Situation> {
    let host = ("[ab]/[12-]", "[24]", any::<bool>(), proptest::option::weighted(0.3, -5..100_i64));
    (vec(host, 0..14), vec(request(), 1..8)).prop_map(|(hosts, requests)| {
        let places: Vec<_> = hosts.iter().map(|host| host.0.as_str()).collect();
        let mut situation = Situation { requests, ..campus(&places.join(" ")) };
        situation.selections.push((0..hosts.len()).filter(|&i| hosts[i].2).map(HostId).collect());
        for (index, (_, cpu, _, held)) in hosts.iter().enumerate() {
            situation.offers[index].windows[0].capacity = resources(&[("cpu", cpu)]);
            if let Some(until) = held {
                hold(&mut situation, &[index], *until);
            }
        }
        situation
    })
}

fn suitable(situation: &Situation, request: &Request) -> Vec<HostId> {
    let suits = |host: &HostId| {
        situation.selections[request.selection.0].contains(*host)
            && situation.offers[host.0].windows[0].capacity["cpu"] >= request.resources["cpu"]
    };
    (0..situation.offers.len()).map(HostId).filter(suits).collect()
}

/// None if `hosts` has no `count` members, else the tightest level at which
/// that many share a domain, if any.
#[expect(clippy::option_option)]
fn tightest(situation: &Situation, hosts: &[HostId], count: usize) -> Option<Option<Level>> {
    let place = |host: &HostId, level: usize| &situation.offers[host.0].place[..=level];
    let gathers = |&level: &usize| {
        hosts.iter().filter(|host| place(host, level)[level].is_some()).any(|host| {
            hosts.iter().filter(|other| place(other, level) == place(host, level)).count() >= count
        })
    };
    (hosts.len() >= count).then(|| (0..2).rev().find(gathers).map(Level))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 2000,
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn grants_are_whole_suitable_and_never_share_a_host(situation in situation()) {
        let mut taken: BTreeSet<_> = situation.holdings.iter().map(|held| held.host).collect();
        for (request, decision) in situation.requests.iter().zip(plan(&situation)) {
            let Decision::Grant { hosts, .. } = decision else { continue };
            prop_assert_eq!(hosts.len(), request.hosts);
            prop_assert!(tightest(&situation, &hosts, hosts.len()) >= Some(request.within));
            for host in hosts {
                prop_assert!(suitable(&situation, request).contains(&host));
                prop_assert!(taken.insert(host));
            }
        }
    }

    #[test]
    fn only_what_cannot_fit_an_empty_pool_is_refused(situation in situation()) {
        for (request, decision) in situation.requests.iter().zip(plan(&situation)) {
            let best = tightest(&situation, &suitable(&situation, request), request.hosts);
            prop_assert_eq!(matches!(decision, Decision::Refuse(_)), best < Some(request.within));
        }
    }

    #[test]
    fn the_first_request_starts_now_if_it_can_and_as_tightly_as_it_can(situation in situation()) {
        let request = &situation.requests[0];
        let mut free = suitable(&situation, request);
        free.retain(|host| situation.holdings.iter().all(|held| held.host != *host));
        let best = tightest(&situation, &free, request.hosts);
        match &plan(&situation)[0] {
            Decision::Grant { hosts, .. } => {
                prop_assert_eq!(tightest(&situation, hosts, hosts.len()), best);
            }
            _ => prop_assert!(best < Some(request.within)),
        }
    }

    #[test]
    fn a_later_arrival_changes_no_earlier_decision(situation in situation()) {
        let mut before = situation.clone();
        before.requests.pop();
        prop_assert!(plan(&situation).starts_with(&plan(&before)));
    }
}
