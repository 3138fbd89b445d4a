//! The Events that record each step of a job.

use gleaner_crds::{HarvestJob, JobPhase};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::{Api, Client, Resource, ResourceExt, api::PostParams, core::Status};
use tracing::{info, warn};

use super::{ending::End, lifecycle::Step};

/// Records the step from the job's present status, unless only the words have
/// changed. The job does not wait for it.
pub fn record(client: &Client, job: &HarvestJob, Step { status, end }: &Step) {
    let (reason, message) = (&status.summary.reason, &status.summary.message);
    let before = job.status.as_ref().map(|before| (before.phase, &before.summary.reason));
    if before == Some((status.phase, reason)) {
        return;
    }
    let namespace = job.namespace().unwrap_or_default();
    info!(namespace, job = job.name_any(), reason, "{message}");

    let is_setback = status.phase == JobPhase::Failed
        || end.as_ref().is_some_and(|end| !matches!(end, End::Succeeded { .. }));
    let now = Timestamp::now();
    // kube's Recorder would fold a second grant into the first, and lose its hosts.
    let event = Event {
        metadata: ObjectMeta {
            name: job.uid().map(|uid| format!("{uid}.{:x}", now.as_nanosecond())),
            ..ObjectMeta::default()
        },
        involved_object: job.object_ref(&()),
        type_: Some(if is_setback { "Warning" } else { "Normal" }.to_owned()),
        reason: Some(reason.clone()),
        message: Some(message.clone()),
        source: Some(EventSource { component: Some("gleaner".to_owned()), host: None }),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        count: Some(1),
        ..Event::default()
    };
    let events = Api::namespaced(client.clone(), &namespace);
    tokio::spawn(async move {
        match events.create(&PostParams::default(), &event).await {
            Err(kube::Error::Api(refusal)) if is_terminating(&refusal) => {}
            Err(cause) => warn!(namespace, %cause, "cannot record an event"),
            Ok(_) => {}
        }
    });
}

/// Whether the namespace is being deleted, so that nobody would read the event.
fn is_terminating(refusal: &Status) -> bool {
    let mut causes = refusal.details.iter().flat_map(|details| &details.causes);
    causes.any(|cause| cause.reason == "NamespaceTerminating")
}
