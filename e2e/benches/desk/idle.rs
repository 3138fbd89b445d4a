//! Measures the memory, CPU time and API writes of an idle desktop's daemons.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use gleaner_e2e::{Campus, condor, kubectl, verdict};

use crate::machine::processes;

/// Long enough for the agent to renew its watches, and for HTCondor to update its collector.
const LENGTH: Duration = Duration::from_mins(5);

pub fn footprint() {
    let campus = Campus::exclusive();
    campus.afterwards(condor("down"));
    condor("up").ok();
    let ours =
        ["gleaner-agent", "gleaner-tether"].map(|name| processes(name, "/desk-1/").remove(0).0);
    let theirs: Vec<_> =
        condor("daemons").ok().lines().map(|pid| Path::new("/proc").join(pid)).collect();

    let (writes_before, before) = (writes(), [&ours[..], &theirs].map(cpu_time));
    thread::sleep(LENGTH);
    let after = [&ours[..], &theirs].map(cpu_time);
    let cpu = [0, 1].map(|who| used(&before[who], &after[who]).div_duration_f64(LENGTH) * 100.0);
    let (writes, pss) = (writes() - writes_before, [&ours[..], &theirs].map(pss));

    println!(
        "\n{:<36}{:>10}{:>14}",
        format!("An idle desktop, over {LENGTH:?}"),
        "PSS, MiB",
        "% of a core"
    );
    let goals =
        format!("goals 12 MiB: {}, 0.05%: {}", verdict(pss[0] <= 12.0), verdict(cpu[0] <= 0.05));
    println!("{:<36}{:>10.1}{:>14.4}  {goals}", "Gleaner's agent and its tether", pss[0], cpu[0]);
    println!("{:<36}{:>10.1}{:>14.4}", "HTCondor's daemons", pss[1], cpu[1]);
    println!("All six agents made {writes} API writes.  goal 0: {}", verdict(writes == 0));
}

/// The CPU time of each thread in nanoseconds. Keeping threads apart means that a thread's exit cannot lower the total.
type CpuTimes = HashMap<PathBuf, u64>;

fn cpu_time(processes: &[PathBuf]) -> CpuTimes {
    let threads =
        processes.iter().flat_map(|process| fs::read_dir(process.join("task")).expect("it lives"));
    let read = |thread: fs::DirEntry| {
        let counts = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        Some((thread.path(), counts.split(' ').next()?.parse().ok()?))
    };
    threads.flatten().filter_map(read).collect()
}

fn used(before: &CpuTimes, after: &CpuTimes) -> Duration {
    Duration::from_nanos(
        after.iter().map(|(thread, time)| time - before.get(thread).unwrap_or(&0)).sum(),
    )
}

/// The total proportional set size of the processes, in MiB. Only root may read it.
fn pss(processes: &[PathBuf]) -> f64 {
    let mut cat = Command::new(if rustix::process::geteuid().is_root() { "env" } else { "sudo" });
    let files = processes.iter().map(|process| process.join("smaps_rollup"));
    let text =
        String::from_utf8(cat.arg("cat").args(files).output().expect("there is a cat").stdout);
    let text = text.expect("the kernel writes text");
    let kibibytes = text
        .lines()
        .filter_map(|line| line.strip_prefix("Pss:")?.trim_end_matches("kB").trim().parse().ok());
    let kibibytes: Vec<f64> = kibibytes.collect();
    assert_eq!(kibibytes.len(), processes.len());
    kibibytes.iter().sum::<f64>() / 1024.0
}

/// The API server's count of the two writes that agents make: updates of an IdleHost, and applies to a Node.
fn writes() -> u64 {
    let metrics = kubectl("get --raw /metrics").ok();
    let is_write = |line: &&str| {
        let has = |labels: &[&str]| labels.iter().all(|label| line.contains(label));
        line.starts_with("apiserver_request_total")
            && (has(&[r#"resource="idlehosts""#, r#"verb="PUT""#])
                || has(&[r#"resource="nodes""#, r#"verb="APPLY""#]))
    };
    let count = metrics
        .lines()
        .filter(is_write)
        .filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok())
        .sum();
    assert_ne!(count, 0, "the agents' first reports are not among these");
    count
}
