//! Decides when the operator reports a desktop's state in place of its agent.
//!
//! The operator and the agent apply the same rule, so they never overwrite each other's status for long.

use k8s_openapi::api::core::v1::{Node, Pod, Taint};
use kube::ResourceExt;

use crate::{HostState, names::AGENT_LABEL};

/// The reason why a desktop's agent cannot report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    NodeNotReady,
    AgentNotRunning,
}

impl Absence {
    /// Returns why the agent of `node` is absent, or `None` if the agent is running. `pods` are the pods on that node.
    pub fn of<'a>(node: &Node, pods: impl IntoIterator<Item = &'a Pod>) -> Option<Self> {
        Self::given(is_ready(node), pods.into_iter().any(is_running_agent))
    }

    /// Like [`Self::of`], from the results of [`is_ready`] for the node and [`is_running_agent`] for its pods.
    pub fn given(is_ready: bool, has_agent: bool) -> Option<Self> {
        if !is_ready {
            return Some(Self::NodeNotReady);
        }
        (!has_agent).then_some(Self::AgentNotRunning)
    }

    /// The state to report, with its reason and message.
    pub fn report(self) -> (HostState, (&'static str, &'static str)) {
        match self {
            Self::NodeNotReady => (
                HostState::Offline,
                ("NodeNotReady", "The desktop is switched off or cannot be reached."),
            ),
            Self::AgentNotRunning => (
                HostState::Unknown,
                ("AgentNotRunning", "Gleaner's agent is not running on the desktop."),
            ),
        }
    }
}

/// Whether Kubernetes added the taint only because the node is unreachable or not ready.
pub fn is_unreachable_taint(taint: &Taint) -> bool {
    ["node.kubernetes.io/unreachable", "node.kubernetes.io/not-ready"].contains(&&*taint.key)
}

pub fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|it| it.type_ == "Ready" && it.status == "True")
}

/// Whether the pod is an agent with a running container. Readiness is ignored, because it lapses whenever the kubelet restarts.
pub fn is_running_agent(pod: &Pod) -> bool {
    let (key, value) = AGENT_LABEL;
    let containers =
        pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    pod.labels().get(key).is_some_and(|label| label == value)
        && containers.into_iter().any(|it| it.state.as_ref().is_some_and(|it| it.running.is_some()))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_agent_is_present_when_its_node_is_ready_and_its_container_runs() {
        let node = |ready| -> Node {
            from_value(json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}}))
                .unwrap()
        };
        let pod = |name, state: &str| -> Pod {
            from_value(json!({
                "metadata": {"labels": {AGENT_LABEL.0: name}},
                "status": {"containerStatuses": [{"state": {state: {}}}]},
            }))
            .unwrap()
        };
        let (agent, crashed, other) = (
            pod("gleaner-agent", "running"),
            pod("gleaner-agent", "waiting"),
            pod("other", "running"),
        );
        assert_eq!(Absence::of(&node("True"), [&other, &agent]), None);
        assert_eq!(Absence::of(&node("True"), [&other, &crashed]), Some(Absence::AgentNotRunning));
        assert_eq!(Absence::of(&node("Unknown"), [&agent]), Some(Absence::NodeNotReady));
    }
}
