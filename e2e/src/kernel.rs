//! What a desktop's own kernel says of the job on it, in either layout of cgroups.

use crate::{lab, on};

/// The desktop with a kernel, a keyboard and a mouse of its own.
pub const VM: &str = "desk-vm";

/// The user id of test jobs, by which their processes are found on a desktop.
const JOB_USER: u32 = gleaner_crds::names::DEFAULT_USER_ID;

/// Sends a command such as `sendkey a` to the virtual desktop's QEMU monitor, and returns the answer.
pub fn monitor(command: &str) -> String {
    lab(&format!("vm monitor {command}")).ok()
}

/// Shell code that sets `$job` to the path of the job container's cgroup, and defines the function `show CGROUP FILE`.
/// A child of the launcher has the launcher's name until it runs its program, so the oldest process is taken.
const FIND: &str = r"
    job=$(sed -n 's/^0:://p' /proc/$(pgrep --oldest -x gleaner-pid1)/cgroup 2>/dev/null)
    show() { for root in /sys/fs/cgroup /sys/fs/cgroup/unified /sys/fs/cgroup/${2%%.*}; do
        if [ -e $root$1/$2 ]; then head -n 2 $root$1/$2; return; fi
    done; return 1; }
";

/// A file of the cgroup of the one job container on a desktop.
pub fn job_setting(desk: &str, file: &str) -> String {
    on(desk, &format!("{FIND} show $job {file}")).ok()
}

/// A file of the cgroup that holds all pods.
pub fn pods_setting(desk: &str, file: &str) -> String {
    let pods = "for pods in /kubepods /kubepods.slice; do";
    on(desk, &format!("{FIND} {pods} show $pods {file} && break; done")).ok()
}

pub fn is_frozen(desk: &str) -> bool {
    job_setting(desk, "cgroup.events").contains("frozen 1")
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
