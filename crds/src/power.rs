//! Waking desktops and putting them to sleep: the owner's terms, the operator's orders, and how waking has gone.

use gleaner_units::Duration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DurationField, field::not_zero};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Power {
    /// Whether a sleeping desktop is woken for work, by wake-on-LAN. One desktop
    /// of each subnet is then kept awake, to send the packets.
    pub wake: bool,
    /// An idle desktop that has had no work for so long is put to sleep. By default, none is.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = not_zero)]
    pub sleep_after: Option<DurationField>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Orders {
    /// When it was told to go to sleep. It does so once, and not with a login or an inhibitor.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sleep: Option<Time>,
    /// Since when it is being woken. That wake does not count as somebody's activity.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub called: Option<Time>,
    /// Whether it is the one that stays awake for its subnet, while nobody is at it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_awake: bool,
    /// The hardware addresses to which it sends wake-on-LAN packets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wake: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Assessment {
    /// How long it takes from a call until it can be lent, as measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waking_time: Option<DurationField>,
    /// Whether it is awake because it was called.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub woken: bool,
    /// How many calls in a row it has not answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 255))]
    pub failed_wakes: Option<u8>,
    /// After such a call, it is not called again before this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<Time>,
    /// Why it cannot be woken, though it sleeps and its policy allows that.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub obstacle: Option<String>,
}

impl Power {
    pub fn is_off(&self) -> bool {
        *self == Self::default()
    }
}

impl Orders {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Assessment {
    /// Until a wake has been measured.
    const FIRST_GUESS: Duration = Duration::from_mins(1);
    /// The longest waking time that is believed.
    pub const LONGEST: Duration = Duration::from_mins(10);

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn waking(&self) -> Duration {
        self.waking_time
            .map_or(Self::FIRST_GUESS, |it| it.0.clamp(Duration::from_secs(1), Self::LONGEST))
    }
}
