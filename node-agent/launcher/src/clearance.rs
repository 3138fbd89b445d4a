//! Whether job code may run, which only the desktop's agent can say.

use std::{thread, time::Duration};

use anyhow::{Context, bail};
use gleaner_protocol::go;
use signal_hook::{
    consts::SIGTERM,
    iterator::{SignalsInfo, exfiltrator::WithOrigin},
    low_level::siginfo::{Cause, Origin, Sent},
};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep, timeout},
};

use crate::processes::Processes;

const GO: i32 = go::SIGNAL.as_raw();
const HOLD: i32 = go::HOLD.as_raw();

/// How long to wait for the first go, after which the job is better off elsewhere.
const FIRST_GO_LIMIT: Duration = Duration::from_secs(30);
/// How long a stopped job keeps its memory while its agent is away.
const ABSENCE_LIMIT: Duration = Duration::from_mins(5);

/// The agent's word as it stands.
#[derive(Clone)]
pub struct Clearance(watch::Receiver<bool>);

impl Clearance {
    /// Returns at a moment when job code may run.
    pub async fn granted(&self) {
        self.becomes(true).await;
    }

    /// Returns when job code has been allowed to run for `duration` in all.
    pub async fn has_lasted(&self, mut duration: Duration) {
        loop {
            self.becomes(true).await;
            let since = Instant::now();
            tokio::select! {
                () = sleep(duration) => return,
                () = self.becomes(false) => duration = duration.saturating_sub(since.elapsed()),
            }
        }
    }

    async fn becomes(&self, cleared: bool) {
        if self.0.clone().wait_for(|&now| now == cleared).await.is_err() {
            // The launcher is on its way out.
            std::future::pending::<()>().await;
        }
    }
}

/// Receives the signals that come from outside the container.
pub struct Listener {
    signals: mpsc::Receiver<i32>,
    cleared: watch::Sender<bool>,
}

impl Listener {
    /// Starts to listen, and then takes the name that tells the agent so.
    pub fn start() -> anyhow::Result<(Self, Clearance)> {
        let mut arriving = SignalsInfo::<WithOrigin>::new([GO, HOLD, SIGTERM])
            .context("cannot listen for signals")?;
        let (sender, signals) = mpsc::channel(1);
        thread::spawn(move || {
            let mut trusted = arriving.forever().filter(is_from_outside);
            trusted.try_for_each(|origin| sender.blocking_send(origin.signal))
        });
        rustix::thread::set_name(go::LISTENER).context("cannot name the launcher")?;
        let (cleared, clearance) = watch::channel(false);
        Ok((Self { signals, cleared }, Clearance(clearance)))
    }

    /// Stops job code whenever the agent falls silent, and lets it go on when
    /// the agent is back. Returns when the pod is being deleted.
    pub async fn enforce(mut self, processes: &Processes) -> anyhow::Result<()> {
        let mut limit = FIRST_GO_LIMIT;
        loop {
            let cleared = *self.cleared.borrow();
            let patience = if cleared { go::LIFETIME } else { limit };
            match timeout(patience, self.signals.recv()).await {
                Ok(None | Some(SIGTERM)) => return Ok(()),
                Ok(Some(GO)) if !cleared => {
                    processes.resume_all();
                    self.cleared.send_replace(true);
                }
                Ok(Some(HOLD)) | Err(_) if cleared => {
                    processes.stop_all();
                    self.cleared.send_replace(false);
                    limit = ABSENCE_LIMIT;
                }
                Ok(Some(_)) => {}
                Err(_) => bail!("the desktop's agent has not said go for {limit:?}"),
            }
        }
    }
}

/// A job can queue a signal with any sender written in it, but the kernel
/// itself fills in the sender of a plain `kill`.
fn is_from_outside(origin: &Origin) -> bool {
    origin.cause == Cause::Sent(Sent::User) && origin.process.is_some_and(|sender| sender.pid == 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn time_without_clearance_does_not_count() {
        let (cleared, clearance) = watch::channel(false);
        let start = Instant::now();
        tokio::spawn(async move {
            for (seconds, word) in [(5, true), (4, false), (100, true), (1000, false)] {
                sleep(Duration::from_secs(seconds)).await;
                cleared.send_replace(word);
            }
        });
        Clearance(clearance).has_lasted(Duration::from_secs(10)).await;
        assert_eq!(start.elapsed().as_secs(), 5 + 4 + 100 + 6);
    }
}
