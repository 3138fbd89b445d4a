//! Gleaner's own cordon on this node.
//!
//! The agent sets the cordon by server-side apply. The API server records every field manager that has set it, and keeps the
//! cordon until all of them have released it.

use gleaner_crds::names::{CORDON_MANAGER, CORDON_MARK};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

/// Places or lifts Gleaner's cordon, if `node` shows that this is needed.
pub async fn set(nodes: &Api<Node>, node: &Node, wanted: bool) -> kube::Result<()> {
    let marked = node.annotations().contains_key(CORDON_MARK);
    let cordoned = node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true);
    let mut applied = json!({"apiVersion": "v1", "kind": "Node"});
    match (wanted, marked, cordoned) {
        (true, true, true) | (false, false, _) => return Ok(()),
        (false, true, _) => {}
        (true, ..) => {
            applied["metadata"] =
                json!({"annotations": {CORDON_MARK: "the desktop may not be lent"}});
            applied["spec"] = json!({"unschedulable": true});
        }
    }
    let as_agent = PatchParams::apply(CORDON_MANAGER).force();
    nodes.patch(&node.name_any(), &as_agent, &Patch::Apply(applied)).await.map(drop)
}
