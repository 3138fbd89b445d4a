//! An IdleHost's part in measuring the network.

use gleaner_units::{Bandwidth, Latency};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Written;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Probing {
    /// The only desktops that it probes, and the only ones that it answers.
    #[schemars(length(max = 16))]
    pub peers: Vec<Peer>,
    /// The most bytes that it sends and receives for that in a day.
    pub daily_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Peer {
    /// Its node's name.
    pub name: String,
    /// Its node's address.
    pub address: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkStatus {
    /// That of its link, such as 10.1.2.0/24.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub subnet: Option<String>,
    /// That of its network card, by which it is woken.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub hardware_address: Option<String>,
    /// What it has measured. A figure stays until it has clearly changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub readings: Vec<Reading>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reading {
    /// The other desktop.
    #[schemars(length(max = 253))]
    pub peer: String,
    /// The shortest round trip.
    pub latency: Written<Latency>,
    /// The bits a second that came from it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bandwidth: Option<Written<Bandwidth>>,
}
