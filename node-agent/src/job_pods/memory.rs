//! Limits a job's memory to what is lent, and finds the cause of an OOM kill.

use std::thread;

use tracing::error;

use crate::cgroup::{Cgroup, number_after};

/// The files that hold the memory limit under cgroup v2 and v1.
const LIMITS: [&str; 2] = ["memory.max", "memory.limit_in_bytes"];
/// The tolerance for comparisons with a limit. The kernel rounds limits to pages, and charges several pages at once.
const SLACK: u64 = 1 << 20;

fn limit(container: &Cgroup) -> Option<(&'static str, u64)> {
    LIMITS
        .into_iter()
        .find_map(|file| Some((file, container.setting(file)?.parse().unwrap_or(u64::MAX))))
}

/// Whether the container can be limited to `bytes` without an OOM kill.
pub fn fits(container: &Cgroup, bytes: u64) -> bool {
    limit(container).is_none_or(|(_, limit)| limit <= bytes + SLACK)
        || container.memory_held() < bytes
}

/// Sets the container's memory limit. The write blocks until the kernel has dropped the caches over the limit, so it runs on a
/// thread of its own.
pub fn confine(container: &Cgroup, bytes: u64) {
    if let Some((file, _)) = limit(container).filter(|(_, limit)| limit.abs_diff(bytes) > SLACK) {
        let container = container.clone();
        thread::spawn(move || {
            if let Err(cause) = container.ensure(file, &bytes.to_string()) {
                error!(%cause, "cannot limit a job's memory");
            }
        });
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Shortage {
    /// The job reached the limit of its cgroup.
    AtItsLimit,
    /// The whole desktop ran out of memory, and the OOM killer chose the job first.
    OnTheDesktop,
}

/// Returns why the OOM killer has killed one of the job's processes, if it has. Under cgroup v2 a kill ends the container, so the
/// count is read from the pod's cgroup.
pub fn shortage(pod: &Cgroup, container: &Cgroup) -> Option<Shortage> {
    let (kills, reached_limit) = if let Some(events) = pod.read("memory.events") {
        (number_after(&events, "oom_kill")?, number_after(&events, "oom")? > 0)
    } else {
        let peak: u64 = container.setting("memory.max_usage_in_bytes")?.parse().ok()?;
        let kills = number_after(&container.read("memory.oom_control")?, "oom_kill")?;
        (kills, peak + SLACK >= limit(container)?.1)
    };
    (kills > 0).then_some(if reached_limit { Shortage::AtItsLimit } else { Shortage::OnTheDesktop })
}

#[cfg(test)]
mod tests {
    use super::{Shortage::*, *};
    use crate::cgroup::tests::Tree;

    #[test]
    fn a_kill_below_the_limit_is_the_desktops() {
        for (kills, reached, expected) in
            [(0, 1, None), (1, 1, Some(AtItsLimit)), (1, 0, Some(OnTheDesktop))]
        {
            let (v2, v1) = (Tree::v2(), Tree::hybrid());
            v2.put("pod/memory.events", &format!("max 9\noom {reached}\noom_kill {kills}\n"));
            v1.put(
                "memory/pod/job/memory.oom_control",
                &format!("oom_kill_disable 0\noom_kill {kills}\n"),
            );
            v1.put("memory/pod/job/memory.limit_in_bytes", "90000000");
            v1.put("memory/pod/job/memory.max_usage_in_bytes", ["50000000", "89990000"][reached]);
            for tree in [v2, v1] {
                let pod = tree.root().child("pod");
                assert_eq!(shortage(&pod, &pod.child("job")), expected);
            }
        }
    }
}
