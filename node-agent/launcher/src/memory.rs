//! Whether the kernel has killed anything in this container for lack of memory.

use std::fs;

/// The container's own counters, under cgroup v2 and v1.
const COUNTERS: [&str; 2] =
    ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];

pub fn ran_out() -> bool {
    COUNTERS.iter().filter_map(|path| fs::read_to_string(path).ok()).any(|text| has_kills(&text))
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
