//! Decides whether job code may run: only with the agent's go, only while no other host is paused, and not during a capture.

use std::{cell::Cell, time::Duration};

use anyhow::anyhow;
use tokio::{sync::watch, time::sleep};

use crate::{awake, counters, processes::Processes};

const SECOND: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GateState {
    /// Whether this desktop's agent has given its go.
    pub agent: bool,
    /// Whether all other hosts may run too.
    pub gang: bool,
    /// Whether the command is over, after which `gang` is ignored.
    alone: bool,
    /// How many captures are keeping the job stopped.
    holds: usize,
}

impl GateState {
    /// Whether the job is not paused. Captures are ignored, since they are too short to count as pauses.
    pub fn is_allowed(self) -> bool {
        self.agent && (self.gang || self.alone)
    }

    fn may_run(self) -> bool {
        self.is_allowed() && self.holds == 0
    }
}

pub struct RunGate(watch::Sender<GateState>);

/// Keeps the job stopped until it is dropped.
pub struct Hold<'a>(&'a RunGate, &'a Processes);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.0.send_modify(|state| state.holds -= 1);
        if self.0.state().may_run() {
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
        self.until(GateState::may_run).await;
    }

    pub async fn withheld(&self) {
        self.until(|state| !state.may_run()).await;
    }

    pub async fn until(&self, holds: impl Fn(GateState) -> bool) {
        // `self` owns the sender, so this cannot fail.
        self.changes().wait_for(|&state| holds(state)).await.ok();
    }

    /// Adds to `ran` the time in which job code is allowed to run.
    pub async fn count_run_time(&self, ran: &Cell<Duration>) -> ! {
        loop {
            self.granted().await;
            let step = awake::step(self.withheld()).await;
            ran.set(ran.get() + step);
        }
    }

    /// Returns when job code has been allowed to run for a total of `duration`.
    pub async fn wait_for_run_time(&self, mut duration: Duration) {
        loop {
            self.granted().await;
            tokio::select! {
                () = awake::spend(&mut duration) => return,
                () = self.withheld() => {}
            }
        }
    }

    /// Stops every process of the job while the job may not run. Returns only if the job keeps running in spite of that.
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

/// Returns when the stopped job has used a second of CPU time. A job can undo a `SIGSTOP` with a timer of its own.
async fn wait_for_cpu_use() {
    // System calls that were in progress get this long to finish.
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
        tokio::join!(run_gate.wait_for_run_time(Duration::from_secs(10)), state);
        assert_eq!(start.elapsed().as_secs(), 5 + 4 + 100 + 6);
    }
}
