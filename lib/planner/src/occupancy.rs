//! Who is on one host, and until when it is expected to be taken.

use gleaner_units::{Duration, Instant};

use crate::{Absence, Cause, HostId, Ticket};

/// How long work waits in its place for a host that is due, as while a kubelet
/// removes the last job's pod. A grant's allowance for its start must cover it.
pub const PATIENCE: Duration = Duration::from_mins(1);
/// A sleeping host is always its waking time away. The timeline follows that in such steps.
pub(crate) const SLIDE: Duration = Duration::from_secs(15);
const FIRST_STAY: Duration = Duration::from_mins(60);

#[derive(Clone)]
pub(crate) struct Occupancy {
    pub absence: Option<Absence>,
    /// The grants that hold it, each with its end. Only shared jobs make it more than one.
    pub tenants: Vec<(Ticket, Instant)>,
    /// Until when the timeline has it taken.
    pub taken_until: Instant,
    /// When its absence will have outlasted what is assumed of it.
    pub review: Option<Instant>,
}

impl Occupancy {
    pub fn new(now: Instant) -> Self {
        Self { absence: None, tenants: Vec::new(), taken_until: now, review: None }
    }

    pub fn is_vacant(&self) -> bool {
        self.absence.is_none() && self.tenants.is_empty()
    }

    /// Brings `taken_until` and `review` in line with who is here.
    pub fn update_expected_end(&mut self, now: Instant) {
        let (back, review) = match self.absence {
            None => (now, None),
            Some(Absence::Gone) => (Instant::NEVER, None),
            Some(Absence::Asleep { waking }) => (now.next(SLIDE) + waking, None),
            Some(Absence::Due(time)) if now < time + PATIENCE => (time, Some(time + PATIENCE)),
            Some(Absence::Due(time)) => doubling(time, PATIENCE, now),
            Some(Absence::InUse { since }) => doubling(since, FIRST_STAY, now),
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

/// What has lasted long is expected to last longer. So a desktop at which somebody
/// stays for days cannot keep the rest of the pool waiting for it from hour to hour.
fn doubling(since: Instant, mut length: Duration, now: Instant) -> (Instant, Option<Instant>) {
    while since + length <= now {
        length = length + length;
    }
    (since + length, Some(since + length))
}
