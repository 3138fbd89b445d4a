//! IdleHost: one desktop, with the operator's terms and its agent's report.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Amounts, Assessment, ConditionType, Mode, NetworkStatus, Orders, Power, Probing, Summary,
    Terms,
    names::{BUSY, DID_NOT_WAKE, RECENTLY_USED},
};

/// Written by the operator. To change it, change a HostPolicy.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gleaner.dev",
    version = "v1",
    kind = "IdleHost",
    doc = "A desktop, named after its node: the terms in force there, and whether it is idle.",
    status = "IdleHostStatus",
    category = "gleaner",
    shortname = "ih",
    printcolumn(name = "State", type_ = "string", json_path = ".status.state"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Mode", type_ = "string", json_path = ".spec.terms.mode"),
    printcolumn(name = "Policy", type_ = "string", json_path = ".spec.terms.policy"),
    printcolumn(name = "Open-Until", type_ = "string", json_path = ".status.openUntil"),
    printcolumn(name = "CPUs", type_ = "integer", json_path = ".status.card.cpus"),
    printcolumn(name = "Memory", type_ = "string", json_path = ".status.card.memory"),
    printcolumn(name = "Gflops", type_ = "number", json_path = ".status.card.gflops"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Keeper",
        type_ = "boolean",
        json_path = ".spec.orders.keepAwake",
        priority = "1"
    ),
    printcolumn(
        name = "Called",
        type_ = "date",
        json_path = ".spec.orders.called",
        priority = "1"
    ),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1")
)]
#[serde(rename_all = "camelCase")]
pub struct IdleHostSpec {
    /// The terms in force. With none, the desktop is Closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<TermsInForce>,
    /// When it may be lent in the coming weeks, in order. Outside these, and
    /// past the last, it is Closed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub open: Arc<Vec<Opening>>,
    /// The generation in which its terms or its hours last changed. It is lent once its status has observed that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms_generation: Option<i64>,
    /// Whom it measures the network with, while it is lent and idle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probing: Option<Probing>,
    /// What it is to do about its own sleep and its neighbours', under a policy's `power`.
    #[serde(default, skip_serializing_if = "Orders::is_empty")]
    pub orders: Orders,
}

#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Opening {
    /// When it begins. With none, it has begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Time>,
    /// When the desktop is handed back. With none, nothing closes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TermsInForce {
    /// The HostPolicy that sets them.
    pub policy: String,
    #[serde(flatten)]
    pub terms: Terms,
}

/// Written by the desktop's agent, or by the operator when the agent is gone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IdleHostStatus {
    /// Jobs start only on a desktop that is Idle, under a policy that lends it.
    pub state: HostState,
    #[serde(flatten)]
    pub summary: Summary,
    /// Since when it has been in that state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
    /// What the desktop is made of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub card: Option<Card>,
    /// While it is open, when it will be handed back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open_until: Option<Time>,
    /// How long the last give-back took: from the agent's noticing somebody, until the jobs stood still or were gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub give_back_seconds: Option<f64>,
    /// What the agent has done with each job pod, by its UID, unless that simply runs on an idle desktop.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub pods: BTreeMap<String, Handling>,
    /// Where it is on the network, and what it has measured there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub network: Option<NetworkStatus>,
    /// Whether it was told to sleep, and a session or a program keeps it awake.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub declines_sleep: bool,
    /// How waking it has gone. The operator writes this.
    #[serde(default, skip_serializing_if = "Assessment::is_empty")]
    pub assessment: Assessment,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Handling {
    RunsOn,
    Paused,
    // Vacated for the person at the desk.
    GivenBack,
    // Vacated for any other cause.
    Withdrawn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HostState {
    Idle,
    InUse,
    Closed,
    Asleep,
    Offline,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Card {
    /// The processor's architecture, such as amd64.
    pub architecture: String,
    /// How many logical CPUs it has.
    pub cpus: u32,
    /// The processor's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_model: Option<String>,
    /// What the processor can do, as Linux names it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cpu_features: Arc<Vec<String>>,
    /// The Gflop/s of one core at multiplying matrices, times its cores.
    /// It is measured once after each boot, when the desktop is first lent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gflops: Option<f64>,
    /// How much memory it has.
    pub memory: String,
    /// The free space where jobs keep their files, to within a tenth.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub free_disk: Option<String>,
    /// The speed of its network link, in bits a second, if the link has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub link_speed: Option<String>,
    /// What a job can have: the node's allocatable resources, less what pods
    /// other than jobs' request, and at most what its policy lends.
    pub lends: Amounts,
}

impl IdleHostSpec {
    pub fn mode(&self) -> Option<Mode> {
        self.terms().map(|terms| terms.mode)
    }

    pub fn terms(&self) -> Option<&Terms> {
        self.terms.as_ref().map(|in_force| &in_force.terms)
    }

    /// A desktop that is not lent is left alone.
    pub fn power(&self) -> Power {
        self.terms().filter(|it| it.mode == Mode::Lend).map(|it| it.power).unwrap_or_default()
    }

    /// The opening that holds `time`.
    pub fn opening_at(&self, time: Timestamp) -> Option<&Opening> {
        self.open.iter().find(|Opening { from, until }| {
            from.as_ref().is_none_or(|from| from.0 <= time)
                && until.as_ref().is_none_or(|until| time < until.0)
        })
    }

    /// The first opening or closing after `time`.
    pub fn next_change(&self, time: Timestamp) -> Option<Timestamp> {
        let edges = self.open.iter().flat_map(|opening| [&opening.from, &opening.until]);
        edges.flatten().map(|edge| edge.0).find(|&edge| edge > time)
    }
}

impl IdleHost {
    pub fn state(&self) -> HostState {
        self.status.as_ref().map(|status| status.state).unwrap_or_default()
    }

    pub fn network(&self) -> Option<&NetworkStatus> {
        self.status.as_ref()?.network.as_ref()
    }

    /// Of its state.
    pub fn reason(&self) -> &str {
        self.status.as_ref().map_or("", |status| &status.summary.reason)
    }

    /// Whether it is InUse though nobody has been seen, as after a boot or a wake.
    pub fn is_settling(&self) -> bool {
        [BUSY, RECENTLY_USED].contains(&self.reason())
    }

    /// Whether it sleeps, or may: one that has not answered a call is Offline.
    pub fn is_dormant(&self) -> bool {
        self.state() == HostState::Asleep || self.reason() == DID_NOT_WAKE
    }

    /// This host's status once it reports `state`, with a reason and a message.
    pub fn reporting(&self, state: HostState, why: (&str, &str), now: Timestamp) -> IdleHostStatus {
        let holding: &[_] = match state {
            HostState::Idle | HostState::InUse | HostState::Closed => &[ConditionType::Ready],
            HostState::Asleep | HostState::Offline | HostState::Unknown => &[],
        };
        let before = self.status.clone().unwrap_or_default();
        let summary = before.summary.followed_by(self.metadata.generation, holding, why, now);
        // In whole seconds, as it will be read back.
        let since = before.since.clone().filter(|_| before.state == state);
        let since = since.or_else(|| Timestamp::from_second(now.as_second()).ok().map(Time));
        IdleHostStatus { state, summary, since, open_until: None, ..before }
    }
}
