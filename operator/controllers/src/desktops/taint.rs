//! The taint that keeps ordinary pods off every desktop, since nothing would evict them. It remains after an uninstallation.
//!
//! The operator maintains the taint, because a desktop is trusted to change only its own cordon.

use gleaner_crds::names::DESKTOP;
use gleaner_informers::trimmed::DesktopNode;
use k8s_openapi::api::core::v1::Taint;
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

/// The annotation of a node that the operator has tainted. Only such a taint is removed when the node stops being a desktop.
const MARK: &str = "gleaner.dev/taint";

pub fn is_due(node: &DesktopNode, wanted: bool) -> bool {
    if wanted { !node.taints.iter().any(is_ours) } else { node.annotations().contains_key(MARK) }
}

pub async fn set(client: &Client, node: &DesktopNode, wanted: bool) -> kube::Result<()> {
    let Some(patch) = patch(node, wanted) else { return Ok(()) };

    let nodes = Api::<DesktopNode>::all(client.clone());
    nodes.patch(&node.name_any(), &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)
}

fn is_ours(taint: &Taint) -> bool {
    taint.key == DESKTOP && taint.effect == "NoSchedule"
}

fn patch(node: &DesktopNode, wanted: bool) -> Option<Value> {
    is_due(node, wanted).then(|| {
        let (key, value, effect) = (DESKTOP.into(), Some("true".into()), "NoSchedule".into());
        let ours = wanted.then_some(Taint { key, value, effect, time_added: None });
        let others = node.taints.iter().filter(|taint| !is_ours(taint)).cloned();
        let taints: Vec<_> = others.chain(ours).collect();
        let annotations = json!({MARK: wanted.then_some("placed by Gleaner")});
        // A merge patch replaces the whole list of taints, so the resource version guards against concurrent changes.
        let metadata =
            json!({"annotations": annotations, "resourceVersion": node.resource_version()});
        json!({"metadata": metadata, "spec": {"taints": taints}})
    })
}

#[cfg(test)]
mod tests {
    use serde_json::from_value;

    use super::*;

    #[test]
    fn the_taint_is_added_where_it_is_missing_and_lifted_only_where_it_was_added() {
        let ours = json!({"key": DESKTOP, "value": "true", "effect": "NoSchedule"});
        let other = json!({"key": "repair", "effect": "NoExecute"});
        let node = |annotations: Value, taints: Value| -> DesktopNode {
            from_value(
                json!({"metadata": {"annotations": annotations}, "spec": {"taints": taints}}),
            )
            .unwrap()
        };
        let placed: DesktopNode =
            from_value(patch(&node(json!({}), json!([other])), true).unwrap()).unwrap();
        assert_eq!(json!(placed.taints), json!([other, ours]));
        assert_eq!(patch(&placed, true), None);
        assert_eq!(patch(&placed, false).unwrap()["spec"]["taints"], json!([other]));
        assert_eq!(patch(&node(json!({}), json!([ours])), false), None);
    }
}
