//! What the kernel has counted of this container, under cgroup v2 or v1.

use std::{fs, time::Duration};

use rustix::time::{ClockId, clock_gettime};

const KILLS: [&str; 2] =
    ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

/// That of all its processes but this one.
pub fn job_cpu_time() -> Duration {
    let count = |path, prefix| {
        let text = fs::read_to_string(path).ok()?;
        text.lines().find_map(|line| line.strip_prefix(prefix))?.parse().ok()
    };
    let all = count("/sys/fs/cgroup/cpu.stat", "usage_usec ").map(Duration::from_micros);
    let all =
        all.or_else(|| count("/sys/fs/cgroup/cpuacct/cpuacct.usage", "").map(Duration::from_nanos));
    let own = clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default();
    all.unwrap_or_default().saturating_sub(own)
}

/// Whether the kernel has killed anything here for lack of memory.
pub fn ran_out_of_memory() -> bool {
    KILLS.iter().filter_map(|path| fs::read_to_string(path).ok()).any(|text| has_kills(&text))
}

fn has_kills(counters: &str) -> bool {
    counters.lines().filter_map(|line| line.strip_prefix("oom_kill ")).any(|count| count != "0")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_count_of_kills_matters() {
        assert!(has_kills("oom_kill_disable 0\nunder_oom 0\noom_kill 2\n"));
        assert!(!has_kills("oom_kill_disable 1\nunder_oom 0\noom_kill 0\n"));
        assert!(!has_kills("low 0\nmax 31\noom 1\noom_kill 0\noom_group_kill 0\n"));
    }
}
