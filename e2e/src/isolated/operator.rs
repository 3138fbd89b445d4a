//! The real operator as a child process, with the arguments and the rights that the chart gives it.

use std::{
    cell::RefCell,
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command, ExitStatus},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::from_value;

use super::{NAMESPACE, container::Process};
use crate::{
    client::{block_on, client},
    cluster_path, eventually, eventually_some, objects,
};

const LOG: &str = "logs/operator.log";
const READINESS_PROBE: &str = "http://127.0.0.1:9476/readyz";

/// The directory that takes the place of the store's volume.
pub fn store() -> PathBuf {
    cluster_path("volume")
}

pub struct Operator(RefCell<Option<Child>>);

impl Operator {
    pub(super) fn new() -> Self {
        fs::create_dir(store()).expect("the cluster is new");
        Self(RefCell::default())
    }

    /// Starts the operator as its Deployment now specifies, and returns when the operator is ready.
    pub fn start(&self) {
        self.spawn();
        let probe: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        eventually("the operator is ready", || {
            assert!(self.exit_status().is_none(), "the operator has exited:\n{}", self.log());
            probe.get(READINESS_PROBE).call().is_ok()
        });
    }

    /// Starts the operator, and expects it to fail with these words in its log.
    #[track_caller]
    pub fn refuses_to_start(&self, words: &str) {
        self.spawn();
        assert!(!self.await_exit().success() && self.log().contains(words), "{}", self.log());
    }

    fn spawn(&self) {
        let mut deployment = objects("deployments").within(NAMESPACE).get();
        let container = deployment["spec"]["template"]["spec"]["containers"][0].take();
        let container = from_value(container).expect("it is a container");
        let process = block_on(Process::of(&client(), (NAMESPACE, "gleaner-operator"), &container));
        let Process { variables, argv } = process.expect("its variables can be read");
        let with_store =
            |word: &String| word.replace("=/store", &format!("={}", store().display()));
        let log = File::create(cluster_path(LOG)).expect("the folder is the test's own");
        let child = Command::new(cluster_path("bin").join(&argv[0]))
            .args(argv[1..].iter().map(with_store))
            .env_clear()
            .envs(variables)
            .env("KUBECONFIG", cluster_path("pki/operator.conf"))
            .stdout(log.try_clone().expect("the file is open"))
            .stderr(log)
            .spawn();
        let earlier = self.0.replace(Some(child.expect("the operator has been built")));
        assert!(earlier.is_none(), "an operator was running already");
    }

    /// Ends the operator with SIGTERM, as the deletion of its pod does.
    pub fn stop(&self) {
        self.end(Signal::TERM);
    }

    /// Ends the operator with SIGKILL.
    pub fn kill(&self) {
        self.end(Signal::KILL);
    }

    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    #[track_caller]
    pub fn await_exit(&self) -> ExitStatus {
        eventually_some("the operator has exited", || self.exit_status())
    }

    /// What the operator has logged since it was last started.
    pub fn log(&self) -> String {
        fs::read_to_string(cluster_path(LOG)).unwrap_or_default()
    }

    fn end(&self, signal: Signal) {
        let pid = self.0.borrow().as_ref().map(Pid::from_child).expect("the operator is running");
        kill_process(pid, signal).expect("it is the test's child");
        self.await_exit();
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        let mut child = self.0.borrow_mut();
        let status = child.as_mut()?.try_wait().expect("it is the test's child")?;
        *child = None;
        Some(status)
    }
}
