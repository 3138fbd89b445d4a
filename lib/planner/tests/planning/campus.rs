//! Builders that make each case a line or two.

use gleaner_planner::{
    Absence, Grant, HostId, Level, Offer, Outlook, Planner, Refusal, Request, Rules, Span, State,
    Term, Ticket,
};
use gleaner_units::{Duration, Instant, Resources};

pub const ROOM: Option<Level> = Some(Level(0));
pub const SWITCH: Option<Level> = Some(Level(1));

pub fn at(seconds: i64) -> Instant {
    Instant::from_unix(seconds)
}

pub fn span(from: i64, until: i64) -> Span {
    Span { from: at(from), until: at(until) }
}

pub fn ticket(sequence: u64) -> Ticket {
    Ticket { arrived: at(0), sequence }
}

pub fn resources(amounts: &[(&str, &str)]) -> Resources {
    amounts.iter().map(|(name, amount)| ((*name).to_owned(), amount.parse().unwrap())).collect()
}

/// Hosts that are always open, at places such as `a/1`, where `-` is a missing label.
pub fn offers(places: &str) -> Vec<Offer> {
    let offer = |place: &str| Offer {
        place: place.split('/').map(|name| (name != "-").then(|| name.to_owned())).collect(),
        capacity: resources(&[("cpu", "4")]),
        windows: [span(0, i64::MAX)].into(),
        ..Offer::default()
    };
    places.split_whitespace().map(offer).collect()
}

/// So many hosts for so many seconds.
pub fn job(hosts: usize, seconds: u64) -> Request {
    Request::new(hosts, Duration::from_secs(seconds))
}

pub fn only(hosts: &[usize], request: Request) -> Request {
    Request { selection: Some(hosts.iter().copied().map(HostId).collect()), ..request }
}

#[derive(Debug, PartialEq)]
pub enum Fate {
    On(Vec<usize>),
    Promised(i64),
    Estimated(i64),
    Refused(Refusal),
    Declined(Option<i64>),
}

pub fn on(hosts: &[usize]) -> Fate {
    Fate::On(hosts.into())
}

/// A planner at time 0, whose requests are numbered from 0 as they come.
pub struct Campus {
    pub planner: Planner,
    requests: u64,
}

pub fn campus(places: &str) -> Campus {
    Campus::new(Rules::DEFAULT, offers(places))
}

impl Campus {
    pub fn new(rules: Rules, offers: Vec<Offer>) -> Self {
        Self { planner: Planner::new(rules, offers, at(0)), requests: 0 }
    }

    pub fn hold(&mut self, hosts: &[usize], until: i64) {
        let grant = Grant::new(hosts.iter().copied().map(HostId), Term::Until(at(until)));
        self.planner.restore_grant(ticket(self.requests), job(hosts.len(), 1), &grant);
        self.requests += 1;
    }

    pub fn ask<const N: usize>(&mut self, requests: [Request; N]) -> [Fate; N] {
        let numbers = requests.map(|request| {
            self.planner.submit(ticket(self.requests), request);
            self.requests += 1;
            self.requests - 1
        });
        self.fates(numbers)
    }

    pub fn finish(&mut self, number: u64, second: i64) {
        self.planner.advance(at(second));
        self.planner.remove(ticket(number));
    }

    pub fn set(&mut self, host: usize, absence: Option<Absence>) {
        self.planner.set_absence(HostId(host), absence);
    }

    pub fn login(&mut self, host: usize, second: i64) {
        self.planner.advance(at(second));
        self.set(host, Some(Absence::InUse { since: at(second) }));
    }

    /// After a plan.
    pub fn fates<const N: usize>(&mut self, numbers: [u64; N]) -> [Fate; N] {
        self.planner.plan();
        let outlook = self.planner.outlook();
        numbers.map(ticket).map(|ticket| {
            match (self.planner.state(ticket).unwrap(), outlook.get(&ticket)) {
                (State::Granted(grant), _) => Fate::On(grant.hosts().map(|host| host.0).collect()),
                (State::Declined { earliest }, _) => Fate::Declined(earliest.map(Instant::as_unix)),
                (_, Some(Outlook::Planned(wait))) if wait.is_promised => {
                    Fate::Promised(wait.start.as_unix())
                }
                (_, Some(Outlook::Planned(wait))) => Fate::Estimated(wait.start.as_unix()),
                (_, Some(Outlook::Refused(refusal))) => Fate::Refused(refusal.clone()),
                (state, None) => panic!("{state:?} has no outlook"),
            }
        })
    }
}
