//! Whether job code may run: only with the agent's go, only while every other host's may, and not during a capture.

use std::{cell::Cell, time::Duration};

use anyhow::anyhow;
use tokio::{sync::watch, time::sleep};

use crate::{awake, counters, processes::Processes};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GateState {
    /// This desktop's agent says go.
    pub agent: bool,
    /// No other host stands still.
    pub gang: bool,
    /// The command is over, so the other hosts have no say.
    alone: bool,
    /// How many captures hold the job still.
    holds: usize,
}

impl GateState {
    /// A capture is too short to count as a pause.
    pub fn allow(self) -> bool {
        self.agent && (self.gang || self.alone)
    }

    fn run(self) -> bool {
        self.allow() && self.holds == 0
    }
}

pub struct RunGate(watch::Sender<GateState>);

/// The job stands still until this is dropped.
pub struct Hold<'a>(&'a RunGate, &'a Processes);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.holds -= 1);
        if self.0.state().run() {
            self.1.resume_all();
        }
    }
}

impl RunGate {
    pub fn new() -> Self {
        Self(watch::Sender::new(GateState { agent: false, gang: true, alone: false, holds: 0 }))
    }

    pub fn hold<'a>(&'a self, processes: &'a Processes) -> Hold<'a> {
        self.0.send_modify(|state| state.holds += 1);
        processes.stop_all();
        Hold(self, processes)
    }

    pub fn leave_gang(&self) {
        self.0.send_modify(|state| state.alone = true);
    }

    pub fn state(&self) -> GateState {
        *self.0.borrow()
    }

    pub fn changes(&self) -> watch::Receiver<GateState> {
        self.0.subscribe()
    }

    pub fn set_agent_allows(&self, go: bool) {
        self.0.send_if_modified(|state| std::mem::replace(&mut state.agent, go) != go);
    }

    pub fn set_gang_allows(&self, run: bool) {
        self.0.send_if_modified(|state| std::mem::replace(&mut state.gang, run) != run);
    }

    /// Returns at a moment when job code may run.
    pub async fn granted(&self) {
        self.until(GateState::run).await;
    }

    pub async fn withheld(&self) {
        self.until(|state| !state.run()).await;
    }

    pub async fn until(&self, holds: impl Fn(GateState) -> bool) {
        // The sender is right here, so this cannot fail.
        self.changes().wait_for(|&state| holds(state)).await.ok();
    }

    /// Adds to `ran` the time in which job code is allowed to run.
    pub async fn count(&self, ran: &Cell<Duration>) -> ! {
        loop {
            self.granted().await;
            let step = awake::step(self.withheld()).await;
            ran.set(ran.get() + step);
        }
    }

    /// Returns when job code has been allowed to run for `duration` in all.
    pub async fn has_lasted(&self, mut duration: Duration) {
        loop {
            self.granted().await;
            tokio::select! {
                () = awake::spend(&mut duration) => return,
                () = self.withheld() => {}
            }
        }
    }

    /// Stops every process of the job while it may not run. Returns only if the job will not stay so.
    pub async fn enforce(&self, processes: &Processes) -> anyhow::Error {
        self.granted().await;
        loop {
            self.withheld().await;
            processes.stop_all();
            tokio::select! {
                () = self.granted() => processes.resume_all(),
                () = wait_for_cpu_use() => return anyhow!("the job ran on after it had been stopped"),
            }
        }
    }
}

/// Returns when the job has used the CPU in earnest. A timer of its own can undo a `SIGSTOP`.
async fn wait_for_cpu_use() {
    // Calls that were under way get this long to end.
    sleep(SECOND).await;
    let before = counters::job_cpu_time();
    while counters::job_cpu_time() < before + SECOND {
        sleep(SECOND).await;
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn time_in_which_this_host_or_another_stands_still_does_not_count() {
        let (run_gate, start) = (RunGate::new(), Instant::now());
        let state = async {
            for (seconds, agent, gang) in
                [(5, true, true), (4, true, false), (50, false, true), (50, true, true)]
            {
                sleep(Duration::from_secs(seconds)).await;
                run_gate.set_agent_allows(agent);
                run_gate.set_gang_allows(gang);
            }
        };
        tokio::join!(run_gate.has_lasted(Duration::from_secs(10)), state);
        assert_eq!(start.elapsed().as_secs(), 5 + 4 + 100 + 6);
    }
}
