//! The loop that protects the person at the desk. It needs nothing but the desktop.

use std::{collections::BTreeSet, path::Path, pin::pin, time::Duration};

use futures::{Stream, StreamExt};
use gleaner_crds::Terms;
use gleaner_protocol::go;
use rustix::time::{ClockId, clock_gettime};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tracing::{error, info};

use crate::{
    cgroup::Hierarchy,
    guests::Guests,
    record::{Record, RecordFile},
    verdict::{Judgement, Presence, judge},
};

/// How often to look for the launcher of a pod that is starting. The kubelet
/// would tell of it only a second later.
const ARRIVAL_CHECK: Duration = Duration::from_millis(25);

/// What the guard is told of the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Briefing {
    pub terms: Option<Terms>,
    /// The UIDs of the job pods placed on this desktop.
    pub job_pods: BTreeSet<String>,
}

pub struct Guard {
    guests: Guests,
    record: RecordFile,
    terms: Option<Terms>,
    quiet_since: Option<Duration>,
    next_go: Instant,
}

impl Guard {
    pub fn new(hierarchy: Hierarchy, state: &Path) -> Self {
        let (record, Record { terms, quiet_since, guests }) = RecordFile::open(state);
        let guests = Guests::resume(hierarchy, guests);
        Self { guests, record, terms, quiet_since, next_go: Instant::now() }
    }

    /// Acts on each judgement before it publishes it. When the briefings end the
    /// agent is leaving, and no job may run unwatched.
    pub async fn run(
        mut self,
        readings: impl Stream<Item = Presence>,
        mut briefings: watch::Receiver<Option<Briefing>>,
        judgements: watch::Sender<Option<Judgement>>,
    ) {
        let mut readings = pin!(readings);
        let Some(mut presence) = readings.next().await else { return };
        loop {
            if let Some(briefing) = briefings.borrow_and_update().clone() {
                self.terms = briefing.terms;
                self.guests.expect(briefing.job_pods);
            }
            let (judgement, next_look) = self.look(&presence);
            if judgements.borrow().as_ref() != Some(&judgement) {
                info!(verdict = ?judgement.verdict, lends = judgement.lends());
                judgements.send_replace(Some(judgement));
            }
            tokio::select! {
                biased;
                Some(reading) = readings.next() => presence = reading,
                briefed = briefings.changed() => if briefed.is_err() {
                    return self.guests.hold();
                },
                () = sleep(next_look.unwrap_or(Duration::MAX)) => {}
            }
        }
    }

    /// Judges and acts, and says how soon to look again if nothing happens.
    fn look(&mut self, presence: &Presence) -> (Judgement, Option<Duration>) {
        let now = since_boot();
        self.quiet_since = self.quiet_since.or(Some(now)).filter(|_| *presence == Presence::Nobody);
        let quiet_for = now.saturating_sub(self.quiet_since.unwrap_or(now));
        let (judgement, changes_in) = judge(presence, quiet_for, self.terms.as_ref());
        if !judgement.lends() {
            self.guests.vacate();
            self.save();
            let retry = (!self.guests.uids().is_empty()).then_some(go::INTERVAL);
            return (judgement, retry.into_iter().chain(changes_in).min());
        }
        (judgement, self.lend())
    }

    fn lend(&mut self) -> Option<Duration> {
        if self.guests.receive_arrivals() {
            self.next_go = Instant::now();
        }
        // No pod is told to go before a successor could find it.
        let saved = self.save();
        if self.next_go <= Instant::now() {
            if saved {
                self.guests.say_go();
            }
            self.next_go = Instant::now() + go::INTERVAL;
        }
        if self.guests.are_expected() {
            return Some(ARRIVAL_CHECK);
        }
        (!self.guests.uids().is_empty()).then(|| self.next_go.duration_since(Instant::now()))
    }

    fn save(&mut self) -> bool {
        let (terms, quiet_since) = (self.terms.clone(), self.quiet_since);
        let saved = self.record.save(Record { terms, quiet_since, guests: self.guests.uids() });
        saved.inspect_err(|cause| error!(%cause, "cannot save the agent's record")).is_ok()
    }
}

fn since_boot() -> Duration {
    clock_gettime(ClockId::Monotonic).try_into().unwrap_or_default()
}
