//! The allocator's decision about a VirtualCluster, the resulting status, and how urgently that status must be written.

use gleaner_common::{
    clock::{instant, time},
    wording,
};
use gleaner_crds::{
    ClusterPhase, ConditionType, Grant, PercentField, StartEstimate, VirtualCluster,
    VirtualClusterStatus, names::EXPIRED,
};
use gleaner_planner::PATIENCE;
use gleaner_units::{Duration, Instant};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// If the planned start is further off than this, a change in `prospect.wait` alone does not cause a write.
const NEAR: Duration = Duration::from_mins(60);
const LEAST_SHIFT: Duration = Duration::from_mins(1);
/// The smallest change of risk that causes a write.
const LEAST_RISK_SHIFT: f64 = 0.1;

/// A waiting request often switches between `QUEUED` and `TOO_RISKY` as desktops come and go.
pub const QUEUED: &str = "Queued";
pub const TOO_RISKY: &str = "TooRisky";

#[derive(Debug, PartialEq)]
pub enum Decision {
    /// `lacking` is how many of a standing cluster's hosts are lost, and not replaced yet.
    Granted {
        grant: Grant,
        lacking: usize,
        prospect: StartEstimate,
    },
    /// The grant has expired, with a message that says why. If the status has an expiry message already, that message is kept.
    Expired(Grant, &'static str),
    Reserved {
        is_short: bool,
        message: String,
        prospect: StartEstimate,
    },
    Waiting {
        reason: &'static str,
        message: String,
        prospect: StartEstimate,
    },
    Released,
    Suspended,
    Ended,
    Refused {
        reason: &'static str,
        message: String,
        earliest: Option<Instant>,
    },
}

impl Decision {
    pub fn waiting(reason: &'static str, message: String) -> Self {
        Self::Waiting { reason, message, prospect: StartEstimate::default() }
    }

    pub fn invalid(cause: &str) -> Self {
        Self::Refused { reason: "InvalidSpec", message: format!("{cause}."), earliest: None }
    }

    /// Returns the status that expresses this decision, or None if the cluster already has that status.
    pub fn changed_status(self, cluster: &VirtualCluster) -> Option<VirtualClusterStatus> {
        Some(self.status(cluster, Timestamp::now()))
            .filter(|new| cluster.status.as_ref() != Some(new))
    }

    fn status(self, cluster: &VirtualCluster, now: Timestamp) -> VirtualClusterStatus {
        use ClusterPhase::{Active, Ended, Pending, Refused, Reserved};
        use ConditionType::{Ready, Reconciling, Stalled};
        let mut status = VirtualClusterStatus::default();
        let (phase, condition, reason, message) = match self {
            Self::Granted { grant, lacking, prospect } => {
                status.prospect = prospect;
                let holds =
                    format!("It holds {}.", wording::list(&status.grant.insert(grant).host_names));
                if lacking == 0 {
                    let caveats = wording::caveats(
                        &status.prospect,
                        &cluster.spec.demand,
                        instant(&Time(now)),
                    );
                    (Active, Ready, "Granted", holds + &caveats)
                } else {
                    let lacks = format!(
                        "It lacks {} until a desktop that suits its placement is free.",
                        wording::count(lacking, "usable host")
                    );
                    (Active, Reconciling, "ShortOfHosts", format!("{holds} {lacks}"))
                }
            }
            Self::Expired(grant, message) => {
                status.grant = Some(grant);
                let reported =
                    cluster.status.as_ref().map(|it| &it.summary).filter(|it| it.reason == EXPIRED);
                (
                    Active,
                    Reconciling,
                    EXPIRED,
                    reported.map_or(message, |it| &it.message).to_owned(),
                )
            }
            Self::Reserved { is_short, message, prospect } => {
                status.prospect = prospect;
                if is_short {
                    (Reserved, Reconciling, "ShortOfHosts", message)
                } else {
                    (Reserved, Ready, "Confirmed", message)
                }
            }
            Self::Waiting { reason, message, prospect } => {
                status.prospect = prospect;
                (Pending, Reconciling, reason, message)
            }
            Self::Released if cluster.elastic().is_some() => (
                Pending,
                Reconciling,
                "Released",
                "Its hosts have gone to other work, or back to their users.".into(),
            ),
            Self::Released => (Pending, Reconciling, "Released", "Waiting for hosts again.".into()),
            Self::Suspended => (Pending, Ready, "Suspended", "Its job wants no hosts now.".into()),
            Self::Ended if cluster.spec.job.is_none() => {
                (Ended, Ready, "Ended", "Its time is up.".into())
            }
            Self::Ended => (Ended, Ready, "Ended", "It needs no more hosts.".into()),
            Self::Refused { reason, message, earliest } => {
                status.earliest_start = earliest.map(time);
                (Refused, Stalled, reason, message)
            }
        };
        let before = cluster.status.clone().unwrap_or_default().summary;
        let summary =
            before.followed_by(cluster.metadata.generation, &[condition], (reason, &message), now);
        VirtualClusterStatus {
            phase,
            summary,
            cost: cluster.status.as_ref().and_then(|it| it.cost),
            ..status
        }
    }
}

/// How soon a changed status must be written.
/// One login shifts the planned start of every job, and writing each shift would flood the API server.
#[derive(Debug, PartialEq, Eq)]
pub enum Urgency {
    Now,
    /// Rate-limited to a few writes a second, with the nearest start first.
    InTurn,
    Never,
}

pub fn urgency(cluster: &VirtualCluster, new: &VirtualClusterStatus, now: Instant) -> Urgency {
    let Some(old) = &cluster.status else { return Urgency::Now };
    let essentials = |status: &VirtualClusterStatus| {
        let VirtualClusterStatus { summary, grant, prospect, .. } = status;
        (
            grant.clone(),
            if summary.reason == TOO_RISKY { QUEUED.to_owned() } else { summary.reason.clone() },
            summary.observed_generation,
            [&prospect.promised_start, &prospect.nearest_deadline].map(Option::is_some),
            prospect.nearest_budget.is_some(),
        )
    };
    if essentials(old) != essentials(new) || breaks_a_promise(cluster, new, now) {
        return Urgency::Now;
    }
    let start = |status: &VirtualClusterStatus| status.prospect.planned_start.as_ref().map(instant);
    let Some((before, after)) = start(old).zip(start(new)) else { return Urgency::InTurn };
    let (shift, distance) = (before.since(after).max(after.since(before)), after.since(now));
    let has_shifted = shift >= LEAST_SHIFT && shift.as_secs() >= distance.as_secs() / 10;
    // A risk that disappears causes no write, because the gap that it describes opens and closes with each login.
    let risks = |status: &VirtualClusterStatus| [status.prospect.risk, status.prospect.risk_now];
    let is_riskier_or_safer = risks(old).into_iter().zip(risks(new)).any(|(old, new)| {
        let differs = |new: PercentField| {
            old.is_none_or(|old| {
                (old.0.as_fraction() - new.0.as_fraction()).abs() >= LEAST_RISK_SHIFT
            })
        };
        new.is_some_and(differs)
    });
    if has_shifted
        || old.prospect.clone().copy_shortfall(&new.prospect)
        || is_riskier_or_safer
        || (distance < NEAR && old.prospect.wait != new.prospect.wait)
    {
        Urgency::InTurn
    } else {
        Urgency::Never
    }
}

pub fn promise_of(cluster: &VirtualCluster) -> Option<&Time> {
    cluster.status.as_ref()?.prospect.promised_start.as_ref()
}

/// Whether the new status leaves the cluster waiting past the start that it was promised.
pub fn breaks_a_promise(
    cluster: &VirtualCluster,
    new: &VirtualClusterStatus,
    now: Instant,
) -> bool {
    let is_waiting = new.phase == ClusterPhase::Pending && new.summary.reason != "Suspended";
    let promised = new.prospect.promised_start.as_ref().map_or(Instant::NEVER, instant);
    // A request that is about to start counts as on time for `PATIENCE`, which is how long it may wait for a late host.
    let is_late = |reported| {
        promised > reported && (promised > now + Instant::TICK || now >= reported + PATIENCE)
    };
    is_waiting && promise_of(cluster).map(instant).is_some_and(is_late)
}

#[cfg(test)]
mod tests {
    use gleaner_crds::{Wait, Written};
    use gleaner_units::Percent;
    use serde_json::{from_value, json};

    use super::{Urgency::*, *};

    fn planned(start: i64, is_promised: bool, idle: u32) -> Decision {
        let start = Some(time(Instant::from_unix(start)));
        let wait = Some(Wait { hosts: 8, idle, level: None, domain: None });
        let prospect = StartEstimate {
            promised_start: start.clone().filter(|_| is_promised),
            planned_start: start,
            wait,
            ..StartEstimate::default()
        };
        Decision::Waiting { reason: "Queued", message: String::new(), prospect }
    }

    fn risky(percent: u8) -> Decision {
        let Decision::Waiting { message, mut prospect, .. } = planned(90_000, false, 0) else {
            unreachable!()
        };
        prospect.risk_now = Some(Written(Percent::from_whole(percent)));
        Decision::Waiting { reason: TOO_RISKY, message, prospect }
    }

    #[test]
    fn a_broken_promise_is_written_at_once_and_a_shift_only_if_a_reader_would_care() {
        let cases = [
            (planned(600, true, 0), planned(601, true, 0), Now),
            (planned(-60, true, 0), planned(1, true, 0), Now),
            (planned(-30, true, 0), planned(1, true, 0), Never),
            (planned(600, false, 0), planned(600, true, 0), Now),
            (planned(600, true, 0), planned(590, true, 0), Never),
            (planned(600, true, 0), planned(500, true, 0), InTurn),
            (planned(600, false, 0), planned(600, false, 1), InTurn),
            (planned(90_000, false, 0), planned(95_000, false, 1), Never),
            (planned(90_000, false, 0), planned(110_000, false, 0), InTurn),
            (planned(90_000, false, 0), risky(60), InTurn),
            (risky(60), risky(65), Never),
            (risky(60), planned(90_000, false, 0), Never),
            (risky(60), risky(40), InTurn),
        ];
        for (index, (before, after, expected)) in cases.into_iter().enumerate() {
            let mut cluster = VirtualCluster::new("x", from_value(json!({})).unwrap());
            cluster.status = before.changed_status(&cluster);
            let status = after.changed_status(&cluster).unwrap();
            assert_eq!(urgency(&cluster, &status, Instant::from_unix(0)), expected, "case {index}");
        }
    }
}
