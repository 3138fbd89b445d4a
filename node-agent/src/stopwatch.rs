//! Times a give-back: how long the jobs take to freeze or die after a person is noticed.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::{cgroup::Cgroup, verdict::Treatment};

const LONGEST: Duration = Duration::from_mins(1);

/// Started at every event while jobs run, before it is known whether the event was caused by a person.
pub struct Stopwatch {
    started: Instant,
    pods: Vec<Cgroup>,
}

impl Stopwatch {
    pub fn start(running: Vec<Cgroup>) -> Option<Self> {
        (!running.is_empty()).then(|| Self { started: Instant::now(), pods: running })
    }

    /// Waits until the kernel has frozen or killed the pods, and returns the total time.
    pub async fn stop(self, treatment: Treatment) -> Duration {
        let has_obeyed = |pod: &Cgroup| {
            let events = pod.read_core("cgroup.events").unwrap_or_default();
            // A thread that waits for a shared file never counts as frozen, though it would freeze before it ran any code.
            let is_still = || events.contains("frozen 1") || !pod.has_runnable_thread();
            // A pause may end before the freeze is complete.
            let is_thawed = || pod.read_core("cgroup.freeze").is_ok_and(|it| it.starts_with('0'));
            !events.contains("populated 1")
                || (treatment == Treatment::Freeze && (is_still() || is_thawed()))
        };
        while self.started.elapsed() < LONGEST && !self.pods.iter().all(has_obeyed) {
            sleep(self.started.elapsed() / 10).await;
        }
        self.started.elapsed()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::cgroup::tests::Tree;

    #[tokio::test]
    async fn a_pause_is_done_when_the_pod_is_frozen_and_a_vacating_only_when_it_is_empty() {
        let tree = Tree::hybrid();
        tree.put("unified/pod/cgroup.freeze", "1");
        tree.put("unified/pod/job/cgroup.threads", &rustix::thread::gettid().to_string());
        let cases = [
            ("populated 1\nfrozen 0", [false, false]),
            ("populated 1\nfrozen 1", [true, false]),
            ("populated 0\nfrozen 0", [true, true]),
        ];
        for (events, expected) in cases {
            tree.put("unified/pod/cgroup.events", events);
            let is_done = |treatment| {
                let watch = Stopwatch::start(vec![tree.root().child("pod")]).unwrap();
                watch.stop(treatment).now_or_never().is_some()
            };
            assert_eq!([Treatment::Freeze, Treatment::Vacate].map(is_done), expected, "{events}");
        }
        tree.put("unified/pod/cgroup.events", "populated 1\nfrozen 0");
        tree.put("unified/pod/job/cgroup.threads", "");
        let watch = Stopwatch::start(vec![tree.root().child("pod")]).unwrap();
        assert!(watch.stop(Treatment::Freeze).now_or_never().is_some());
    }
}
