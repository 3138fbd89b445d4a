//! The network's tree of domains and desktops, as `gleaner hosts --network` and the dashboard show it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    pub is_measuring: bool,
    /// Each domain is followed by its own desktops, and then by the domains in it.
    pub entries: Vec<Entry>,
    /// The paths of the uplinks that are declared for no domain.
    pub strays: Vec<String>,
}

/// A domain or a desktop. What is not known is None.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    /// The path of the domain that it is in.
    pub within: String,
    pub depth: usize,
    /// None, of a desktop.
    pub level: Option<String>,
    pub hosts: usize,
    /// Between a domain's parts, or of a desktop's port.
    pub latency: Option<String>,
    pub bandwidth: Option<String>,
    pub uplink_latency: Option<String>,
    pub uplink: Option<String>,
    /// Whether the uplink is only known to be no narrower.
    pub is_at_least: bool,
    /// What an administrator should look into.
    pub notes: Vec<String>,
}

impl Entry {
    /// Such as `≥940M`.
    pub fn uplink_in_words(&self) -> String {
        let sign = if self.is_at_least { "≥" } else { "" };
        self.uplink.as_ref().map(|uplink| format!("{sign}{uplink}")).unwrap_or_default()
    }
}
