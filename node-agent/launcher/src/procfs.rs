//! Inspects the job's processes through `/proc`. Any process may exit while it is being read.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    sync::OnceLock,
    thread,
    time::{Duration, Instant},
};

use gleaner_files::Name;
use rustix::process::{Pid, Signal, getpid, kill_process};

/// How long to wait for processes to stop. A process stops only when it returns from a system call, such as a write.
pub const STOP_LIMIT: Duration = Duration::from_secs(2);
pub const STOP_POLL: Duration = Duration::from_millis(2);

/// These programs handle a signal by ending the job, or by passing it to ranks that may have no handler yet.
const MPI_LAUNCHERS: [&str; 9] = [
    "mpirun",
    "mpiexec",
    "orterun",
    "orted",
    "prterun",
    "prted",
    "mpiexec.hydra",
    "mpirun.openmpi",
    "hydra_pmi_proxy",
];

/// The launcher's child that runs the shared directories. It is not job code.
static FILE_SERVICE: OnceLock<Pid> = OnceLock::new();

pub fn set_file_service(pid: Pid) {
    FILE_SERVICE.set(pid).ok();
}

pub fn file_service() -> Option<Pid> {
    FILE_SERVICE.get().copied()
}

/// Lists every process of the job, with its directory in `/proc`.
pub fn all() -> impl Iterator<Item = (Pid, PathBuf)> {
    entries(Path::new("/proc")).filter_map(|path| {
        let pid = Pid::from_raw(path.file_name()?.to_str()?.parse().ok()?)?;
        (pid != getpid() && Some(pid) != file_service()).then_some((pid, path))
    })
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn field(process: &Path, name: &str) -> Option<String> {
    let status = fs::read(process.join("status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim().to_owned()))
}

fn parent_of(process: &Path) -> Option<Pid> {
    Pid::from_raw(field(process, "PPid:")?.parse().ok()?)
}

/// Returns the CPU time of all the process's threads. `/proc` counts it in hundredths of a second.
pub fn cpu_time(pid: Pid) -> Option<Duration> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    let ticks = user_and_system.map(|ticks| ticks.parse::<u64>().ok()).sum::<Option<u64>>()?;
    Some(Duration::from_millis(10 * ticks))
}

/// Returns `roots` and all their descendants.
pub fn with_descendants(roots: Vec<Pid>) -> Vec<Pid> {
    let parents: Vec<_> =
        all().filter_map(|(pid, process)| Some((pid, parent_of(&process)?))).collect();
    let (mut found, mut next) = (roots, 0);
    while let Some(&ancestor) = found.get(next) {
        for &(pid, parent) in &parents {
            if parent == ancestor && !found.contains(&pid) {
                found.push(pid);
            }
        }
        next += 1;
    }
    found
}

/// Returns the processes of the task that began with `root` in `folder`. An orphan is no longer a descendant of `root`, so it is
/// recognised by its process group or its working directory.
pub fn of_task(root: Pid, folder: &Path) -> Vec<Pid> {
    let belongs = |(pid, process): &(Pid, PathBuf)| {
        *pid == root
            || field(process, "NSpgid:").is_some_and(|group| group == root.to_string())
            || fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.starts_with(folder))
    };
    with_descendants(all().filter(belongs).map(|(pid, _)| pid).collect())
}

/// Whether every thread of the process has stopped or exited.
pub fn is_stopped(pid: Pid) -> bool {
    entries(format!("/proc/{pid}/task").as_ref()).all(|thread| {
        field(&thread, "State:").is_none_or(|state| state.starts_with(['T', 't', 'Z', 'X']))
    })
}

/// Blocks until every thread of the job has stopped, or until `STOP_LIMIT` has passed.
pub fn wait_until_stopped() {
    let began = Instant::now();
    while !all().all(|(pid, _)| is_stopped(pid)) && began.elapsed() < STOP_LIMIT {
        thread::sleep(STOP_POLL);
    }
}

/// The files in a folder that any process has open or mapped for writing.
pub fn open_for_writing(folder: &Path) -> BTreeSet<Name> {
    let mut paths = Vec::new();
    for (_, process) in all() {
        // A descriptor's link has the mode that it was opened with.
        let is_written = |link: &PathBuf| {
            fs::symlink_metadata(link).is_ok_and(|it| it.permissions().mode() & 0o200 != 0)
        };
        let links = entries(&process.join("fd")).filter(is_written);
        paths.extend(links.filter_map(|link| fs::read_link(link).ok()));
        let maps = fs::read(process.join("maps")).unwrap_or_default();
        let maps = maps.split(|&byte| byte == b'\n');
        paths.extend(maps.filter_map(shared_for_writing).map(Path::to_owned));
    }
    paths.iter().filter_map(|path| Name::new(path.strip_prefix(folder).ok()?).ok()).collect()
}

fn shared_for_writing(map: &[u8]) -> Option<&Path> {
    let rights = map.split(|&byte| byte == b' ').nth(1)?;
    let path = &map[map.iter().position(|&byte| byte == b'/')?..];
    matches!(rights, [_, b'w', _, b's']).then(|| Path::new(OsStr::from_bytes(path)))
}

/// Sends a signal to the innermost processes that handle it, and returns whether there were any.
///
/// The signal would kill a process that has no handler. An enclosing shell or `mpirun` would die of it, or pass it on a second
/// time.
pub fn signal_handlers(name: &str, root: Option<Pid>) -> bool {
    let signal = match name {
        "SIGUSR1" => Signal::USR1,
        "SIGUSR2" => Signal::USR2,
        "SIGHUP" => Signal::HUP,
        "SIGINT" => Signal::INT,
        "SIGTERM" => Signal::TERM,
        "SIGALRM" => Signal::ALARM,
        _ => return false,
    };
    let own = root.map(|root| with_descendants(vec![root]));
    let processes = all()
        .filter(|(pid, _)| own.as_ref().is_none_or(|own| own.contains(pid)))
        .filter_map(|(pid, process)| {
            let caught = u64::from_str_radix(&field(&process, "SigCgt:")?, 16).ok()?;
            let parent = parent_of(&process);
            let handles = caught >> (signal.as_raw() - 1) & 1 == 1;
            Some((pid, ProcessInfo { parent, program: field(&process, "Name:")?, handles }))
        });
    let handlers = innermost(&processes.collect());
    handlers.into_iter().filter(|&pid| kill_process(pid, signal).is_ok()).count() > 0
}

struct ProcessInfo {
    parent: Option<Pid>,
    program: String,
    /// Whether it has a handler for the signal.
    handles: bool,
}

/// Returns the handlers that are not ancestors of another program's handler. Workers that run the same program as their parent
/// have only inherited its handler, so the parent is signalled along with them.
fn innermost(processes: &HashMap<Pid, ProcessInfo>) -> Vec<Pid> {
    let parent = |pid: &Pid| processes.get(pid)?.parent;
    let handlers = || {
        processes
            .iter()
            .filter(|(_, it)| it.handles && !MPI_LAUNCHERS.contains(&it.program.as_str()))
    };
    let around = |(pid, inner): (&Pid, &ProcessInfo)| {
        let ancestors = std::iter::successors(parent(pid), parent).take(processes.len());
        let is_another =
            |pid: &Pid| processes.get(pid).is_some_and(|it| it.program != inner.program);
        ancestors.filter(is_another).collect::<Vec<_>>()
    };
    let outer: Vec<_> = handlers().flat_map(around).collect();
    handlers().map(|(&pid, _)| pid).filter(|pid| !outer.contains(pid)).collect()
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_signal_passes_over_what_is_around_a_handler_and_what_has_none() {
        let chosen = |processes: &[(i32, &str, bool)]| {
            let member = |(own, &(parent, program, handles)): (i32, &(i32, &str, bool))| {
                let member = ProcessInfo {
                    parent: Pid::from_raw(parent),
                    program: program.to_owned(),
                    handles,
                };
                (Pid::from_raw(own).unwrap(), member)
            };
            let chosen = innermost(&(1..).zip(processes).map(member).collect());
            chosen.into_iter().map(Pid::as_raw_pid).collect::<BTreeSet<_>>()
        };
        let mpi = [
            (0, "sh", true),
            (1, "mpirun", true),
            (2, "env", false),
            (3, "rank", true),
            (4, "gzip", false),
        ];
        assert_eq!(chosen(&mpi), [4].into());
        assert_eq!(chosen(&[(0, "mpirun", true), (1, "rank", false)]), [].into());
        assert_eq!(chosen(&[(0, "python", true), (1, "python", true)]), [1, 2].into());
    }

    #[test]
    fn only_a_shared_writable_map_can_change_a_file() {
        let path = |rights| {
            let map = format!("7f00-7f01 {rights} 00000000 08:01 42    /home/a b");
            shared_for_writing(map.as_bytes()).map(Path::to_owned)
        };
        assert_eq!(["rw-s", "rw-p", "r--s"].map(path), [Some("/home/a b".into()), None, None]);
    }

    #[test]
    fn a_file_that_is_only_read_is_not_open_for_writing() {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path().canonicalize().unwrap();
        let written = fs::File::create(folder.join("é written")).unwrap();
        fs::write(folder.join("read"), "").unwrap();
        let read = fs::File::open(folder.join("read")).unwrap();
        let mut cat =
            Command::new("cat").stdin(Stdio::piped()).stdout(written).stderr(read).spawn().unwrap();
        assert_eq!(open_for_writing(&folder), ["é written".parse().unwrap()].into());
        drop(cat.stdin.take());
        cat.wait().unwrap();
    }
}
