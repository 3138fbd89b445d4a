//! Records Kubernetes Events in the background.

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::{Api, Client, api::PostParams, core::Status};
use tokio::sync::Semaphore;
use tracing::{info, warn};

/// Limits concurrent writes. A classroom of logins causes thousands of Events, which must not crowd out more important writes.
static PERMITS: Semaphore = Semaphore::const_new(2);

pub fn record(
    client: &Client,
    about: ObjectReference,
    is_warning: bool,
    (reason, message): (&str, &str),
) {
    let namespace = about.namespace.clone().unwrap_or_default();
    info!(namespace, name = about.name, reason, "{message}");
    let events = Api::namespaced(client.clone(), &namespace);
    let now = Timestamp::now();
    // kube's Recorder would merge the Event of a second grant into the first, and lose its list of hosts.
    let name = about.uid.as_ref().map(|uid| format!("{uid}.{:x}", now.as_nanosecond()));
    let event = Box::new(Event {
        metadata: ObjectMeta { name, ..ObjectMeta::default() },
        involved_object: about,
        type_: Some(if is_warning { "Warning" } else { "Normal" }.to_owned()),
        reason: Some(reason.to_owned()),
        message: Some(message.to_owned()),
        source: Some(EventSource { component: Some("gleaner".to_owned()), host: None }),
        first_timestamp: Some(Time(now)),
        last_timestamp: Some(Time(now)),
        count: Some(1),
        ..Event::default()
    });
    tokio::spawn(async move {
        let _permit = PERMITS.acquire().await;
        match Box::pin(events.create(&PostParams::default(), &*event)).await {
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
