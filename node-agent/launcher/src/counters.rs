//! Reads this container's cgroup counters, under cgroup v2 or v1.

use std::{fs, time::Duration};

use rustix::time::{ClockId, clock_gettime};

use crate::procfs;

const KILLS: [&str; 2] =
    ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

/// Returns the CPU time used by all of the container's processes except the launcher and the file service.
pub fn job_cpu_time() -> Duration {
    let count = |path, prefix| {
        let text = fs::read_to_string(path).ok()?;
        text.lines().find_map(|line| line.strip_prefix(prefix))?.parse().ok()
    };
    let all = count("/sys/fs/cgroup/cpu.stat", "usage_usec ").map(Duration::from_micros);
    let all =
        all.or_else(|| count("/sys/fs/cgroup/cpuacct/cpuacct.usage", "").map(Duration::from_nanos));
    let own = clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default();
    all.unwrap_or_default()
        .saturating_sub(own)
        .saturating_sub(procfs::file_service().and_then(procfs::cpu_time).unwrap_or_default())
}

/// How many processes the kernel has killed here for lack of memory.
pub fn oom_kills() -> u64 {
    KILLS.iter().find_map(|path| kills_in(&fs::read_to_string(path).ok()?)).unwrap_or(0)
}

fn kills_in(counters: &str) -> Option<u64> {
    counters.lines().find_map(|line| line.strip_prefix("oom_kill "))?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_count_of_kills_matters() {
        assert_eq!(kills_in("oom_kill_disable 1\nunder_oom 0\noom_kill 2\n"), Some(2));
        assert_eq!(kills_in("low 0\nmax 31\noom 1\noom_kill 0\noom_group_kill 0\n"), Some(0));
    }
}
