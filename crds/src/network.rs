//! An IdleHost's part in measuring the network.

use gleaner_units::{Bandwidth, Latency};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::Written;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Probing {
    /// The only desktops that this desktop probes or answers.
    #[schemars(length(max = 16))]
    pub peers: Vec<Peer>,
    /// The most bytes that the desktop sends and receives for probes in a day.
    pub daily_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Peer {
    /// The peer's node name.
    pub name: String,
    /// The peer's node address.
    pub address: String,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkStatus {
    /// The subnet of the desktop's link, such as 10.1.2.0/24.
    #[schemars(length(max = 64))]
    pub subnet: Option<String>,
    /// The MAC address of the desktop's network card, used for wake-on-LAN.
    #[schemars(length(max = 64))]
    pub hardware_address: Option<String>,
    /// The desktop's measurements. A value is updated only when it has clearly changed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16))]
    pub readings: Vec<Reading>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reading {
    /// The other desktop.
    #[schemars(length(max = 253))]
    pub peer: String,
    /// The shortest round-trip time.
    pub latency: Written<Latency>,
    /// The bandwidth from the peer, in bits per second.
    pub bandwidth: Option<Written<Bandwidth>>,
}
