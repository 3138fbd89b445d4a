//! Who occupies one host, and until when the host is expected to be taken.

use gleaner_units::{Duration, Instant};

use crate::{Absence, Cause, HostId, Ticket};

/// How long a booking keeps its place while it waits for a host that is due, for example while a kubelet removes the last job's
/// pod. The startup allowance in a grant must cover this time.
pub const PATIENCE: Duration = Duration::from_mins(1);
/// A sleeping host is always one waking time away from being ready. The timeline advances that ready time in steps of this
/// length.
pub(crate) const WAKE_STEP: Duration = Duration::from_secs(15);
const FIRST_SESSION_ESTIMATE: Duration = Duration::from_mins(60);

#[derive(Clone)]
pub(crate) struct Occupancy {
    pub absence: Option<Absence>,
    /// The grants that hold the host, each with its end. Only shared jobs can make this more than one.
    pub tenants: Vec<(Ticket, Instant)>,
    /// Until when the timeline counts the host as taken.
    pub taken_until: Instant,
    /// When the absence will have lasted longer than expected, and must be estimated again.
    pub review: Option<Instant>,
}

impl Occupancy {
    pub fn new(now: Instant) -> Self {
        Self { absence: None, tenants: Vec::new(), taken_until: now, review: None }
    }

    pub fn is_vacant(&self) -> bool {
        self.absence.is_none() && self.tenants.is_empty()
    }

    /// Recomputes `taken_until` and `review` from the absence and the tenants.
    pub fn update_expected_end(&mut self, now: Instant) {
        let (back, review) = match self.absence {
            None => (now, None),
            Some(Absence::Gone) => (Instant::NEVER, None),
            Some(Absence::Asleep { waking }) => (now.next(WAKE_STEP) + waking, None),
            Some(Absence::Due(time)) if now < time + PATIENCE => (time, Some(time + PATIENCE)),
            Some(Absence::Due(time)) => doubling(time, PATIENCE, now),
            Some(Absence::InUse { since }) => doubling(since, FIRST_SESSION_ESTIMATE, now),
        };
        let ends = self.tenants.iter().map(|&(_, until)| until);
        (self.taken_until, self.review) = (ends.fold(back.max(now), Instant::max), review);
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

/// Estimates the end of an absence by doubling `length` until the end is in the future. Otherwise a desktop that is in use for
/// days would keep a booking, and all its other hosts, waiting from one hour to the next.
fn doubling(since: Instant, mut length: Duration, now: Instant) -> (Instant, Option<Instant>) {
    while since + length <= now {
        length = length + length;
    }
    (since + length, Some(since + length))
}
