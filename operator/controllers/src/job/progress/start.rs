//! What holds up the start of an attempt, and whose fault that is.

use std::time::Duration;

use gleaner_broker::GangStatus;
use gleaner_common::wording::{list, quote};
use gleaner_informers::pod_state::{Obstacle, PodState};
use gleaner_protocol::broker::Stage;

use super::{Host, NEWS_DELAY, Progress};
use crate::job::ending::End;

/// How long an obstacle has to pass. The kubelet pulls again after 10 s.
const OBSTACLE_LIMIT: Duration = Duration::from_secs(15);
/// How long a kubelet has to take up its pod.
const CLAIM_LIMIT: Duration = Duration::from_secs(30);
/// How long it has to get through the init container, which needs no download.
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
    /// A quota frees up and a webhook comes back, but an invalid pod stays so.
    pub may_pass: bool,
}

pub(super) fn judge(start: &Start, hosts: &[Host<'_>], gang_status: &GangStatus) -> Progress {
    match obstacle(start, hosts) {
        Some((end, store_timeout)) if gang_status.obstructed_for >= store_timeout => {
            Progress::Over(end)
        }
        Some((end, _)) => Progress::Obstructed(end),
        None => slowness(hosts, gang_status.age),
    }
}

/// How the attempt will end if nothing changes, and after how long.
fn obstacle(start: &Start, hosts: &[Host<'_>]) -> Option<(End, Duration)> {
    if let Some(Rejection { message, may_pass }) = &start.rejection {
        let (reason, message) =
            ("PodRefused", format!("Its pods were refused: {}.", quote(message)));
        return Some(if *may_pass {
            (End::Refused { reason, message, hosts: Vec::new() }, OBSTACLE_LIMIT)
        } else {
            (End::failed(reason, message), Duration::ZERO)
        });
    }
    hosts.iter().find_map(|host| cut_off(host).or_else(|| blocked(start, host, hosts)))
}

/// The fault may lie at either end, and may be a login of which no news has come yet.
fn cut_off(host: &Host<'_>) -> Option<(End, Duration)> {
    let Some(Stage::CutOff { peer, cause }) = &host.launcher.stage else { return None };
    let message = format!("{} cannot reach {}: {}.", host.name, quote(peer), quote(cause));
    let hosts = vec![host.name.to_owned(), peer.clone()];
    Some((End::Refused { reason: "HostsCutOff", message, hosts }, NEWS_DELAY))
}

/// A container that cannot be made is the job's fault only when no host can make
/// it. If it has only one host, a second attempt must bear that out.
fn blocked(start: &Start, host: &Host<'_>, hosts: &[Host<'_>]) -> Option<(End, Duration)> {
    let PodState::Blocked { obstacle, message, for_good } = &host.pod else { return None };
    let (reason, what) = match obstacle {
        Obstacle::Image => ("ImageUnavailable", "get the image"),
        Obstacle::Container => ("ContainerNotStarted", "start the container"),
        Obstacle::Volume => ("MountFailed", "mount a volume"),
    };
    let message = format!("Cannot {what} on {}: {message}.", host.name);

    let works_elsewhere = hosts.iter().any(|other| other.pod == PodState::Running);
    let is_unconfirmed = hosts.len() == 1 && !for_good && !start.follows_refusal;
    let end = if works_elsewhere || is_unconfirmed {
        End::Refused { reason, message, hosts: vec![host.name.to_owned()] }
    } else if hosts.iter().all(|other| matches!(other.pod, PodState::Blocked { .. })) {
        End::failed(reason, message)
    } else {
        return None;
    };
    Some((end, if *for_good { Duration::ZERO } else { OBSTACLE_LIMIT }))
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
