//! Watching processes through the kernel that they share with this program.

use std::{
    fs,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use gleaner_e2e::{Campus, Run, on};

/// A busy loop for the shell.
pub const SPIN: &str = "while :; do :; done";

/// Polls every 0.5 ms, so a time that is measured this way can be that much too long.
pub fn watch_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(2);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_micros(500));
    }
}

/// Finds the processes with this name whose cgroup path contains `part`. Returns the `/proc` directory and cgroup path of each.
pub fn processes(name: &str, part: &str) -> Vec<(PathBuf, String)> {
    let all = fs::read_dir("/proc").expect("there is a /proc").flatten().map(|entry| entry.path());
    let matching = |process: PathBuf| {
        fs::read_to_string(process.join("comm")).ok().filter(|comm| comm.trim() == name)?;
        let cgroups = fs::read_to_string(process.join("cgroup")).ok()?;
        let cgroup = cgroups.lines().find_map(|line| line.strip_prefix("0::"))?;
        cgroup.contains(part).then(|| (process, cgroup.to_owned()))
    };
    all.filter_map(matching).collect()
}

/// The `cgroup.events` file of a job's container.
pub struct Container(PathBuf);

impl Container {
    /// Finds the job container whose cgroup path contains `part`.
    pub fn find(part: &str) -> Self {
        let (_, cgroup) = processes("gleaner-pid1", part).pop().expect("a job is running");
        let files =
            ["", "/unified"].map(|root| format!("/sys/fs/cgroup{root}{cgroup}/cgroup.events"));
        Self(
            files
                .into_iter()
                .find(|file| Path::new(file).exists())
                .expect("it has a cgroup")
                .into(),
        )
    }

    /// Whether every process of the container is frozen or gone.
    pub fn has_stopped(&self) -> bool {
        let events = fs::read_to_string(&self.0);
        !events.is_ok_and(|events| events.contains("populated 1") && events.contains("frozen 0"))
    }
}

/// A script that runs as the desktop's owner, in `user.slice` like any user's program.
pub fn as_owner(desk: &str, options: &str, script: &str) -> Run {
    let run = "systemd-run --quiet --collect --slice=user.slice --uid=student -p CPUWeight=100";
    on(desk, &format!("{run} {options} sh -c '{script}'"))
}

/// Has the owner keep every core busy, and returns the command that stops that load.
pub fn occupy(campus: &Campus, desk: &str) -> Run {
    let stop = || on(desk, "systemctl stop owner");
    campus.afterwards(stop());
    as_owner(desk, "--unit=owner", &format!("for core in $(seq $(nproc)); do {SPIN} & done; wait"))
        .ok();
    stop()
}
