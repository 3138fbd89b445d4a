//! Receives the agent's go and hold, which arrive as signals from outside the container.

use std::{thread, time::Duration};

use anyhow::{Context, bail};
use gleaner_protocol::go;
use signal_hook::{
    consts::SIGTERM,
    iterator::{SignalsInfo, exfiltrator::WithOrigin},
    low_level::siginfo::{Cause, Origin, Sent},
};
use tokio::{sync::mpsc, time::timeout};

use crate::run_gate::RunGate;

const GO: i32 = go::SIGNAL.as_raw();
const HOLD: i32 = go::HOLD.as_raw();

/// How long to wait for the first go, after which the job is better off elsewhere.
const FIRST_GO_LIMIT: Duration = Duration::from_secs(30);
/// Extra time to wait after a timeout. After a thaw the last go has expired, while the next is still on its way from the signal
/// thread.
const DELIVERY_GRACE: Duration = Duration::from_millis(500);

pub struct Agent(mpsc::Receiver<i32>);

impl Agent {
    /// Installs the signal handlers, and then sets the process name by which the agent knows that the launcher is listening.
    pub fn listen() -> anyhow::Result<Self> {
        let mut arriving = SignalsInfo::<WithOrigin>::new([GO, HOLD, SIGTERM])
            .context("cannot listen for signals")?;
        let (sender, signals) = mpsc::channel(1);
        thread::spawn(move || {
            let mut trusted = arriving.forever().filter(is_from_outside);
            trusted.try_for_each(|origin| sender.blocking_send(origin.signal))
        });
        rustix::thread::set_name(go::LISTENER).context("cannot set the launcher's process name")?;
        Ok(Self(signals))
    }

    /// Applies the agent's signals to `run_gate`, and withdraws the go when the agent falls silent. Returns `Ok` when the pod is
    /// being deleted, and an error if the agent stays silent for too long.
    pub async fn follow_signals(mut self, run_gate: &RunGate) -> anyhow::Result<()> {
        let mut limit = FIRST_GO_LIMIT;
        loop {
            let has_go = run_gate.state().agent;
            match self.next(if has_go { go::LIFETIME } else { limit }).await {
                Some(SIGTERM) => return Ok(()),
                Some(GO) => {
                    run_gate.set_agent_allows(true);
                    limit = go::ABSENCE_LIMIT;
                }
                None if !has_go => {
                    bail!("the desktop's agent has not allowed the job to run for {limit:?}")
                }
                Some(_) | None => run_gate.set_agent_allows(false),
            }
        }
    }

    /// Waits for the next signal. Unlike `awake::timeout`, this uses real time, however little CPU the launcher gets.
    async fn next(&mut self, limit: Duration) -> Option<i32> {
        match timeout(limit, self.0.recv()).await {
            Ok(signal) => signal,
            Err(_) => timeout(DELIVERY_GRACE, self.0.recv()).await.ok()?,
        }
    }
}

/// A job can queue a signal with a forged sender, but the kernel itself fills in the sender of a plain `kill`. A sender outside
/// the container has PID 0.
fn is_from_outside(origin: &Origin) -> bool {
    origin.cause == Cause::Sent(Sent::User) && origin.process.is_some_and(|sender| sender.pid == 0)
}
