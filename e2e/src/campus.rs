//! One test's turn with the lab, in a namespace of its own.

use std::{
    cell::RefCell,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
    thread,
};

use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};

use crate::{Job, Run, eventually, kubectl, lab, on};

pub const DESKS: [&str; 6] = ["desk-1", "desk-2", "desk-3", "desk-4", "desk-5", "desk-6"];

/// The user id of test jobs, by which their processes are found on a desktop.
const JOB_USER: u32 = 4242;

static TURN: Mutex<()> = Mutex::new(());

pub struct Campus {
    /// It enforces the restricted pod security standard.
    pub namespace: String,
    undo: RefCell<Vec<Run>>,
    _turn: MutexGuard<'static, ()>,
}

impl Campus {
    /// Returns when every desktop is idle, lent and empty.
    pub fn enter() -> Self {
        Self::enter_after("vm down")
    }

    /// The same with [`crate::VM`], which stays for the next test that wants it.
    pub fn enter_with_vm() -> Self {
        Self::enter_after("vm up")
    }

    fn enter_after(command: &str) -> Self {
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        lab(command).ok();
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"generateName": "test-", "labels": labels});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        let namespace = kubectl("create -f - -o jsonpath={.metadata.name}").input(&namespace).ok();
        let campus = Self { namespace, undo: RefCell::default(), _turn: turn };
        campus.await_calm();
        Self::await_whole_pool();
        campus
    }

    /// A host that an earlier test had set aside shows nowhere but in what can be granted.
    /// It is asked for from another namespace, or it would be in this one's usage.
    fn await_whole_pool() {
        let all = json!({
            "apiVersion": "gleaner.dev/v1", "kind": "VirtualCluster", "metadata": {"name": "all"},
            "spec": {"hosts": kubectl("get idlehosts").items().len()},
        });
        kubectl("apply -n default -f -").input(&all).ok();
        eventually("every desktop can be granted", || {
            kubectl("get -n default virtualcluster all").json()["status"]["phase"] == "Active"
        });
        kubectl("delete -n default virtualcluster all").ok();
    }

    pub fn await_calm(&self) {
        let is_calm = |object: &Value| match object["kind"].as_str() {
            Some("IdleHost") => {
                object["status"]["state"] == "Idle" && object["spec"]["terms"]["policy"] == "lab"
            }
            Some("Node") => {
                object["spec"]["unschedulable"].is_null() && object["spec"]["taints"][1].is_null()
            }
            _ if object["metadata"]["namespace"] == "gleaner-system" => {
                object["status"]["containerStatuses"][0]["ready"] == true
            }
            _ => false,
        };
        eventually(&format!("the campus is calm for {}", self.namespace), || {
            kubectl("get idlehosts,nodes,pods -A").items().iter().all(is_calm)
        });
    }

    /// Runs when the test is over, however it ends. The last comes first.
    pub fn afterwards(&self, undo: Run) {
        self.undo.borrow_mut().push(undo);
    }

    pub fn kubectl(&self, line: &str) -> Run {
        kubectl(&format!("-n {} {line}", self.namespace))
    }

    pub fn gleaner(&self, line: &str) -> Run {
        lab(&format!("run gleaner -n {} {line}", self.namespace))
    }

    /// A job whose spec has a small image, the tests' user, and then `spec`.
    pub fn manifest(name: &str, spec: &Value) -> Value {
        let whole = merged(
            json!({"image": "lab.local/busybox:1", "command": ["true"], "runAsUser": JOB_USER}),
            spec,
        );
        json!({"apiVersion": "gleaner.dev/v1", "kind": "HarvestJob", "metadata": {"name": name}, "spec": whole})
    }

    pub fn apply(&self, name: &str, spec: &Value) -> Job<'_> {
        self.kubectl("apply -f -").input(&Self::manifest(name, spec)).ok();
        self.job(name)
    }

    /// Applies a job whose command is a shell script.
    pub fn script(&self, name: &str, mut spec: Value, script: &str) -> Job<'_> {
        spec["command"] = json!(["sh", "-ec", script]);
        self.apply(name, &spec)
    }

    /// Applies one of `manifests/examples` under this name, with the tests' user and then `spec`.
    pub fn example(&self, example: &str, name: &str, spec: &Value) -> Job<'_> {
        let file = format!("create --dry-run=client -f manifests/examples/{example}.yaml");
        self.apply(name, &merged(self.kubectl(&file).json()["spec"].take(), spec))
    }

    /// Changes the chart's values until the test is over. `settings` are Helm's `--set-json`.
    pub fn configure(&self, settings: &str) {
        let helm = |line: &str| lab(&format!("run helm -n gleaner-system {line}"));
        let upgrade = "upgrade gleaner charts/gleaner";
        let before = helm("get values gleaner").json();
        let settled = || kubectl("rollout status -n gleaner-system deployment/gleaner-operator");
        self.afterwards(settled());
        self.afterwards(helm(&format!("{upgrade} --values -")).input(&before));
        helm(&format!("{upgrade} --reuse-values --set-json")).arg(settings).ok();
        settled().ok();
        eventually("the operator answers", || self.gleaner("hosts").output().status.success());
    }

    pub fn job(&self, name: &str) -> Job<'_> {
        Job { campus: self, name: name.to_owned() }
    }

    /// A HostPolicy that is like the lab's own but above it, and then has `spec`.
    pub fn policy_manifest(name: &str, spec: &Value) -> Value {
        let whole = merged(json!({"mode": "Lend", "priority": 10, "idleAfter": "2s"}), spec);
        json!({"apiVersion": "gleaner.dev/v1", "kind": "HostPolicy", "metadata": {"name": name}, "spec": whole})
    }

    /// Applies one until the test is over. Returns its status, once the agents have heard of it.
    pub fn policy(&self, name: &str, spec: &Value) -> Value {
        self.afterwards(kubectl(&format!("delete hostpolicy {name} --ignore-not-found")));
        kubectl("apply -f -").input(&Self::policy_manifest(name, spec)).ok();
        let is_answered = |object: &Value| {
            object["status"]["observedGeneration"] == object["metadata"]["generation"]
        };
        let mut policy = crate::eventually_some("the policy has a status", || {
            Some(kubectl(&format!("get hostpolicy {name}")).json()).filter(is_answered)
        });
        eventually("the agents have heard", || {
            kubectl("get idlehosts").items().iter().all(is_answered)
        });
        policy["status"].take()
    }

    /// Applies an AccessPolicy for the test's namespace alone until the test is over, and waits until it holds.
    pub fn access(&self, spec: &Value) {
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}});
        let whole = merged(json!({"namespaceSelector": selector, "timeZone": by_day()}), spec);
        self.afterwards(kubectl("delete accesspolicy test --ignore-not-found"));
        let policy = json!({"apiVersion": "gleaner.dev/v1", "kind": "AccessPolicy", "metadata": {"name": "test"}, "spec": whole});
        let generation =
            kubectl("apply -f -").input(&policy).json()["metadata"]["generation"].take();
        kubectl(&format!(
            "wait accesspolicy/test --for=jsonpath={{.status.observedGeneration}}={generation}"
        ))
        .ok();
    }

    /// Runs a shell script as a service of a desktop until the test is over, and gives the command that stops it.
    pub fn service(&self, desk: &str, name: &str, script: &str) -> Run {
        let stop = || on(desk, &format!("systemctl stop {name}"));
        self.afterwards(stop());
        lab(&format!("on {desk} systemd-run --collect --unit={name} sh -c")).arg(script).ok();
        stop()
    }

    pub fn login(&self, desk: &str) {
        self.afterwards(lab(&format!("logout {desk}")));
        lab(&format!("login {desk}")).ok();
    }

    /// Stops a desktop's agent in its tracks, and gives the command that lets it go on.
    pub fn hang_agent(&self, desk: &str) -> Run {
        let resume = || on(desk, "kill -CONT $(pidof gleaner-agent)");
        self.afterwards(resume());
        on(desk, "kill -STOP $(pidof gleaner-agent)").ok();
        resume()
    }

    /// Waits for a desktop to report this reason, and gives its status.
    #[track_caller]
    pub fn await_host(desk: &str, reason: &str) -> Value {
        crate::eventually_some(&format!("{desk} reports {reason}"), || {
            let status = kubectl(&format!("get idlehost {desk}")).json()["status"].take();
            (status["reason"] == reason).then_some(status)
        })
    }

    pub fn is_cordoned(desk: &str) -> bool {
        kubectl(&format!("get node {desk}")).json()["spec"]["unschedulable"] == true
    }

    /// The name and state of each process of the tests' jobs on a desktop, such as `sleep S`.
    pub fn job_processes(desk: &str) -> Vec<String> {
        let script = format!(
            "grep -ls '^Uid:.{JOB_USER}' /proc/[0-9]*/status | while read -r status; do \
               sed -n 's/^Name:.//p; s/^State:.\\(.\\).*/\\1/p' $status | xargs; done"
        );
        let listed = on(desk, &script).ok();
        listed
            .lines()
            .filter(|line| !line.is_empty() && !line.ends_with(" Z"))
            .map(str::to_owned)
            .collect()
    }
}

/// A zone in which no allowance is renewed for hours. It is the same all through a run of the tests.
fn by_day() -> &'static str {
    static HOUR: LazyLock<i8> = LazyLock::new(|| Timestamp::now().to_zoned(TimeZone::UTC).hour());
    if (6..18).contains(&*HOUR) { "UTC" } else { "Etc/GMT+12" }
}

pub fn merged(mut whole: Value, fields: &Value) -> Value {
    for (field, value) in fields.as_object().into_iter().flatten() {
        whole[field] = value.clone();
    }
    whole
}

impl Drop for Campus {
    fn drop(&mut self) {
        if thread::panicking() {
            lab("api resume").output();
            let reports = [
                self.kubectl("describe harvestjobs"),
                kubectl("get hostpolicies,idlehosts,virtualclusters,pods -A -o wide"),
                kubectl(
                    "logs -n gleaner-system -l app.kubernetes.io/name=gleaner-agent --prefix --tail=8",
                ),
                kubectl("logs -n gleaner-system deployment/gleaner-operator --tail=30"),
            ];
            for mut report in reports {
                eprintln!("{}", String::from_utf8_lossy(&report.output().stdout));
            }
        }
        self.kubectl("delete harvestjobs,virtualclusters,pods --all --wait=false").output();
        for mut undo in self.undo.take().into_iter().rev() {
            undo.output();
        }
        kubectl(&format!("delete namespace {} --wait=false", self.namespace)).output();
    }
}
