//! What the operator and the agent both need to know of a pod.

use k8s_openapi::api::core::v1::Pod;

use crate::names::SCHEDULER;

pub fn is_job(pod: &Pod) -> bool {
    pod.spec.as_ref().and_then(|spec| spec.scheduler_name.as_deref()) == Some(SCHEDULER)
}

/// Whether the pod's containers have ended, and the kubelet has freed its resources.
pub fn has_finished(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().and_then(|status| status.phase.as_deref());
    matches!(phase, Some("Succeeded" | "Failed"))
}
