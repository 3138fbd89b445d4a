//! Tells those that have no hosts where they stand. It works on a copy of the plan, beside
//! the allocator, since the estimates for a long queue take seconds and no grant may wait for them.
//!
//! Each write names the version that the copy was made from, so a late one undoes nothing.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use gleaner_common::clock::instant;
use gleaner_crds::{VirtualCluster, VirtualClusterStatus};
use gleaner_informers::{cache::is_stale, events, metadata::beside};
use gleaner_units::Instant;
use kube::{Resource, ResourceExt};
use tokio::{
    task::{JoinSet, block_in_place},
    time::{self, sleep_until},
};
use tracing::warn;

use crate::{
    Allocator,
    answer::{self, Answer, Urgency},
    book::Book,
    governance::uid,
};

/// How many statuses a second are rewritten only because the plan has shifted.
const SHIFTS: usize = 16;
/// Estimates that take longer than this are not made again until four times as long has passed.
const QUICK: Duration = Duration::from_millis(20);
/// More would slow the API server down for the grants.
const AT_ONCE: usize = 3;

/// What one cycle has decided.
pub struct Tidings {
    pub now: Instant,
    pub books: Vec<(Book, Vec<Arc<VirtualCluster>>)>,
    /// Those that needed no plan.
    pub answers: Vec<(Arc<VirtualCluster>, Answer)>,
    /// The UIDs of those that must hear nothing yet.
    pub withheld: HashSet<String>,
}

#[derive(Default)]
pub struct Herald {
    /// At most one.
    rounds: JoinSet<Round>,
    /// When the next is due, if something is left untold.
    due: Option<time::Instant>,
    shifted_at: Option<Instant>,
}

/// How one has gone.
struct Round {
    shifted_at: Option<Instant>,
    is_complete: bool,
}

/// One status that is to be written.
struct Letter {
    cluster: Arc<VirtualCluster>,
    status: VirtualClusterStatus,
    /// Why its promise has moved later, if it has.
    delay: Option<String>,
}

impl Herald {
    /// Begins a round, unless one is under way.
    pub fn offer(&mut self, allocator: &Arc<Allocator>, tidings: impl FnOnce() -> Tidings) {
        if let Some(Ok(round)) = self.rounds.try_join_next() {
            self.end(&round);
        }
        self.due = (!self.rounds.is_empty()).then(time::Instant::now);
        if self.rounds.is_empty() {
            let tidings = tidings();
            let allowance = if self.shifted_at == Some(tidings.now) { 0 } else { SHIFTS };
            self.rounds.spawn(round(allocator.clone(), tidings, allowance));
        }
    }

    /// Returns when it is ready for tidings, and in want of them.
    pub async fn wants_more(&mut self) {
        if let Some(Ok(round)) = self.rounds.join_next().await {
            self.end(&round);
        }
        match self.due {
            Some(due) => sleep_until(due).await,
            None => std::future::pending().await,
        }
        self.due = None;
    }

    fn end(&mut self, round: &Round) {
        self.shifted_at = round.shifted_at.or(self.shifted_at);
        let retry = time::Instant::now() + Duration::from(Instant::TICK);
        self.due = self.due.or((!round.is_complete).then_some(retry));
    }
}

/// Writes what is urgent, and the `allowance` nearest shifts.
async fn round(allocator: Arc<Allocator>, tidings: Tidings, allowance: usize) -> Round {
    let (began, now) = (time::Instant::now(), tidings.now);
    let (urgent, mut shifts) = block_in_place(|| letters(tidings));
    let (took, count) = (began.elapsed(), shifts.len());
    shifts.sort_by_key(|it| {
        it.status.prospect.planned_start.as_ref().map_or(Instant::NEVER, instant)
    });
    shifts.truncate(allowance);
    shifts.shrink_to_fit();

    let sendings =
        stream::iter(urgent.into_iter().chain(shifts)).map(|letter| send(&allocator, letter));
    let are_sent =
        sendings.buffer_unordered(AT_ONCE).fold(true, async |all, is_sent| all && is_sent).await;
    if took > QUICK {
        sleep_until(began + 5 * took).await;
    }
    Round { shifted_at: (count > 0).then_some(now), is_complete: are_sent && count <= allowance }
}

/// The urgent ones, and the shifts.
fn letters(Tidings { now, books, answers, withheld }: Tidings) -> (Vec<Letter>, Vec<Letter>) {
    let (mut urgent, mut shifts) = (Vec::new(), Vec::new());
    let mut sort = |cluster: &Arc<VirtualCluster>, answer: Answer, book: Option<&Book>| {
        let Some(status) = answer.news_for(cluster).filter(|_| !withheld.contains(uid(cluster)))
        else {
            return;
        };
        let pile = match answer::urgency(cluster, &status, now) {
            Urgency::Now => &mut urgent,
            Urgency::InTurn => &mut shifts,
            Urgency::Never => return,
        };
        let delay = book.filter(|_| answer::breaks_a_promise(cluster, &status, now));
        pile.push(Letter {
            cluster: cluster.clone(),
            status,
            delay: delay.map(|it| it.delay(cluster)),
        });
    };
    for (cluster, answer) in answers {
        sort(&cluster, answer, None);
    }
    for (mut book, clusters) in books {
        let answers = book.prospects(clusters.iter().map(AsRef::as_ref));
        for (cluster, answer) in
            clusters.iter().zip(answers).filter_map(|(it, answer)| Some((it, answer?)))
        {
            sort(cluster, answer, Some(&book));
        }
    }
    (urgent, shifts)
}

async fn send(allocator: &Allocator, Letter { cluster, status, delay }: Letter) -> bool {
    let promise = status.prospect.promised_start.clone();
    let written = VirtualCluster { status: Some(status), ..(*cluster).clone() };
    let is_taken = match allocator.cluster.clusters.replace_status(&written).await {
        Ok(_) => true,
        Err(cause) if is_stale(&cause) => false,
        Err(cause) => {
            warn!(namespace = cluster.namespace(), name = cluster.name_any(), %cause, "cannot answer");
            false
        }
    };
    // The cause of a broken promise is named in an Event, on the job if there is one.
    if let Some((told, cause)) = answer::promise_of(&cluster).zip(delay).filter(|_| is_taken) {
        let caches = &allocator.cluster;
        let fate =
            promise.map_or("is withdrawn".to_owned(), |new| format!("has moved to {}", new.0));
        let job = cluster
            .spec
            .job
            .as_ref()
            .and_then(|_| caches.job(&beside(&*cluster, &cluster.name_any())));
        let about = job.map_or_else(|| cluster.object_ref(&()), |job| job.object_ref(&()));
        let message = format!("Its promised start of {} {fate}: {cause}.", told.0);
        events::record(&caches.client, about, true, ("PromiseDelayed", &message));
    }
    is_taken
}
