//! An owner's terms, as a HostPolicy states them and a desktop's agent obeys them.

use gleaner_units::{Duration, Percent};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{DurationField, PercentField, Power, Written, field::not_zero};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    /// Lend runs jobs on idle desktops. Observe reports their state, and runs no jobs. ClosingsOnly sets no terms, and only adds
    /// its closings to those of other policies.
    pub mode: Mode,
    /// How long a desktop must be unused before a job starts on it.
    #[serde(default = "minutes::<5>")]
    pub idle_after: DurationField,
    /// Whether a desktop can be idle while somebody is logged in: Never, WhenLocked, or WhenQuiet (no keyboard or mouse input).
    #[serde(default)]
    pub while_logged_in: WhileLoggedIn,
    /// How remote logins, such as over SSH, are treated.
    #[serde(default)]
    pub remote_logins: RemoteLogins,
    /// A job starts only when the desktop's own load has been below this for `idleAfter`.
    #[serde(default, skip_serializing_if = "Load::is_empty")]
    pub start_below: Load,
    /// A job is paused while the desktop's own load is above this. The job is vacated instead if the memory threshold is
    /// exceeded, or if `onActivity` is Vacate.
    #[serde(default, skip_serializing_if = "Load::is_empty")]
    pub stop_above: Load,
    /// What keyboard or mouse input does to a job. Pause freezes the job until the desktop is quiet again, and vacates it at a
    /// login. Vacate kills the job at once. Nice lets the job continue at idle priority, even after a login.
    #[serde(default)]
    pub on_activity: OnActivity,
    /// How long a job may stay frozen before it is vacated.
    #[serde(default = "minutes::<2>")]
    pub pause_for: DurationField,
    /// How much of the desktop jobs may use.
    #[serde(default)]
    pub lend: Lend,
    /// Whether desktops are woken for work, and put to sleep when there is none. By default, neither.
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
    /// InUse treats a remote login as somebody using the desktop, regardless of `whileLoggedIn`.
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

/// Thresholds for the desktop's own load, which excludes Kubernetes and pods. An omitted field is ignored.
#[skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Load {
    /// The share of all CPUs that the desktop's own programs use.
    pub cpu: Option<PercentField>,
    /// The share of memory that the desktop's own programs use, excluding caches.
    pub memory: Option<PercentField>,
    /// The share of time in which some of the desktop's own programs are waiting for disk I/O.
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
    /// The share of the desktop's CPUs.
    #[schemars(transform = not_zero)]
    pub cpu: PercentField,
    /// The share of the desktop's memory.
    #[schemars(transform = not_zero)]
    pub memory: PercentField,
    /// The share of the desktop's free disk space, for jobs' files.
    #[schemars(transform = not_zero)]
    pub disk: PercentField,
    /// Whether jobs may use the desktop's GPUs.
    pub gpus: bool,
}

impl Default for Lend {
    fn default() -> Self {
        let share = |percent| Written(Percent::from_whole(percent));
        Self { cpu: share(100), memory: share(60), disk: share(50), gpus: true }
    }
}
