//! The planner's bookings with hosts identified by name, so that they survive a rebuild of the planner and a restart.
//!
//! A status says only when a promise starts.
//! Placing all promises again from their starts would be a packing problem, and could fail even though the old plan was valid.

use std::collections::BTreeMap;

use gleaner_crds::{PercentField, Written};
use gleaner_planner::{Booked, HostId, Plan, Span, Ticket};
use gleaner_units::Instant;
use serde::{Deserialize, Serialize};

/// The plan of each pool, by the pool's key.
pub type SavedPlans = BTreeMap<String, SavedPlan>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedPlan {
    classes: Vec<Vec<String>>,
    bookings: Vec<Entry>,
}

/// Times are in seconds since 1970.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Entry {
    arrived: i64,
    sequence: u64,
    from: i64,
    until: i64,
    /// Pairs of a class and a number of hosts.
    shares: Vec<(usize, usize)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    excess_risk: Option<PercentField>,
}

impl SavedPlan {
    pub fn of<'a>(Plan { classes, bookings }: Plan, name: impl Fn(HostId) -> &'a str) -> Self {
        let entry = |Booked { ticket, span, shares, excess_risk }| Entry {
            arrived: ticket.arrived.as_unix(),
            sequence: ticket.sequence,
            from: span.from.as_unix(),
            until: span.until.as_unix(),
            excess_risk: excess_risk.map(Written),
            shares,
        };
        let names =
            |hosts: Vec<HostId>| hosts.into_iter().map(|host| name(host).to_owned()).collect();
        Self {
            classes: classes.into_iter().map(names).collect(),
            bookings: bookings.into_iter().map(entry).collect(),
        }
    }

    /// Converts back to the planner's form, leaving out the hosts that no longer exist.
    pub fn plan(self, id: impl Fn(&str) -> Option<HostId>) -> Plan {
        let booked = |Entry { arrived, sequence, from, until, shares, excess_risk }| Booked {
            excess_risk: excess_risk.map(|risk| risk.0),
            ticket: Ticket { arrived: Instant::from_unix(arrived), sequence },
            span: Span { from: Instant::from_unix(from), until: Instant::from_unix(until) },
            shares,
        };
        let ids = |names: &Vec<String>| names.iter().filter_map(|name| id(name)).collect();
        Plan {
            classes: self.classes.iter().map(ids).collect(),
            bookings: self.bookings.into_iter().map(booked).collect(),
        }
    }
}
