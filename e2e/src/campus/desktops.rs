//! What a test does at a desktop, and what it sees there.

use std::sync::Arc;

use serde_json::Value;

use super::{Campus, JOB_USER};
use crate::{Run, client::block_on, lab, objects, on, stand_in::Desktop};

/// For real desktops and stand-ins alike.
impl Campus {
    /// A student sits down, and stays until [`Self::logout`] or the end of the test.
    pub fn login(&self, desk: &str) {
        self.afterwards(lab(&format!("logout {desk}")));
        self.seat(desk, true);
    }

    pub fn logout(&self, desk: &str) {
        self.seat(desk, false);
    }

    /// Pulls a desktop's plug until the test is over.
    pub fn cut_power(&self, desk: &str) {
        if let Some(cluster) = self.private_cluster() {
            cluster.cut_power(desk);
        } else {
            self.afterwards(lab(&format!("power {desk} on")));
            lab(&format!("power {desk} off")).ok();
        }
    }

    fn seat(&self, desk: &str, is_in_use: bool) {
        if self.private_cluster().is_some() {
            block_on(self.stand_in(desk).set_in_use(is_in_use)).expect("its node can be cordoned");
        } else {
            lab(if is_in_use { "login" } else { "logout" }).arg(desk).ok();
        }
    }

    /// Waits for a desktop to report this reason, and returns its status.
    #[track_caller]
    pub fn await_host(desk: &str, reason: &str) -> Value {
        let (host, what) = (objects("idlehosts").named(desk), format!("{desk} reports {reason}"));
        host.until_any(&what, |host| host["status"]["reason"] == reason)["status"].take()
    }

    /// Waits until `holds` is true of a desktop's Node.
    #[track_caller]
    pub fn await_node(desk: &str, what: &str, holds: impl Fn(&Value) -> bool) {
        objects("nodes").named(desk).until_any(&format!("{desk} {what}"), holds);
    }

    #[track_caller]
    pub fn await_cordon(desk: &str) {
        Self::await_node(desk, "is cordoned", is_cordoned);
    }

    #[track_caller]
    pub fn await_no_cordon(desk: &str) {
        Self::await_node(desk, "is not cordoned", |node| !is_cordoned(node));
    }

    pub fn is_cordoned(desk: &str) -> bool {
        is_cordoned(&objects("nodes").named(desk).get())
    }

    /// One of the desktops of an API test.
    #[track_caller]
    pub fn stand_in(&self, desk: &str) -> &Arc<Desktop> {
        self.private_cluster().expect("the lab's desktops are real").desktop(desk)
    }
}

/// For real desktops only.
impl Campus {
    /// Runs a shell script as a service of a desktop until the test is over, and returns the command that stops it.
    pub fn service(&self, desk: &str, name: &str, script: &str) -> Run {
        let stop = || on(desk, &format!("systemctl stop {name}"));
        self.afterwards(stop());
        lab(&format!("on {desk} systemd-run --collect --unit={name} sh -c")).arg(script).ok();
        stop()
    }

    /// Stops a desktop's agent with SIGSTOP, and returns the command that lets it go on.
    pub fn hang_agent(&self, desk: &str) -> Run {
        let resume = || on(desk, "kill -CONT $(pidof gleaner-agent)");
        self.afterwards(resume());
        on(desk, "kill -STOP $(pidof gleaner-agent)").ok();
        resume()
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

fn is_cordoned(node: &Value) -> bool {
    node["spec"]["unschedulable"] == true
}
