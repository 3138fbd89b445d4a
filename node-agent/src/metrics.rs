//! The agent's metrics and probes. The metrics show when somebody came to the desk, so they take a token.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use gleaner_telemetry::{GIVE_BACK_BOUNDS, Question};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, gauge::Gauge, histogram::Histogram},
    registry::{Registry, Unit},
};
use tokio::{sync::Notify, time::timeout};

/// The guard waits for nothing this long.
const GUARD_LIMIT: Duration = Duration::from_secs(5);

pub struct Metrics {
    pub jobs: Gauge,
    pub can_tell: Gauge,
    pub give_backs: Histogram,
    pub failed_reports: Counter,
    /// Whether it has read its objects.
    pub is_briefed: AtomicBool,
    /// The guard answers each call.
    pub call: Notify,
    pub answer: Notify,
}

impl Metrics {
    pub fn new() -> Self {
        Self {
            jobs: Gauge::default(),
            can_tell: Gauge::default(),
            give_backs: Histogram::new(GIVE_BACK_BOUNDS),
            failed_reports: Counter::default(),
            is_briefed: AtomicBool::new(false),
            call: Notify::new(),
            answer: Notify::new(),
        }
    }

    pub async fn tell(self: Arc<Self>, question: Question) -> Result<String, &'static str> {
        match question {
            Question::Metrics => self.metrics(),
            Question::IsReady if self.is_briefed.load(Relaxed) => Ok("ready".to_owned()),
            Question::IsReady => Err("it has not heard from the API server yet"),
            Question::IsAlive => {
                let answer = self.answer.notified();
                self.call.notify_one();
                let answered = timeout(GUARD_LIMIT, answer).await;
                answered.map(|()| "alive".to_owned()).map_err(|_| "the guard does not answer")
            }
        }
    }

    fn metrics(&self) -> Result<String, &'static str> {
        let (mut all, mut text) = (Registry::with_prefix("gleaner_agent"), String::new());
        all.register("jobs", "Job pods on the desktop", self.jobs.clone());
        all.register("can_tell", "Whether it can tell if somebody is there", self.can_tell.clone());
        all.register(
            "failed_reports",
            "Writes that the API server has not taken",
            self.failed_reports.clone(),
        );
        let help = "From noticing somebody, until the jobs stood still or were gone";
        all.register_with_unit("give_back", help, Unit::Seconds, self.give_backs.clone());
        encode(&mut text, &all).map(|()| text).map_err(|_| "cannot write the metrics")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn it_is_alive_only_while_the_guard_answers_and_ready_only_once_briefed() {
        let metrics = Arc::new(Metrics::new());
        let guard = async {
            metrics.call.notified().await;
            metrics.answer.notify_waiters();
        };
        assert!(tokio::join!(metrics.clone().tell(Question::IsAlive), guard).0.is_ok());
        assert!(metrics.clone().tell(Question::IsAlive).await.is_err());
        assert!(metrics.clone().tell(Question::IsReady).await.is_err());
        metrics.is_briefed.store(true, Relaxed);
        assert!(metrics.tell(Question::IsReady).await.is_ok());
    }
}
