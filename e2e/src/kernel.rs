//! What a desktop's own kernel says of the job on it, in either layout of cgroups.

use crate::{lab, on};

/// The desktop with a kernel, a keyboard and a mouse of its own.
pub const VM: &str = "desk-vm";

/// A command of its monitor, such as `sendkey a`.
pub fn monitor(command: &str) -> String {
    lab(&format!("vm monitor {command}")).ok()
}

/// Sets `$job` to the path of the job container's cgroup, and has `show CGROUP FILE`.
const FIND: &str = r"
    job=$(sed -n 's/^0:://p' /proc/$(pgrep -x gleaner-pid1)/cgroup 2>/dev/null)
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
