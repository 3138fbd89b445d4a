//! The taint that keeps other pods off a desktop.

use gleaner_e2e::{Campus, await_node, kubectl, objects};
use serde_json::{Value, json};

#[test]
fn a_lent_desktop_keeps_its_taint_and_an_observed_one_is_left_as_it_was() {
    let campus = Campus::with_stand_ins();
    let is_tainted = |node: &Value| !node["spec"]["taints"].is_null();
    kubectl("taint node desk-5 gleaner.dev/desktop-").ok();
    await_node("desk-5", "has its taint again", is_tainted);
    campus.policy("watching", &json!({"mode": "Observe"}));
    await_node("desk-5", "has lost Gleaner's own taint", |node| !is_tainted(node));
    assert!(is_tainted(&objects("nodes").named("desk-6").get()));
}
