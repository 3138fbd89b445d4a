//! Who occupies each host, and until when the host is expected to be taken.

use std::collections::BTreeSet;

use gleaner_units::{Duration, Instant};

use super::classes::ClassId;
use crate::model::{Absence, Cause, HostId, LATE_HOST_GRACE, Term, Ticket};

/// A sleeping host is always one waking time away from being ready. The timeline advances that ready time in steps of this
/// length.
pub(crate) const WAKE_STEP: Duration = Duration::from_secs(15);
const FIRST_SESSION_ESTIMATE: Duration = Duration::from_mins(60);

#[derive(Clone)]
pub(crate) struct Occupancy {
    pub absence: Option<Absence>,
    /// The requests that lease the host. Only shared jobs can make this more than one.
    pub tenants: Vec<(Ticket, Term)>,
    /// Until when the timeline counts the host as taken.
    pub taken_until: Instant,
    /// When the absence will have lasted longer than expected, and must be estimated again.
    review: Option<Instant>,
}

impl Occupancy {
    pub fn is_vacant(&self) -> bool {
        self.absence.is_none() && self.tenants.is_empty()
    }

    /// Recomputes `taken_until` and `review` from the absence and the tenants.
    fn update_expected_end(&mut self, now: Instant) {
        let (back, review) = match self.absence {
            None => (now, None),
            Some(Absence::Gone) => (Instant::NEVER, None),
            Some(Absence::Asleep { waking }) => (now.next(WAKE_STEP) + waking, None),
            Some(Absence::Due(time)) if now < time + LATE_HOST_GRACE => {
                (time, Some(time + LATE_HOST_GRACE))
            }
            Some(Absence::Due(time)) => doubling(time, LATE_HOST_GRACE, now),
            Some(Absence::InUse { since }) => doubling(since, FIRST_SESSION_ESTIMATE, now),
        };
        let ends = self.tenants.iter().filter_map(|(_, term)| term.end());
        self.taken_until = ends.fold(back.max(now), Instant::max);
        self.review = review;
    }

    pub fn cause(&self, host: HostId) -> Cause {
        match self.absence {
            Some(Absence::InUse { .. }) => Cause::Taken(host),
            Some(Absence::Gone) => Cause::Lost(host),
            Some(Absence::Due(_) | Absence::Asleep { .. }) => Cause::Late(host),
            None => Cause::PoolChanged,
        }
    }
}

/// The occupancy of every host, with indexes.
#[derive(Clone)]
pub(crate) struct Occupancies {
    hosts: Vec<Occupancy>,
    /// By class, the hosts with no lease and no absence. They may still be closed.
    vacant: Vec<BTreeSet<HostId>>,
    pub vacancies: usize,
    pub sleepers: BTreeSet<HostId>,
    reviews: BTreeSet<(Instant, HostId)>,
}

impl Occupancies {
    pub fn new(hosts: usize, now: Instant) -> Self {
        let vacant =
            Occupancy { absence: None, tenants: Vec::new(), taken_until: now, review: None };
        Self {
            hosts: vec![vacant; hosts],
            vacant: Vec::new(),
            vacancies: 0,
            sleepers: BTreeSet::new(),
            reviews: BTreeSet::new(),
        }
    }

    pub fn vacant(&self, class: ClassId) -> &BTreeSet<HostId> {
        &self.vacant[class.0]
    }

    /// Returns the next absence that must be estimated again, and when.
    pub fn next_review(&self) -> Option<(Instant, HostId)> {
        self.reviews.first().copied()
    }

    /// Prepares for new classes and an empty timeline. Each host must then be refreshed.
    pub(super) fn reset(&mut self, classes: usize, now: Instant) {
        self.vacant = vec![BTreeSet::new(); classes];
        self.vacancies = 0;
        for occupancy in &mut self.hosts {
            occupancy.taken_until = now;
        }
    }

    pub(super) fn set_absence(&mut self, host: HostId, absence: Option<Absence>) {
        self.hosts[host.0].absence = absence;
        if matches!(absence, Some(Absence::Asleep { .. })) {
            self.sleepers.insert(host);
        } else {
            self.sleepers.remove(&host);
        }
    }

    pub(super) fn set_tenant(&mut self, host: HostId, ticket: Ticket, term: Option<Term>) {
        let tenants = &mut self.hosts[host.0].tenants;
        tenants.retain(|&(tenant, _)| tenant != ticket);
        if let Some(term) = term {
            tenants.push((ticket, term));
        }
    }

    /// Updates a host's expected end and the indexes. Returns until when the host was taken before.
    pub(super) fn refresh(&mut self, host: HostId, class: ClassId, now: Instant) -> Instant {
        let occupancy = &mut self.hosts[host.0];
        let before = occupancy.taken_until.max(now);
        if let Some(review) = occupancy.review {
            self.reviews.remove(&(review, host));
        }
        occupancy.update_expected_end(now);
        self.reviews.extend(occupancy.review.map(|review| (review, host)));
        if occupancy.is_vacant() {
            self.vacancies += usize::from(self.vacant[class.0].insert(host));
        } else {
            self.vacancies -= usize::from(self.vacant[class.0].remove(&host));
        }
        before
    }
}

impl std::ops::Index<HostId> for Occupancies {
    type Output = Occupancy;

    fn index(&self, host: HostId) -> &Occupancy {
        &self.hosts[host.0]
    }
}

/// Estimates the end of an absence by doubling `length` until the end is in the future. Otherwise a desktop that is in use for
/// days would keep a booking, and all its other hosts, waiting from one hour to the next.
fn doubling(since: Instant, mut length: Duration, now: Instant) -> (Instant, Option<Instant>) {
    while since + length <= now {
        length = length + length;
    }
    (since + length, Some(since + length))
}
