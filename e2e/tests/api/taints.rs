//! The taint that keeps other pods off a desktop.

use gleaner_e2e::{Campus, await_node, kubectl, objects};
use serde_json::{Value, json};

#[test]
fn every_desktop_keeps_its_taint_until_it_is_retired() {
    let campus = Campus::with_stand_ins();
    let is_tainted = |node: &Value| !node["spec"]["taints"].is_null();
    campus.policy("watching", &json!({"mode": "Observe"}));
    kubectl("taint node desk-5 gleaner.dev/desktop-").ok();
    await_node("desk-5", "has its taint again", is_tainted);
    kubectl("label node desk-5 desk-6 gleaner.dev/desktop-").ok();
    await_node("desk-5", "has lost Gleaner's own taint", |node| !is_tainted(node));
    assert!(is_tainted(&objects("nodes").named("desk-6").get()));
}
