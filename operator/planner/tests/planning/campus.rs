//! Builders that make each case a line or two.

use gleaner_planner::{
    Decision, Holding, HostId, Level, Offer, Request, SelectionId, Situation, Span, Speed, Window,
};
use gleaner_units::{Duration, Instant, Resources};

pub const ROOM: Option<Level> = Some(Level(0));
pub const SWITCH: Option<Level> = Some(Level(1));

pub fn at(seconds: i64) -> Instant {
    Instant::from_unix(seconds)
}

pub fn resources(amounts: &[(&str, &str)]) -> Resources {
    amounts.iter().map(|(name, amount)| ((*name).to_owned(), amount.parse().unwrap())).collect()
}

/// A host that is always open, at a place such as `a/1`, where `-` is a missing label.
pub fn offer(place: &str) -> Offer {
    let span = Span { from: at(0), until: Instant::NEVER };
    Offer {
        place: place.split('/').map(|name| (name != "-").then(|| name.to_owned())).collect(),
        architecture: "amd64".to_owned(),
        speed: Speed::default(),
        windows: vec![Window { span, capacity: resources(&[("cpu", "4")]) }],
    }
}

/// A campus at time 0 with one host for each word of `places`.
pub fn campus(places: &str) -> Situation {
    let offers: Vec<_> = places.split_whitespace().map(offer).collect();
    let everyone = (0..offers.len()).map(HostId).collect();
    Situation { now: at(0), offers, selections: vec![everyone], holdings: vec![], requests: vec![] }
}

pub fn hosts(hosts: usize) -> Request {
    Request {
        hosts,
        resources: Resources::new(),
        duration: Duration::from_secs(100),
        selection: SelectionId(0),
        within: None,
    }
}

pub fn hold(situation: &mut Situation, hosts: &[usize], until: i64) {
    let holdings = hosts.iter().map(|&host| Holding { host: HostId(host), until: at(until) });
    situation.holdings.extend(holdings);
}

pub fn decide<const N: usize>(situation: &Situation, requests: [Request; N]) -> [Decision; N] {
    let situation = Situation { requests: requests.into(), ..situation.clone() };
    gleaner_planner::plan(&situation).try_into().unwrap()
}

pub fn grant(hosts: &[usize]) -> Decision {
    Decision::Grant { hosts: hosts.iter().copied().map(HostId).collect(), until: at(100) }
}

pub fn wait(start: i64) -> Decision {
    Decision::Wait { start: at(start) }
}
