//! The faults that the soak injects, and how each is undone.

use std::ops::Range;

use gleaner_e2e::{Campus, Run, eventually, kubectl, lab, objects, on};

use super::{DESKS, now};
use crate::exclusive::installation::{fill_store, operators, scale_operator};

type Desk = &'static str;

/// A round's faults are injected in this order, so that the faults which need the API server come before its pause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    DeletePod,
    DeleteNode(Desk),
    FillStore,
    KillOperator,
    /// Stops the operator's process until another operator has taken its lease.
    StallOperator,
    PauseApiServer,
    KillAgent(Desk),
    CutLink(Desk),
    LogIn(Desk),
    CutPower(Desk),
}

/// What the checker must know of the faults.
#[derive(Default)]
pub struct FaultLog {
    pub faults: u64,
    pub sessions: Vec<(Desk, Range<f64>)>,
    pub agent_deaths: Vec<(Desk, f64)>,
    /// The periods in which the operator could not work.
    pub outages: Vec<Range<f64>>,
}

/// The shuffled faults that are still to come. Each pass has every kind of fault once, except for logins, of which it has three.
#[derive(Default)]
pub struct FaultQueue(Vec<Fault>);

impl FaultQueue {
    /// Takes up to four faults that can be active together.
    pub fn next_round(&mut self, random: &mut fastrand::Rng) -> Vec<Fault> {
        use Fault::*;
        if self.0.is_empty() {
            self.0 = vec![DeletePod, FillStore, KillOperator, StallOperator, PauseApiServer];
            let at_desks = [DeleteNode, KillAgent, CutLink, CutPower, LogIn, LogIn, LogIn];
            self.0.extend(at_desks.map(|fault| fault(DESKS[random.usize(..DESKS.len())])));
            random.shuffle(&mut self.0);
        }
        let mut round: Vec<Fault> = Vec::new();
        self.0.retain(|&fault| {
            let fits = round.len() < 4 && !round.iter().any(|&other| fault.excludes(other));
            round.extend(fits.then_some(fault));
            !fits
        });
        round.sort_unstable();
        round
    }
}

pub struct ActiveFault {
    fault: Fault,
    since: f64,
    /// The PID of the operator that `StallOperator` has stopped.
    stalled: String,
}

impl Fault {
    fn excludes(self, other: Self) -> bool {
        let mut both = [self, other];
        both.sort_unstable();
        self == other || both == [Self::KillOperator, Self::StallOperator]
    }

    pub fn inject(
        self,
        campus: &Campus,
        random: &mut fastrand::Rng,
        fault_log: &mut FaultLog,
    ) -> ActiveFault {
        let (mut since, mut stalled) = (now(), String::new());
        match self {
            Self::DeletePod => {
                let (pods, which) = (campus.kubectl("get pods -o name").ok(), random.usize(..));
                let Some(pod) = pods.lines().nth(which % pods.lines().count().max(1)) else {
                    return ActiveFault { fault: self, since, stalled };
                };
                campus.kubectl(&format!("delete {pod} --wait=false --ignore-not-found"))
            }
            Self::DeleteNode(desk) => kubectl(&format!("delete node {desk}")),
            Self::FillStore => fill_store(),
            Self::KillOperator => on("server", "kill -KILL $(pidof gleaner-operator)"),
            Self::StallOperator => {
                stalled = on("server", "pidof gleaner-operator").ok();
                on("server", &format!("kill -STOP {stalled}")).ok();
                scale_operator(2)
            }
            Self::PauseApiServer => lab("api pause"),
            Self::KillAgent(desk) => {
                fault_log.agent_deaths.push((desk, since));
                on(desk, "pkill -KILL --exact gleaner-agent || true")
            }
            Self::CutLink(desk) => lab(&format!("unplug {desk}")),
            Self::LogIn(desk) => lab(&format!("login {desk}")),
            Self::CutPower(desk) => lab(&format!("power {desk} off")),
        }
        .ok();
        if let Self::LogIn(_) = self {
            since = now();
        }
        fault_log.faults += 1;
        ActiveFault { fault: self, since, stalled }
    }
}

impl ActiveFault {
    pub fn undo(self, fault_log: &mut FaultLog) {
        let repair: Option<Run> = match self.fault {
            Fault::DeletePod | Fault::KillOperator | Fault::KillAgent(_) => None,
            Fault::DeleteNode(desk) => Some(on(desk, "systemctl restart kubelet")),
            Fault::FillStore => Some(on("server", "rm /srv/store/filler")),
            Fault::StallOperator => {
                let leaders = "get pods -n gleaner-system -l app.kubernetes.io/name=gleaner-operator \
                    --sort-by=.metadata.creationTimestamp -o jsonpath={.items[0].metadata.name}";
                let first = kubectl(leaders).ok();
                objects("leases")
                    .named("gleaner-operator")
                    .until_any("another operator leads", |lease| {
                        lease["spec"]["holderIdentity"] != first
                    });
                let exits = format!(
                    "kill -CONT {0}; while [ -e /proc/{0} ]; do sleep 0.1; done",
                    self.stalled
                );
                lab("on server timeout 30 sh -c").arg(&exits).ok();
                Some(scale_operator(1))
            }
            Fault::PauseApiServer => Some(lab("api resume")),
            Fault::CutLink(desk) => Some(lab(&format!("plug {desk}"))),
            Fault::LogIn(desk) => {
                fault_log.sessions.push((desk, self.since..now()));
                Some(lab(&format!("logout {desk}")))
            }
            Fault::CutPower(desk) => Some(lab(&format!("power {desk} on"))),
        };
        repair.map(Run::ok);
        if let Fault::KillOperator
        | Fault::StallOperator
        | Fault::PauseApiServer
        | Fault::FillStore = self.fault
        {
            fault_log.outages.push(self.since..now());
        }
    }
}

/// Waits for one operator that leads, and for every node.
pub fn await_recovery() {
    eventually("the operator and the nodes are back", || {
        let pods = kubectl("get pods -n gleaner-system").items();
        // Replaces pods that have been killed repeatedly, because the kubelet's restart backoff grows to five minutes.
        for pod in pods.iter().filter(|it| {
            it["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == "CrashLoopBackOff"
                || it["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(1)
        }) {
            let name = pod["metadata"]["name"].as_str().unwrap();
            kubectl(&format!(
                "delete pod -n gleaner-system {name} --ignore-not-found --wait=false"
            ))
            .ok();
        }
        let is_operator = |pod: &&serde_json::Value| {
            pod["metadata"]["labels"]["app.kubernetes.io/name"] == "gleaner-operator"
        };
        let leads = |pod: &serde_json::Value| {
            let status = &pod["status"]["containerStatuses"][0];
            status["ready"] == true && status["restartCount"].as_u64() <= Some(1)
        };
        pods.iter().filter(is_operator).map(leads).eq([true])
            && operators() == 1
            && kubectl("get nodes -o name").ok().lines().count() == DESKS.len() + 1
    });
}
