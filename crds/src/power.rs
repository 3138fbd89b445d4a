//! Waking desktops and putting them to sleep: the owner's terms, the operator's orders, and the results of waking.

use gleaner_units::Duration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{DurationField, field::not_zero};

#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Power {
    /// Whether a sleeping desktop is woken for work, by wake-on-LAN. One desktop
    /// of each subnet is then kept awake, to send the packets.
    pub wake: bool,
    /// Puts an idle desktop to sleep after this long without work. By default, desktops are not put to sleep.
    #[schemars(transform = not_zero)]
    pub sleep_after: Option<DurationField>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Orders {
    /// When the desktop was told to sleep. It obeys each order once, and not while there is a login or a sleep inhibitor.
    pub sleep: Option<Time>,
    /// When the operator began to wake the desktop. This wake does not count as user activity.
    pub called: Option<Time>,
    /// True if this desktop stays awake, while nobody uses it, to wake the others on its subnet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keep_awake: bool,
    /// The MAC addresses to which the desktop sends wake-on-LAN packets.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub wake: Vec<String>,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WakeStatus {
    /// The measured time from a wake request until the desktop can be lent.
    pub waking_time: Option<DurationField>,
    /// True if the desktop is awake because Gleaner woke it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub woken: bool,
    /// How many consecutive wake requests have failed.
    #[schemars(range(max = 255))]
    pub failed_wakes: Option<u8>,
    /// After a failed wake request, the earliest time of the next request.
    pub retry_at: Option<Time>,
    /// Why the desktop cannot be woken, although it is asleep and its policy allows waking.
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

impl WakeStatus {
    /// The waking time that is assumed until one has been measured.
    const DEFAULT_WAKING_TIME: Duration = Duration::from_mins(1);
    /// Measured waking times are capped at this value.
    pub const LONGEST: Duration = Duration::from_mins(10);

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn waking(&self) -> Duration {
        self.waking_time.map_or(Self::DEFAULT_WAKING_TIME, |it| {
            it.0.clamp(Duration::from_secs(1), Self::LONGEST)
        })
    }
}
