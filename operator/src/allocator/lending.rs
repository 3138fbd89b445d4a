//! Whether a desktop is lent at this moment, and with how much.

use gleaner_crds::{Card, HostState, IdleHost, Mode, names};
use gleaner_units::{Instant, Quantity, Resources};
use k8s_openapi::api::core::v1::{Node, Taint};

use crate::clock::{instant, time};

/// The launcher and its copy of the output need room before the job has written anything.
const LEAST_DISK: Quantity = Quantity::from_whole(512 << 20);

pub type Lending = Result<Loan, Withheld>;

#[derive(Debug, PartialEq)]
pub struct Loan {
    pub capacity: Resources,
    pub until: Instant,
    pub card: Card,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Withheld {
    InUse,
    Observed,
    Closed,
    Cordoned,
    ShortOfDisk,
    Offline,
    Unknown,
}

impl Withheld {
    /// Follows a number of desktops.
    pub fn words(self) -> &'static str {
        match self {
            Self::InUse => "in use",
            Self::Observed => "only observed by their HostPolicy",
            Self::Closed => "closed",
            Self::Cordoned => "cordoned or tainted",
            Self::ShortOfDisk => "short of disk space",
            Self::Offline => "offline",
            Self::Unknown => "in an unknown state",
        }
    }
}

pub fn of(node: &Node, host: Option<&IdleHost>, now: Instant) -> Lending {
    let host = host.ok_or(Withheld::Unknown)?;
    let terms = host.spec.terms().ok_or(Withheld::Closed)?;
    match host.state() {
        _ if terms.mode != Mode::Lend => Err(Withheld::Observed),
        HostState::Closed => Err(Withheld::Closed),
        HostState::InUse => Err(Withheld::InUse),
        HostState::Asleep | HostState::Offline => Err(Withheld::Offline),
        HostState::Unknown => Err(Withheld::Unknown),
        HostState::Idle => Ok(()),
    }?;
    let opening = host.spec.opening_at(time(now).0).ok_or(Withheld::Closed)?;
    let keeps_jobs_off = node.spec.as_ref().is_some_and(|spec| {
        spec.unschedulable == Some(true) || spec.taints.iter().flatten().any(repels_jobs)
    });
    if keeps_jobs_off {
        return Err(Withheld::Cordoned);
    }

    // A report counts only once the agent has judged under the terms in force.
    let status = host.status.as_ref();
    let status =
        status.filter(|status| status.summary.observed_generation == host.metadata.generation);
    let card = status.and_then(|status| status.card.clone()).ok_or(Withheld::Unknown)?;
    let mut capacity = card.lends.parse().map_err(|_| Withheld::Unknown)?;
    if capacity.get(names::DISK).is_some_and(|&disk| disk < LEAST_DISK) {
        return Err(Withheld::ShortOfDisk);
    }
    // The slivers of CPU that daemons request must not keep `cpu: 8` off a desktop of eight cores.
    let share = terms.lend.cpu.0.of(Quantity::from_whole(card.cpus.into()));
    capacity.entry("cpu".to_owned()).and_modify(|cpu| *cpu = cpu.rounded_up().min(share));
    Ok(Loan { capacity, until: opening.until.as_ref().map_or(Instant::NEVER, instant), card })
}

fn repels_jobs(taint: &Taint) -> bool {
    taint.key != names::DESKTOP && taint.effect != "PreferNoSchedule"
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    /// At second 50, of an idle desktop with eight cores that is open until second 60, after a `change`.
    fn lending(change: impl FnOnce(&mut Value, &mut Value)) -> Lending {
        let card = json!({"architecture": "", "cpus": 8, "memory": "", "lends": {"cpu": "7900m"}});
        let mut node =
            json!({"spec": {"taints": [{"key": names::DESKTOP, "effect": "NoSchedule"}]}});
        let mut host = json!({
            "metadata": {"generation": 1},
            "spec": {"terms": {"policy": "p", "mode": "Lend"}, "open": [{"until": "1970-01-01T00:01:00Z"}]},
            "status": {"state": "Idle", "observedGeneration": 1, "card": card},
        });
        change(&mut node["spec"], &mut host);
        of(&from_value(node).unwrap(), Some(&from_value(host).unwrap()), Instant::from_unix(50))
    }

    #[test]
    fn an_idle_desktop_is_lent_with_its_whole_cores_until_it_closes() {
        let loan = lending(|_, _| ()).unwrap();
        assert_eq!((loan.capacity["cpu"].to_string(), loan.until.as_unix()), ("8".into(), 60));
    }

    #[test]
    fn but_never_with_more_than_its_share() {
        let loan = lending(|_, host| host["spec"]["terms"]["lend"] = json!({"cpu": "90%"}));
        assert_eq!(loan.unwrap().capacity["cpu"].to_string(), "7200m");
    }

    #[test]
    fn anything_else_is_withheld_with_its_reason() {
        let cases = [
            (lending(|_, host| host["status"]["state"] = json!("InUse")), Withheld::InUse),
            (
                lending(|_, host| host["spec"]["terms"]["mode"] = json!("Observe")),
                Withheld::Observed,
            ),
            (lending(|_, host| host["spec"]["open"] = json!([])), Withheld::Closed),
            (lending(|node, _| node["unschedulable"] = json!(true)), Withheld::Cordoned),
            (lending(|node, _| node["taints"][0]["key"] = json!("repair")), Withheld::Cordoned),
            (lending(|_, host| host["metadata"]["generation"] = json!(2)), Withheld::Unknown),
            (
                lending(|_, host| host["status"]["card"]["lends"][names::DISK] = json!(0)),
                Withheld::ShortOfDisk,
            ),
        ];
        for (lending, why) in cases {
            assert_eq!(lending, Err(why));
        }
    }
}
