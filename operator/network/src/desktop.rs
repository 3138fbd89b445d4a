//! The model's terms: what each desktop reports, the configured topology, and a desktop's position in it.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use gleaner_units::{Bandwidth, Latency, Link};
use ipnet::IpNet;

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

impl Desktop {
    pub(crate) fn subnet(&self) -> Option<IpNet> {
        subnet(self.subnet.as_ref()?, self.address?)
    }

    /// Returns a sort key by which `desk-2` comes before `desk-10`.
    pub(crate) fn order(&self) -> (&str, usize, &str) {
        (self.name.trim_end_matches(|it: char| it.is_ascii_digit()), self.name.len(), &self.name)
    }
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

/// Returns the median. With an even number of values, returns the upper of the middle two.
pub(crate) fn median<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<T> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable();
    (!values.is_empty()).then(|| values.swap_remove(values.len() / 2))
}

/// The topology that the administrator has configured.
#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// The levels' names, from the widest.
    pub levels: Vec<String>,
    /// The index of the room level in `levels`.
    pub room: usize,
    /// The declared uplinks, keyed by a domain's path, such as `north/library/a`.
    pub uplinks: BTreeMap<String, Bandwidth>,
    pub is_measuring: bool,
}

/// A desktop's position in the tree, and its links.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Attachment {
    /// The desktop's labels, with inferred values for missing labels.
    pub place: Place,
    /// The measured latency and bandwidth of the desktop's port.
    pub port: Link,
    /// The measured bandwidth, or else the speed that the network card reports.
    pub speed: Option<Bandwidth>,
    /// Whether the port is much slower than its neighbours' ports, or the readings contradict the room label.
    pub is_slow: bool,
    /// The uplink of the desktop's domain at each level. It is None if there is no domain, or the domain has no uplink.
    pub uplinks: Arc<[Option<Link>]>,
}
