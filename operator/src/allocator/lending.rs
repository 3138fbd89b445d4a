//! Whether a desktop is lent at this moment, and with how much.

use gleaner_crds::{HostState, IdleHost, Mode, names};
use gleaner_units::Resources;
use k8s_openapi::api::core::v1::{Node, Taint};

#[derive(Debug, PartialEq, Eq)]
pub enum Lending {
    Lent(Resources),
    Withheld(Withheld),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Withheld {
    InUse,
    Observed,
    Closed,
    Cordoned,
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
            Self::Offline => "offline",
            Self::Unknown => "in an unknown state",
        }
    }
}

impl Lending {
    pub fn of(node: &Node, host: Option<&IdleHost>) -> Self {
        capacity(node, host).map_or_else(Self::Withheld, Self::Lent)
    }
}

fn capacity(node: &Node, host: Option<&IdleHost>) -> Result<Resources, Withheld> {
    let host = host.ok_or(Withheld::Unknown)?;
    match (host.spec.mode(), host.state()) {
        (Some(Mode::Observe), _) => Err(Withheld::Observed),
        (None, _) | (_, HostState::Closed) => Err(Withheld::Closed),
        (_, HostState::InUse) => Err(Withheld::InUse),
        (_, HostState::Offline) => Err(Withheld::Offline),
        (_, HostState::Unknown) => Err(Withheld::Unknown),
        (Some(Mode::Lend), HostState::Idle) => Ok(()),
    }?;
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
    let lends = status.and_then(|status| status.card.as_ref()?.lends.parse().ok());
    let mut capacity = lends.ok_or(Withheld::Unknown)?;
    // The slivers of CPU that daemons request must not keep `cpu: 8` off a desktop of eight cores.
    capacity.entry("cpu".to_owned()).and_modify(|cpu| *cpu = cpu.rounded_up());
    Ok(capacity)
}

fn repels_jobs(taint: &Taint) -> bool {
    taint.key != names::DESKTOP && taint.effect != "PreferNoSchedule"
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn lending(node_spec: &Value, mode: &str, state: &str, generation: i64) -> Lending {
        let card = json!({"architecture": "", "cpus": 8, "memory": "", "lends": {"cpu": "7900m"}});
        let host = json!({
            "metadata": {"generation": generation},
            "spec": {"terms": {"policy": "p", "mode": mode}},
            "status": {"state": state, "observedGeneration": 1, "card": card},
        });
        Lending::of(
            &from_value(json!({"spec": node_spec})).unwrap(),
            Some(&from_value(host).unwrap()),
        )
    }

    #[test]
    fn an_idle_desktop_is_lent_with_its_whole_cores() {
        let ours = json!({"taints": [{"key": names::DESKTOP, "effect": "NoSchedule"}]});
        let cores = Resources::from([("cpu".to_owned(), "8".parse().unwrap())]);
        assert_eq!(lending(&ours, "Lend", "Idle", 1), Lending::Lent(cores));
    }

    #[test]
    fn anything_else_is_withheld_with_its_reason() {
        let (plain, cordoned) = (json!({}), json!({"unschedulable": true}));
        let tainted = json!({"taints": [{"key": "repair", "effect": "NoSchedule"}]});
        let cases = [
            (lending(&cordoned, "Lend", "InUse", 1), Withheld::InUse),
            (lending(&plain, "Observe", "Idle", 1), Withheld::Observed),
            (lending(&cordoned, "Lend", "Idle", 1), Withheld::Cordoned),
            (lending(&tainted, "Lend", "Idle", 1), Withheld::Cordoned),
            (lending(&plain, "Lend", "Idle", 2), Withheld::Unknown),
        ];
        for (lending, why) in cases {
            assert_eq!(lending, Lending::Withheld(why));
        }
    }
}
