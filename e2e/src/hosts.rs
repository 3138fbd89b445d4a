//! A desktop as the API server has it: its IdleHost and its Node.

use serde_json::{Value, json};

use crate::{Run, kubectl, objects};

/// Waits for a desktop to report this reason, and returns its status.
#[track_caller]
pub fn await_host(desk: &str, reason: &str) -> Value {
    let (host, what) = (objects("idlehosts").named(desk), format!("{desk} reports {reason}"));
    host.until_any(&what, |host| host["status"]["reason"] == reason)["status"].take()
}

/// Waits until `holds` is true of a desktop's Node.
#[track_caller]
pub fn await_node(desk: &str, what: &str, holds: impl Fn(&Value) -> bool) {
    objects("nodes").named(desk).until_any(&format!("{desk} {what}"), holds);
}

#[track_caller]
pub fn await_cordon(desk: &str) {
    await_node(desk, "is cordoned", is_unschedulable);
}

#[track_caller]
pub fn await_no_cordon(desk: &str) {
    await_node(desk, "is not cordoned", |node| !is_unschedulable(node));
}

pub fn is_cordoned(desk: &str) -> bool {
    is_unschedulable(&objects("nodes").named(desk).get())
}

/// The command that gives a node `count` of `example.com/gpu`, or with `None` removes that resource.
pub fn advertise_gpus(desk: &str, count: Option<u32>) -> Run {
    let gpus = json!({"example.com/gpu": count.map(|count| count.to_string())});
    kubectl(&format!("patch node {desk} --subresource=status --type=merge -p"))
        .arg(&json!({"status": {"capacity": gpus, "allocatable": gpus}}))
}

fn is_unschedulable(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}
