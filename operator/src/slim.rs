//! What the caches keep of the objects of which there is one for each desktop.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, PoisonError},
};

use gleaner_crds::{IdleHost, absence::is_running_agent, pods::has_finished};
use k8s_openapi::{
    api::core::v1::{Node, NodeCondition, NodeStatus, Pod},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::Resource;
use serde::Deserialize;

use crate::job::PodState;

/// It loses what the operator never reads, and so may not be written back whole.
pub fn node(node: &mut Node) {
    let is_gleaners = |key: &String, _: &mut String| key.starts_with("gleaner.dev/");
    node.metadata.annotations.iter_mut().for_each(|all| all.retain(is_gleaners));
    let NodeStatus { addresses, conditions, images, .. } = node.status.take().unwrap_or_default();
    let readiness = conditions.into_iter().flatten().filter(|it| it.type_ == "Ready");
    let brief =
        |NodeCondition { type_, status, .. }| NodeCondition { type_, status, ..Default::default() };
    let conditions = Some(readiness.map(brief).collect());
    node.status = Some(NodeStatus { addresses, conditions, images, ..Default::default() });
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Pod)]
#[serde(from = "Pod")]
pub struct JobPod {
    pub metadata: ObjectMeta,
    pub node: String,
    pub state: PodState,
    pub has_finished: bool,
    /// That of the job's container, once it has one.
    pub image_id: String,
}

impl From<Pod> for JobPod {
    fn from(mut pod: Pod) -> Self {
        let containers = pod.status.as_ref().and_then(|status| status.container_statuses.as_ref());
        Self {
            state: PodState::of(&pod),
            has_finished: has_finished(&pod),
            image_id: containers
                .and_then(|it| Some(it.first()?.image_id.clone()))
                .unwrap_or_default(),
            node: node_of(&pod),
            metadata: ObjectMeta {
                owner_references: pod.metadata.owner_references.take(),
                ..identity(pod.metadata)
            },
        }
    }
}

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Pod)]
#[serde(from = "Pod")]
pub struct AgentPod {
    pub metadata: ObjectMeta,
    pub node: String,
    pub is_running: bool,
}

impl From<Pod> for AgentPod {
    fn from(pod: Pod) -> Self {
        Self {
            is_running: is_running_agent(&pod),
            node: node_of(&pod),
            metadata: identity(pod.metadata),
        }
    }
}

fn node_of(pod: &Pod) -> String {
    pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default()
}

fn identity(
    ObjectMeta { name, namespace, uid, resource_version, deletion_timestamp, .. }: ObjectMeta,
) -> ObjectMeta {
    ObjectMeta { name, namespace, uid, resource_version, deletion_timestamp, ..Default::default() }
}

/// It loses nothing. Desktops of one make share their processor's features, which are most of a card.
pub fn host(host: &mut IdleHost) {
    static MAKES: Mutex<BTreeSet<Arc<Vec<String>>>> = Mutex::new(BTreeSet::new());
    let Some(card) = host.status.as_mut().and_then(|status| status.card.as_mut()) else { return };
    let mut makes = MAKES.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = makes.get(&card.cpu_features) {
        card.cpu_features = known.clone();
    } else {
        makes.retain(|make| Arc::strong_count(make) > 1);
        makes.insert(card.cpu_features.clone());
    }
}

#[cfg(test)]
mod tests {
    use gleaner_crds::{absence::Absence, names::AGENT_LABEL};
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn what_is_left_of_a_node_and_its_agent_still_shows_that_both_are_there() {
        let conditions = json!([{"type": "DiskPressure", "status": "False"}, {"type": "Ready", "status": "True"}]);
        let mut desk = from_value(json!({"status": {"conditions": conditions}})).unwrap();
        let agent: AgentPod = from_value(json!({
            "metadata": {"labels": {AGENT_LABEL.0: AGENT_LABEL.1, "other": ""}},
            "status": {"containerStatuses": [{"state": {"running": {}}}]},
        }))
        .unwrap();
        node(&mut desk);
        assert_eq!(Absence::given(&desk, agent.is_running), None);
    }

    #[test]
    fn desktops_of_one_make_share_their_features() {
        let features = |feature| {
            let card = json!({"architecture": "", "cpus": 1, "memory": "", "lends": {}, "cpuFeatures": [feature]});
            let mut desk: IdleHost = from_value(
                json!({"metadata": {}, "spec": {}, "status": {"state": "Idle", "card": card}}),
            )
            .unwrap();
            host(&mut desk);
            desk.status.unwrap().card.unwrap().cpu_features
        };
        let [first, other, second] = ["avx", "sve", "avx"].map(features);
        assert!(Arc::ptr_eq(&first, &second));
        assert_eq!(*other, ["sve"]);
    }
}
