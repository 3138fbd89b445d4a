//! An owner's terms, as a HostPolicy states them and a desktop's agent obeys them.

use gleaner_units::{Duration, Percent};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DurationField, PercentField, Power, Written, field::not_zero};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// Lend runs jobs on idle desktops. Observe reports their state, and runs no jobs. ClosingsOnly sets no terms, and only adds its closings to others'.
    pub mode: Mode,
    /// How long a desktop must have been left alone before a job starts on it.
    #[serde(default = "minutes::<5>")]
    pub idle_after: DurationField,
    /// Whether a desktop at which somebody is logged in can be idle: Never,
    /// WhenLocked, or WhenQuiet, which is when keyboard and mouse lie still.
    #[serde(default)]
    pub while_logged_in: WhileLoggedIn,
    /// What a login over the network means.
    #[serde(default)]
    pub remote_logins: RemoteLogins,
    /// A job starts only when the desktop's own load has been below this for `idleAfter`.
    #[serde(default, skip_serializing_if = "Load::is_empty")]
    pub start_below: Load,
    /// A job is paused while the desktop's own load is above this. It is vacated
    /// if that is for memory, or if `onActivity` is Vacate.
    #[serde(default, skip_serializing_if = "Load::is_empty")]
    pub stop_above: Load,
    /// What a touch of keyboard or mouse does to a job. Pause freezes it until
    /// the desk is quiet again, and vacates it at a login. Vacate kills it at
    /// once. Nice lets it run on at idle priority, through a login too.
    #[serde(default)]
    pub on_activity: OnActivity,
    /// How long a job may stay frozen before it is vacated.
    #[serde(default = "minutes::<2>")]
    pub pause_for: DurationField,
    /// How much of the desktop jobs may have.
    #[serde(default)]
    pub lend: Lend,
    /// Whether it is woken for work, and put to sleep without. By default, neither.
    #[serde(default, skip_serializing_if = "Power::is_off")]
    pub power: Power,
}

pub(crate) fn minutes<const N: u64>() -> DurationField {
    Written(Duration::from_mins(N))
}

impl Terms {
    /// The terms of a policy that states only its mode.
    pub fn new(mode: Mode) -> Self {
        Self {
            mode,
            idle_after: minutes::<5>(),
            while_logged_in: WhileLoggedIn::default(),
            remote_logins: RemoteLogins::default(),
            start_below: Load::default(),
            stop_above: Load::default(),
            on_activity: OnActivity::default(),
            pause_for: minutes::<2>(),
            lend: Lend::default(),
            power: Power::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Mode {
    Lend,
    Observe,
    ClosingsOnly,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WhileLoggedIn {
    #[default]
    Never,
    WhenLocked,
    WhenQuiet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnActivity {
    #[default]
    Pause,
    Vacate,
    Nice,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RemoteLogins {
    /// InUse counts it like a login at the desk, whatever `whileLoggedIn` says.
    pub effect: RemoteEffect,
    /// Accounts whose remote logins never count, such as a configuration tool's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 256)))]
    pub exempt: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RemoteEffect {
    #[default]
    InUse,
    Ignore,
}

/// Load that is not Kubernetes' or a pod's. What is not named plays no part.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Load {
    /// The share of all its CPUs that the desktop's own programs use.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<PercentField>,
    /// The share of its memory that they use, caches aside.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<PercentField>,
    /// The share of the time in which some of them wait for a disk.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub io: Option<PercentField>,
}

impl Load {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Lend {
    /// The share of its CPUs.
    #[schemars(transform = not_zero)]
    pub cpu: PercentField,
    /// The share of its memory.
    #[schemars(transform = not_zero)]
    pub memory: PercentField,
    /// The share of its free disk, for a job's files.
    #[schemars(transform = not_zero)]
    pub disk: PercentField,
    /// Whether jobs may use its GPUs.
    pub gpus: bool,
}

impl Default for Lend {
    fn default() -> Self {
        let share = |percent| Written(Percent::from_whole(percent));
        Self { cpu: share(100), memory: share(60), disk: share(50), gpus: true }
    }
}
