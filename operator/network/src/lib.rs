//! The campus's network, with no I/O, clock or Kubernetes: who is to measure whom, and what follows from the readings.
//!
//! The [`Model`] is a tree. Its leaves are the desktops, each with its port, and its branches the domains, each with its uplink.
//! A path is as good as its worst link.
//!
//! No desktop is believed about another. A link counts only when both of its ends have measured it, and then by the worse figure.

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

/// A domain at each level, widest first, where it is known.
pub type Place = Vec<Option<String>>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Desktop {
    pub name: String,
    pub labels: Place,
    pub address: Option<IpAddr>,
    /// As it says itself, like all that follows.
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

/// The subnet that a desktop names, if that is one and holds its address.
pub fn subnet(text: &str, address: IpAddr) -> Option<IpNet> {
    text.parse::<IpNet>().ok().filter(|it| it.contains(&address)).map(|it| it.trunc())
}

impl Desktop {
    fn subnet(&self) -> Option<IpNet> {
        subnet(self.subnet.as_ref()?, self.address?)
    }

    /// `desk-2` comes before `desk-10`.
    fn order(&self) -> (&str, usize, &str) {
        (self.name.trim_end_matches(|it: char| it.is_ascii_digit()), self.name.len(), &self.name)
    }
}

/// The upper one, of an even number.
fn median<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable();
    (!values.is_empty()).then(|| values.swap_remove(values.len() / 2))
}
