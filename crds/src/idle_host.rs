//! IdleHost: one desktop, with the operator's terms and its agent's report.

use jiff::Timestamp;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Amounts, ConditionType, Mode, Summary, Terms};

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
    printcolumn(name = "CPUs", type_ = "integer", json_path = ".status.card.cpus"),
    printcolumn(name = "Memory", type_ = "string", json_path = ".status.card.memory"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1")
)]
pub struct IdleHostSpec {
    /// The terms in force. With none, the desktop is Closed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<TermsInForce>,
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
pub struct IdleHostStatus {
    /// Jobs run only on a desktop that is Idle, under a policy that lends it.
    pub state: HostState,
    #[serde(flatten)]
    pub summary: Summary,
    /// What the desktop is made of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub card: Option<Card>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum HostState {
    Idle,
    InUse,
    Closed,
    Offline,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Card {
    /// The processor's architecture, such as amd64.
    pub architecture: String,
    /// How many logical CPUs it has.
    pub cpus: u32,
    /// How much memory it has.
    pub memory: String,
    /// What a job can have: the node's allocatable resources, less what pods
    /// other than jobs' request.
    pub lends: Amounts,
}

impl IdleHostSpec {
    pub fn mode(&self) -> Option<Mode> {
        self.terms.as_ref().map(|in_force| in_force.terms.mode)
    }
}

impl IdleHost {
    pub fn state(&self) -> HostState {
        self.status.as_ref().map(|status| status.state).unwrap_or_default()
    }

    /// This host's status once it reports `state`, with a reason and a message.
    pub fn reporting(&self, state: HostState, why: (&str, &str), now: Timestamp) -> IdleHostStatus {
        let holding: &[_] = match state {
            HostState::Idle | HostState::InUse | HostState::Closed => &[ConditionType::Ready],
            HostState::Offline | HostState::Unknown => &[],
        };
        let before = self.status.clone().unwrap_or_default();
        let summary = before.summary.followed_by(self.metadata.generation, holding, why, now);
        IdleHostStatus { state, summary, card: before.card }
    }
}
