//! What holds up the start of an attempt, and whose fault that is.

use std::time::Duration;

use gleaner_broker::GangStatus;
use gleaner_common::wording::{list, quote};
use gleaner_informers::pod_state::{Obstacle, PodState};
use gleaner_protocol::broker::Stage;

use super::{AGENT_REPORT_DELAY, Host, Progress};
use crate::job::ending::End;

/// How long an obstacle may last before the attempt ends. The kubelet retries an image pull after 10 s.
const OBSTACLE_LIMIT: Duration = Duration::from_secs(15);
/// How long a kubelet has to acknowledge its pod.
const CLAIM_LIMIT: Duration = Duration::from_secs(30);
/// How long a kubelet has to set up the pod and run the init container, which needs no download.
const SANDBOX_LIMIT: Duration = Duration::from_mins(3);
/// After this, the status says which hosts a start is waiting for.
const SLOW_START: Duration = Duration::from_secs(15);
/// How long a start may take, the image's download included.
const START_LIMIT: Duration = Duration::from_mins(30);

/// What is known of a start beyond its hosts.
#[derive(Default)]
pub struct Start {
    /// Why a pod or the Secret could not be created.
    pub rejection: Option<Rejection>,
    /// Whether the attempt before this one could not start either.
    pub follows_refusal: bool,
}

pub struct Rejection {
    pub message: String,
    /// Whether a retry may succeed. That holds for an exceeded quota or an unavailable webhook, but not for an invalid pod.
    pub is_transient: bool,
}

pub(super) fn judge(start: &Start, hosts: &[Host<'_>], gang_status: &GangStatus) -> Progress {
    match obstacle(start, hosts) {
        Some((end, limit)) if gang_status.obstructed_for >= limit => Progress::Over(end),
        Some((end, _)) => Progress::Obstructed(end),
        None => slowness(hosts, gang_status.age),
    }
}

/// Returns how the attempt will end if nothing changes, and after how long.
fn obstacle(start: &Start, hosts: &[Host<'_>]) -> Option<(End, Duration)> {
    if let Some(Rejection { message, is_transient }) = &start.rejection {
        let (reason, message) =
            ("PodRefused", format!("Its pods were refused: {}.", quote(message)));
        return Some(if *is_transient {
            (End::Refused { reason, message, hosts: Vec::new() }, OBSTACLE_LIMIT)
        } else {
            (End::failed(reason, message), Duration::ZERO)
        });
    }
    hosts.iter().find_map(|host| cut_off(host).or_else(|| blocked(start, host, hosts)))
}

/// Handles a host that cannot reach a peer. Either host may be at fault, or the cause may be a login that is not yet reported.
fn cut_off(host: &Host<'_>) -> Option<(End, Duration)> {
    let Some(Stage::PeerUnreachable { peer, cause }) = &host.launcher.stage else { return None };
    let message = format!("{} cannot reach {}: {}.", host.name, quote(peer), quote(cause));
    let hosts = vec![host.name.to_owned(), peer.clone()];
    Some((End::Refused { reason: "HostsCutOff", message, hosts }, AGENT_REPORT_DELAY))
}

/// Handles a container that cannot be created. That is the job's fault only if it happens on every host. For a job with one host,
/// a second attempt must confirm an error that could be transient.
fn blocked(start: &Start, host: &Host<'_>, hosts: &[Host<'_>]) -> Option<(End, Duration)> {
    let PodState::Blocked { obstacle, message, is_permanent } = &host.pod else { return None };
    let (reason, what) = match obstacle {
        Obstacle::Image => ("ImageUnavailable", "get the image"),
        Obstacle::Container => ("ContainerNotStarted", "start the container"),
        Obstacle::Volume => ("MountFailed", "mount a volume"),
    };
    let message = format!("Cannot {what} on {}: {message}.", host.name);

    let works_elsewhere = hosts.iter().any(|other| other.pod == PodState::Running);
    let is_unconfirmed = hosts.len() == 1 && !is_permanent && !start.follows_refusal;
    let end = if works_elsewhere || is_unconfirmed {
        End::Refused { reason, message, hosts: vec![host.name.to_owned()] }
    } else if hosts.iter().all(|other| matches!(other.pod, PodState::Blocked { .. })) {
        End::failed(reason, message)
    } else {
        return None;
    };
    Some((end, if *is_permanent { Duration::ZERO } else { OBSTACLE_LIMIT }))
}

fn slowness(hosts: &[Host<'_>], age: Duration) -> Progress {
    let is_awaited =
        |host: &&Host<'_>| matches!(host.launcher.stage, None | Some(Stage::AwaitingGo));
    let awaited: Vec<_> = hosts.iter().filter(is_awaited).collect();
    for host in &awaited {
        let (limit, cause) = match host.pod {
            PodState::Unclaimed => (CLAIM_LIMIT, "its kubelet did not take the pod"),
            PodState::Claimed => (SANDBOX_LIMIT, "its kubelet could not set the pod up"),
            _ => (START_LIMIT, "it took too long"),
        };
        if age >= limit {
            return Progress::Over(End::refused(host.name, cause));
        }
    }
    let at = |stage: Stage| {
        hosts.iter().filter(|host| host.launcher.stage.as_ref() == Some(&stage)).collect()
    };
    let steps = [
        (awaited, "SlowStart", "get the image and start"),
        (at(Stage::Fetching), "CopyingInputs", "get the inputs"),
        (at(Stage::Preparing), "Preparing", "get any checkpoint and run prepare"),
    ];
    let slowest = steps.into_iter().find(|(hosts, ..)| age >= SLOW_START && !hosts.is_empty());
    slowest.map_or(Progress::Underway, |(hosts, reason, step)| {
        let names: Vec<_> = hosts.iter().map(|host| host.name).collect();
        Progress::Slow { reason, message: format!("Waiting for {} to {step}.", list(&names)) }
    })
}
