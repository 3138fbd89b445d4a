//! One job pod, whose launcher and cgroups are in the agent's hands.

use std::io;

use gleaner_crds::Handling;
use rustix::process::Pid;
use tracing::warn;

use super::{
    launcher::Launcher,
    memory::{self, Shortage},
    shm::SharedMemory,
};
use crate::{allowance::Allowance, cgroup::Cgroup};

/// The kernel's least CPU quota, in microseconds.
const LEAST_QUOTA: u64 = 1000;

pub struct JobPod {
    pub pod: Cgroup,
    /// The job's own container. Limits go here, since cgroup v1 refuses a pod less than its containers.
    container: Cgroup,
    launcher: Launcher,
    shm: Option<SharedMemory>,
    pub allowance: Allowance,
    pub is_frozen: bool,
}

impl JobPod {
    /// There is one when the pod's launcher listens for the go.
    pub fn find(root: &Cgroup, uid: &str, allowance: Allowance) -> Option<Self> {
        let pod = root.pod(uid)?;
        let (launcher, container) = find_launcher(&pod)?;
        let shm = SharedMemory::of(launcher.pid);
        let shm =
            shm.inspect_err(|cause| warn!(pod = uid, %cause, "cannot reach a job's /dev/shm")).ok();
        Some(Self { is_frozen: false, pod, container, launcher, shm, allowance })
    }

    pub fn is_here(&self) -> bool {
        self.launcher.is_alive()
    }

    pub fn launcher(&self) -> Pid {
        self.launcher.pid
    }

    /// Whether it must go whatever the verdict, for a lack that is not its own fault.
    pub fn forced_removal(&self) -> Option<Handling> {
        let Allowance { bytes, is_cut, needs_more, .. } = self.allowance;
        match memory::shortage(&self.pod, &self.container) {
            Some(Shortage::OnTheDesktop) => Some(Handling::GivenBack),
            Some(Shortage::AtItsLimit) if is_cut => Some(Handling::Withdrawn),
            _ => {
                let fits = bytes.is_none_or(|bytes| memory::fits(&self.container, bytes));
                (needs_more || !fits).then_some(Handling::Withdrawn)
            }
        }
    }

    /// The go waits for the launcher when that thaws.
    pub fn let_run(&mut self) -> io::Result<()> {
        self.confine()?;
        self.launcher.say_go()?;
        self.pod.thaw()?;
        self.is_frozen = false;
        Ok(())
    }

    fn confine(&self) -> io::Result<()> {
        if let Some(millicores) = self.allowance.millicores {
            set_quota(&self.container, Some(millicores))?;
        }
        if let Some(bytes) = self.allowance.bytes {
            memory::confine(&self.container, bytes);
        }
        // Disk schedulers that know no weights may still know classes, which are not inherited.
        self.container.ensure("io.prio.class", "idle")?;
        self.container.ensure("blkio.prio.class", "idle")
    }

    /// Only a launcher that is not frozen can give up if no agent comes back.
    pub fn hold(&self) -> io::Result<()> {
        self.launcher.hold()?;
        self.pod.thaw()
    }

    pub fn freeze(&mut self) -> io::Result<()> {
        self.pod.freeze()?;
        self.is_frozen = true;
        Ok(())
    }

    pub fn kill(&mut self) -> io::Result<()> {
        self.pod.kill().or_else(|_| self.launcher.kill())?;
        // A process that has been sent SIGKILL runs no more of its own code. It
        // frees its memory sooner with no quota, and the kubelet cleans up more
        // readily after a thaw.
        for cgroup in [&self.pod, &self.container] {
            set_quota(cgroup, None).ok();
        }
        if let Some(shm) = self.shm.take() {
            shm.empty();
        }
        self.pod.thaw()
    }
}

fn find_launcher(cgroup: &Cgroup) -> Option<(Launcher, Cgroup)> {
    match cgroup.processes().into_iter().find_map(Launcher::at) {
        Some(launcher) => Some((launcher, cgroup.clone())),
        None => cgroup.children().find_map(|child| find_launcher(&child)),
    }
}

fn set_quota(cgroup: &Cgroup, millicores: Option<u64>) -> io::Result<()> {
    let setting = cgroup.setting("cpu.max").or_else(|| cgroup.setting("cpu.cfs_period_us"));
    let period = setting.and_then(|setting| setting.rsplit(' ').next()?.parse::<u64>().ok());
    let Some(period) = period else { return Ok(()) };
    let quota =
        millicores.map(|millicores| (millicores * period / 1000).max(LEAST_QUOTA).to_string());
    cgroup.ensure("cpu.max", &format!("{} {period}", quota.as_deref().unwrap_or("max")))?;
    cgroup.ensure("cpu.cfs_quota_us", quota.as_deref().unwrap_or("-1"))
}
