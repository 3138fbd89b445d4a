//! The network's tree of domains and desktops, as `gleaner hosts --network` and the dashboard show it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    pub is_measuring: bool,
    /// Each domain is followed by its own desktops, and then by the domains in it.
    pub entries: Vec<Entry>,
    /// The paths of declared uplinks that match no domain.
    pub strays: Vec<String>,
}

/// A domain or a desktop. Unknown values are None.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    /// The path of the enclosing domain.
    pub within: String,
    pub depth: usize,
    /// The domain's topology level. It is None for a desktop.
    pub level: Option<String>,
    pub hosts: usize,
    /// For a domain, `latency` and `bandwidth` are measured between its children. For a desktop, they describe its port.
    pub latency: Option<String>,
    pub bandwidth: Option<String>,
    pub uplink_latency: Option<String>,
    pub uplink: Option<String>,
    /// Whether `uplink` is only a lower bound.
    pub is_at_least: bool,
    /// What an administrator should look into.
    pub notes: Vec<String>,
}

impl Entry {
    /// Formats the uplink's bandwidth, such as `≥940M`.
    pub fn uplink_in_words(&self) -> String {
        let sign = if self.is_at_least { "≥" } else { "" };
        self.uplink.as_ref().map(|uplink| format!("{sign}{uplink}")).unwrap_or_default()
    }
}
