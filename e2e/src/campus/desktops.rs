//! What a test does at a desktop.

use std::sync::Arc;

use super::Campus;
use crate::{Run, client::block_on, lab, on, stand_in::Desktop};

/// These methods work for both real desktops and stand-ins.
impl Campus {
    /// Logs a student in, until [`Self::logout`] or the end of the test.
    pub fn login(&self, desk: &str) {
        self.afterwards(lab(&format!("logout {desk}")));
        self.set_logged_in(desk, true);
    }

    pub fn logout(&self, desk: &str) {
        self.set_logged_in(desk, false);
    }

    /// Cuts a desktop's power until the test is over.
    pub fn cut_power(&self, desk: &str) {
        if let Some(cluster) = self.isolated_cluster() {
            cluster.cut_power(desk);
        } else {
            self.afterwards(lab(&format!("power {desk} on")));
            lab(&format!("power {desk} off")).ok();
        }
    }

    fn set_logged_in(&self, desk: &str, is_in_use: bool) {
        if self.isolated_cluster().is_some() {
            block_on(self.stand_in(desk).set_in_use(is_in_use)).expect("its node can be cordoned");
        } else {
            lab(if is_in_use { "login" } else { "logout" }).arg(desk).ok();
        }
    }

    /// One of the desktops of an API test.
    #[track_caller]
    pub fn stand_in(&self, desk: &str) -> &Arc<Desktop> {
        self.isolated_cluster().expect("the lab's desktops are real").desktop(desk)
    }
}

/// These methods work only for real desktops.
impl Campus {
    /// Runs a shell script as a service of a desktop until the test is over, and returns the command that stops it.
    pub fn service(&self, desk: &str, name: &str, script: &str) -> Run {
        let stop = || on(desk, &format!("systemctl stop {name}"));
        self.afterwards(stop());
        lab(&format!("on {desk} systemd-run --collect --unit={name} sh -c")).arg(script).ok();
        stop()
    }

    /// Stops a desktop's agent with SIGSTOP, and returns the command that resumes the agent.
    pub fn hang_agent(&self, desk: &str) -> Run {
        let resume = || on(desk, "kill -CONT $(pidof gleaner-agent)");
        self.afterwards(resume());
        on(desk, "kill -STOP $(pidof gleaner-agent)").ok();
        resume()
    }
}
