//! What one test has to work with: a namespace of its own, and some desktops.

mod desktops;
mod locks;
mod policies;
mod readiness;

use std::{cell::RefCell, thread};

use serde_json::{Value, json};

use self::locks::DesktopLocks;
use crate::{
    DESKS, Job, Objects, Operator, Run, VM, helm, isolated::IsolatedCluster, kubectl, lab,
    layout::lab_desks, objects, only,
};

pub struct Campus {
    /// The test's namespace, which enforces the restricted pod security standard.
    pub namespace: String,
    desks: Vec<&'static str>,
    undo: RefCell<Vec<Run>>,
    level: Level,
}

/// The lab's desktops with odd numbers use systemd, and the others cgroupfs.
#[derive(Clone, Copy)]
pub enum CgroupDriver {
    Systemd,
    Cgroupfs,
}

enum Level {
    /// A cluster of the test's own, whose desktops are stand-ins.
    Api(IsolatedCluster),
    /// Some of the lab's desktops, while other tests use the rest.
    Shared { _locks: DesktopLocks },
    /// The whole lab.
    Exclusive { _locks: DesktopLocks },
}

/// Each of these constructors returns when the test's desktops are idle, lent and empty.
impl Campus {
    /// For the tests in `tests/api`: an operator of their own, and six stand-in desktops.
    pub fn with_stand_ins() -> Self {
        let cluster = IsolatedCluster::start();
        Self::with_namespace(DESKS.to_vec(), Level::Api(cluster))
    }

    /// For the tests in `tests/lab/shared`: any `count` of the lab's desktops.
    ///
    /// The namespace's jobs and the test's HostPolicies reach only those desktops.
    pub fn shared(count: usize) -> Self {
        Self::with_locked_desktops(DesktopLocks::acquire(count, &lab_desks()))
    }

    /// Like [`Self::shared`], with one desktop whose kubelet has this cgroup driver.
    pub fn shared_with_driver(driver: CgroupDriver) -> Self {
        let first = match driver {
            CgroupDriver::Systemd => 0,
            CgroupDriver::Cgroupfs => 1,
        };
        let candidates: Vec<_> = lab_desks().into_iter().skip(first).step_by(2).collect();
        Self::with_locked_desktops(DesktopLocks::acquire(1, &candidates))
    }

    /// Like [`Self::shared`], with the four desktops of room a.
    pub fn shared_room() -> Self {
        Self::with_locked_desktops(DesktopLocks::acquire(4, &DESKS[..4]))
    }

    /// For the tests in `tests/lab/exclusive`, and for benchmarks: the whole lab.
    pub fn exclusive() -> Self {
        Self::whole_lab("vm down", DESKS.to_vec())
    }

    /// Like [`Self::exclusive`], with [`VM`] too. The virtual desktop stays up for the next test.
    pub fn exclusive_with_vm() -> Self {
        Self::whole_lab("vm up", [&DESKS[..], &[VM]].concat())
    }

    fn with_locked_desktops(locks: DesktopLocks) -> Self {
        let campus = Self::with_namespace(locks.desks(), Level::Shared { _locks: locks });
        campus.access(&json!({}));
        campus.await_idle();
        campus.await_grantable(&campus.namespace);
        campus
    }

    fn whole_lab(vm_command: &str, desks: Vec<&'static str>) -> Self {
        assert_eq!(lab_desks(), DESKS, "this test needs a lab of six desktops");
        let locks = DesktopLocks::acquire(DESKS.len(), &DESKS);
        lab(vm_command).ok();
        let campus = Self::with_namespace(desks, Level::Exclusive { _locks: locks });
        campus.await_idle();
        // In the test's own namespace, the request would count in its usage.
        campus.await_grantable("default");
        campus
    }

    fn with_namespace(desks: Vec<&'static str>, level: Level) -> Self {
        let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"generateName": "test-", "labels": labels});
        let created = objects("namespaces")
            .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        let namespace = created["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let campus = Self { namespace, desks, undo: RefCell::default(), level };
        campus.objects("serviceaccounts").until_count("the namespace can have pods", 1);
        campus
    }
}

impl Campus {
    /// The names of the test's desktops, in order.
    #[track_caller]
    pub fn desks<const COUNT: usize>(&self) -> [&'static str; COUNT] {
        self.desks[..].try_into().expect("the test should have asked for that many desktops")
    }

    /// The operator's process, in an API test.
    #[track_caller]
    pub fn operator(&self) -> &Operator {
        &self.isolated_cluster().expect("the lab's operator is a pod").operator
    }

    fn isolated_cluster(&self) -> Option<&IsolatedCluster> {
        match &self.level {
            Level::Api(cluster) => Some(cluster),
            Level::Shared { .. } | Level::Exclusive { .. } => None,
        }
    }

    /// Runs a command when the test is over, however the test ends. The commands run in reverse order.
    pub fn afterwards(&self, undo: Run) {
        self.undo.borrow_mut().push(undo);
    }

    pub fn kubectl(&self, line: &str) -> Run {
        kubectl(&format!("-n {} {line}", self.namespace))
    }

    pub fn gleaner(&self, line: &str) -> Run {
        lab(&format!("run gleaner -n {} {line}", self.namespace))
    }

    /// The objects of a resource in the test's namespace.
    pub fn objects(&self, resource: &str) -> Objects {
        objects(resource).within(&self.namespace)
    }

    /// A HarvestJob that runs `true` in the image `busybox`, with `spec` merged in.
    pub fn manifest(name: &str, spec: &Value) -> Value {
        let base = json!({"image": "lab.local/busybox:1", "command": ["true"]});
        gleaner_object("HarvestJob", name, &merged(base, spec))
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

    /// Applies one of `manifests/examples` under this name, with `spec` merged in.
    pub fn example(&self, example: &str, name: &str, spec: &Value) -> Job<'_> {
        let file = format!("create --dry-run=client -f manifests/examples/{example}.yaml");
        self.apply(name, &merged(self.kubectl(&file).json()["spec"].take(), spec))
    }

    /// Starts a job on this desktop, named after the desktop. The job runs until [`Job::finish`].
    pub fn occupy(&self, desk: &str) -> Job<'_> {
        let job = self.script(desk, json!({"placement": only(&[desk])}), Job::WAIT);
        job.runs(1);
        job
    }

    pub fn job(&self, name: &str) -> Job<'_> {
        Job { namespace: &self.namespace, cluster: self.isolated_cluster(), name: name.to_owned() }
    }

    /// Applies a VirtualCluster, and returns its status once it has a phase.
    pub fn virtual_cluster(&self, name: &str, spec: &Value) -> Value {
        self.kubectl("apply -f -").input(&gleaner_object("VirtualCluster", name, spec)).ok();
        let has_phase = |cluster: &Value| cluster["status"]["phase"].is_string();
        self.objects("virtualclusters").named(name).until_any("it has a phase", has_phase)["status"]
            .take()
    }

    /// Changes the chart's values until the test is over. `settings` are Helm's `--set-json`.
    pub fn configure(&self, settings: &str) {
        let upgrade = "upgrade gleaner charts/gleaner";
        let change = helm(&format!("{upgrade} --reuse-values --set-json")).arg(settings);
        match &self.level {
            Level::Api(cluster) => {
                change.ok();
                cluster.operator.restart();
            }
            Level::Shared { .. } => panic!("other tests are using this installation"),
            Level::Exclusive { .. } => {
                let before = helm("get values gleaner").json();
                let rollout =
                    || kubectl("rollout status -n gleaner-system deployment/gleaner-operator");
                self.afterwards(rollout());
                self.afterwards(helm(&format!("{upgrade} --values -")).input(&before));
                change.ok();
                rollout().ok();
                self.await_operator();
            }
        }
    }

    /// The statuses and logs that help to explain a failed test.
    fn reports(&self) -> Vec<String> {
        let print = |run: Run| run.outcome().1;
        let mut reports = vec![
            print(self.kubectl("describe harvestjobs")),
            print(kubectl("get hostpolicies,idlehosts,virtualclusters -A -o wide")),
        ];
        if let Some(cluster) = self.isolated_cluster() {
            reports.extend([print(self.kubectl("get pods -o wide")), cluster.logs()]);
        } else {
            reports.push(print(kubectl("get pods -A -o wide")));
            let logs = |line: &str| print(kubectl(&format!("logs -n gleaner-system {line}")));
            reports.push(print(self.kubectl("logs -l gleaner.dev/job --prefix --tail=20")));
            for desk in &self.desks {
                let agent = print(kubectl(&format!(
                    "get pods -n gleaner-system -o name --field-selector=spec.nodeName={desk}"
                )));
                reports
                    .push(format!("The agent of {desk}:\n{}", logs(&format!("{agent} --tail=8"))));
            }
            reports.push(logs("deployment/gleaner-operator --tail=30"));
        }
        reports
    }
}

impl Drop for Campus {
    fn drop(&mut self) {
        if thread::panicking() {
            lab("api resume").output();
            eprintln!("{}", self.reports().join("\n\n"));
        }
        // An isolated cluster ends with the test's process.
        if self.isolated_cluster().is_some() {
            return;
        }
        self.kubectl("delete harvestjobs,virtualclusters,pods --all --wait=false").output();
        for mut undo in self.undo.take().into_iter().rev() {
            undo.output();
        }
        kubectl(&format!("delete namespace {} --wait=false", self.namespace)).output();
    }
}

fn gleaner_object(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": "gleaner.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// `whole`, with each of `fields` added or replaced.
pub fn merged(mut whole: Value, fields: &Value) -> Value {
    for (field, value) in fields.as_object().into_iter().flatten() {
        whole[field] = value.clone();
    }
    whole
}
