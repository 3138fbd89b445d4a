//! Measures the desktop's own load, which excludes the pods and the services that run them.

use std::{collections::HashMap, fs, future::pending, time::Duration};

use anyhow::Context;
use gleaner_crds::{Load, Terms, Written};
use gleaner_units::Percent;
use tokio::{sync::watch, time::sleep};

use super::sensor::Sensor;
use crate::{
    cgroup::{Cgroup, number_after},
    systemd::SCOPE_PREFIX,
    uptime::{self, Uptime},
};

const FIRST_SAMPLE: Duration = Duration::from_secs(1);
const INTERVAL: Duration = Duration::from_secs(5);

/// The name prefixes of the services that work for pods.
const RUNTIMES: [&str; 9] = [
    "containerd",
    "crio",
    "cri-docker",
    "kubelet",
    "kube-proxy",
    "k3s",
    "rke2",
    "snap.microk8s",
    SCOPE_PREFIX,
];

/// Which kinds of load the terms limit. Only those kinds are measured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gauges {
    cpu: bool,
    memory: bool,
    io: bool,
}

impl Gauges {
    pub fn of(Terms { start_below: start, stop_above: stop, .. }: &Terms) -> Self {
        Self {
            cpu: start.cpu.or(stop.cpu).is_some(),
            memory: start.memory.or(stop.memory).is_some(),
            io: start.io.or(stop.io).is_some(),
        }
    }
}

pub struct Meter {
    root: Cgroup,
    gauges: watch::Receiver<Gauges>,
    last: Option<Counters>,
    pause: Duration,
}

/// Cumulative microseconds. They are kept per cgroup, so that the removal of one cgroup does not hide the growth of the others.
struct Counters {
    at: Uptime,
    cpu: Option<(PerCgroup, PerCgroup)>,
    io: Option<PerCgroup>,
}

type PerCgroup = HashMap<String, u64>;

impl Sensor for Meter {
    const FAILURE: (&'static str, &'static str) = ("LoadUnreadable", "read the desktop's load");
    type Setting = (Cgroup, watch::Receiver<Gauges>);
    type Reading = Load;

    async fn open((root, gauges): &Self::Setting) -> anyhow::Result<Self> {
        Ok(Self { root: root.clone(), gauges: gauges.clone(), last: None, pause: FIRST_SAMPLE })
    }

    async fn read(&mut self) -> anyhow::Result<Load> {
        let gauges = *self.gauges.borrow_and_update();
        let now = Counters::read(&self.root, gauges)?;
        let (cpu, io) = match &self.last {
            Some(last) => (now.cpu_since(last, cpus()?), now.io_since(last)),
            None => (None, None),
        };
        let is_complete = (cpu.is_some(), io.is_some()) == (gauges.cpu, gauges.io);
        self.pause = if is_complete { INTERVAL } else { FIRST_SAMPLE };
        self.last = Some(now);

        let info = gauges.memory.then(|| fs::read_to_string("/proc/meminfo")).transpose()?;
        let memory =
            info.map(|info| memory(&info, &self.root).context("cannot parse /proc/meminfo"));
        let [cpu, memory, io] = [cpu, memory.transpose()?, io].map(|load| load.map(Written));
        Ok(Load { cpu, memory, io })
    }

    async fn change(&mut self) -> anyhow::Result<()> {
        let is_needed = *self.gauges.borrow() != Gauges::default();
        tokio::select! {
            Ok(()) = self.gauges.changed() => {}
            () = sleep(self.pause), if is_needed => {}
            else => pending().await,
        }
        Ok(())
    }
}

impl Counters {
    /// Reads the counters per cgroup. That leaves out kernel threads, which also work for jobs.
    fn read(root: &Cgroup, gauges: Gauges) -> anyhow::Result<Self> {
        let (mut cpu, mut io) = (None, None);
        if gauges.cpu || gauges.io {
            let is_runtime =
                |unit: &Cgroup| RUNTIMES.iter().any(|name| unit.name().starts_with(name));
            let own: Vec<_> =
                root.children().filter(|group| !group.holds_pods() && !is_runtime(group)).collect();
            let system = root.child("system.slice");
            let (runtimes, services): (Vec<_>, Vec<_>) = system.children().partition(is_runtime);
            if gauges.cpu {
                let used = |groups: &[Cgroup]| read_per_cgroup(groups, "cpu.stat", "usage_usec");
                cpu = Some((used(&own), used(&runtimes)));
            }
            if gauges.io {
                // Stall times overlap, so the runtimes' time cannot be subtracted from `system.slice`. Its other services are
                // read one by one.
                system
                    .read_core("io.pressure")
                    .context("io.pressure cannot be read; boot the kernel with psi=1")?;
                let others = own.into_iter().filter(|group| group.name() != system.name());
                let groups: Vec<_> = others.chain(services).collect();
                io = Some(read_per_cgroup(&groups, "io.pressure", "total"));
            }
        }
        Ok(Self { at: uptime::now(), cpu, io })
    }

    fn cpu_since(&self, earlier: &Self, cpus: u64) -> Option<Percent> {
        let ((own, runtimes), (own_before, runtimes_before)) =
            (self.cpu.as_ref()?, earlier.cpu.as_ref()?);
        let used = growth(own_before, own).sum::<u64>();
        let used = used.saturating_sub(growth(runtimes_before, runtimes).sum());
        Some(Percent::ratio(used, self.microseconds_since(earlier) * cpus))
    }

    fn io_since(&self, earlier: &Self) -> Option<Percent> {
        let waited = growth(earlier.io.as_ref()?, self.io.as_ref()?).max().unwrap_or(0);
        Some(Percent::ratio(waited, self.microseconds_since(earlier)))
    }

    fn microseconds_since(&self, earlier: &Self) -> u64 {
        self.at.saturating_sub(earlier.at).as_micros().try_into().unwrap_or(u64::MAX)
    }
}

/// Reads one counter of each cgroup. A cgroup that has just been removed is left out.
fn read_per_cgroup(groups: &[Cgroup], file: &str, key: &str) -> PerCgroup {
    let count = |group: &Cgroup| number_after(&group.read_core(file).ok()?, key);
    groups.iter().filter_map(|group| Some((group.name().into_owned(), count(group)?))).collect()
}

fn growth(before: &PerCgroup, after: &PerCgroup) -> impl Iterator<Item = u64> {
    after.iter().map(|(name, count)| count.saturating_sub(before.get(name).copied().unwrap_or(0)))
}

fn cpus() -> anyhow::Result<u64> {
    Ok(rustix::thread::sched_getaffinity(None)?.count().into())
}

fn memory(info: &str, root: &Cgroup) -> Option<Percent> {
    let bytes = |key| number_after(info, key).map(|kibibytes| kibibytes << 10);
    let (total, available) = (bytes("MemTotal")?, bytes("MemAvailable")?);
    let pods: u64 = root.children().filter(Cgroup::holds_pods).map(|pods| pods.memory_held()).sum();
    Some(Percent::ratio(total.saturating_sub(available + pods), total))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cgroup::tests::Tree;

    /// The counters at `second`, when each of these cgroups has used or waited so many seconds.
    fn counters(second: u64, groups: &[(&str, u64)]) -> Counters {
        let tree = Tree::v2();
        for (group, seconds) in groups {
            let count = seconds * 1_000_000;
            tree.put(&format!("{group}/cpu.stat"), &format!("usage_usec {count}\nuser_usec 0"));
            tree.put(
                &format!("{group}/io.pressure"),
                &format!("some avg10=0.00 total={count}\nfull total=0"),
            );
        }
        let gauges = Gauges { cpu: true, memory: false, io: true };
        Counters {
            at: Duration::from_secs(second),
            ..Counters::read(&tree.root(), gauges).unwrap()
        }
    }

    #[test]
    fn pods_and_their_runtime_are_not_the_desktops_load() {
        let before = counters(0, &[("system.slice", 0), ("user.slice", 5), ("machine.slice", 99)]);
        let after = counters(
            10,
            &[
                ("kubepods.slice", 10),
                ("system.slice", 9),
                ("system.slice/containerd.service", 7),
                ("system.slice/backup.service", 2),
                ("user.slice", 8),
            ],
        );
        assert_eq!(after.cpu_since(&before, 2), Some(Percent::from_whole(25)));
        assert_eq!(after.io_since(&before), Some(Percent::from_whole(30)));
    }

    #[test]
    fn nor_is_their_memory() {
        let tree = Tree::v2();
        tree.put("kubepods/memory.stat", "anon 204800\nfile 999999\nshmem 102400\n");
        let info = "MemTotal:  1000 kB\nMemFree: 1 kB\nMemAvailable:   500 kB\n";
        assert_eq!(memory(info, &tree.root()), Some(Percent::from_whole(20)));
    }
}
