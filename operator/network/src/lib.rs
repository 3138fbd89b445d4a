//! The campus's network: which desktops measure each other, and what follows from their readings. Only [`controller`] uses I/O, a
//! clock or Kubernetes.
//!
//! The [`Model`] is a tree. Its leaves are the desktops, each with its port, and its branches are the domains, each with its
//! uplink. A path is as good as its worst link.
//!
//! No desktop's report about another is trusted alone. A link counts only when both ends have measured it, and the worse reading
//! is used.

pub mod controller;
mod evidence;
mod grouping;
mod model;
mod outline;
mod peers;
mod tree;

use std::net::IpAddr;

use gleaner_units::{Bandwidth, Latency};
use ipnet::IpNet;
pub use model::{Attachment, Layout, Model};
pub use peers::{MOST_PEERS, peers};

/// A desktop's domain at each topology level, widest first. An unknown domain is None.
pub type Place = Vec<Option<String>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Desktop {
    pub name: String,
    pub labels: Place,
    pub address: Option<IpAddr>,
    /// This field and the fields below are reported by the desktop itself.
    pub subnet: Option<String>,
    pub link_speed: Option<Bandwidth>,
    pub readings: Vec<Reading>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reading {
    pub peer: String,
    pub latency: Latency,
    pub bandwidth: Option<Bandwidth>,
}

/// Parses the subnet that a desktop reports. Returns None if it is invalid or does not contain the desktop's address.
pub fn subnet(text: &str, address: IpAddr) -> Option<IpNet> {
    text.parse::<IpNet>().ok().filter(|it| it.contains(&address)).map(|it| it.trunc())
}

impl Desktop {
    fn subnet(&self) -> Option<IpNet> {
        subnet(self.subnet.as_ref()?, self.address?)
    }

    /// Returns a sort key by which `desk-2` comes before `desk-10`.
    fn order(&self) -> (&str, usize, &str) {
        (self.name.trim_end_matches(|it: char| it.is_ascii_digit()), self.name.len(), &self.name)
    }
}

/// Returns the median. With an even number of values, returns the upper of the middle two.
fn median<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable();
    (!values.is_empty()).then(|| values.swap_remove(values.len() / 2))
}
