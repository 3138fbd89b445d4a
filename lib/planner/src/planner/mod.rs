//! The planner's state, the calls that change it, and the steps of a planning pass.

mod accounting;
mod backfill;
mod elastic;
mod forecast;
mod outlook;
mod promises;
mod quoting;
mod saved_plan;
mod sharing;
mod standing;
mod starting;
mod waking;

use std::collections::{BTreeMap, BTreeSet};

pub use accounting::Rate;
use gleaner_units::{Duration, Instant, Span};
pub use outlook::{Blocker, Outlook, Wait};
pub use quoting::{Choice, Shortfall};
pub use saved_plan::{Booked, Plan};

use crate::{
    Absence, Backfill, Cause, Grant, HostId, Kind, Offer, PATIENCE, Request, Rules, Ticket,
    capacity::Capacity,
    classes::ClassId,
    occupancy::WAKE_STEP,
    queue::Queue,
    scope::ScopeId,
    timeline::Booking,
    work::{State, Work},
};

/// How often requests with a deadline or a budget are reviewed when nothing else has changed.
const COST_REVIEW_INTERVAL: Duration = Duration::from_secs(30);

/// Schedules requests on a fixed list of hosts. Report changes to it, and then call [`Planner::plan`].
#[derive(Clone)]
pub struct Planner {
    pub(crate) capacity: Capacity,
    pub(crate) work: BTreeMap<Ticket, Work>,
    pub(crate) bookings: BTreeMap<Ticket, Booking>,
    queue: Queue,
    /// Requests that had no option. They rejoin the queue when capacity is freed.
    aside: BTreeSet<Ticket>,
    /// Standing clusters and reservations.
    clusters: BTreeSet<Ticket>,
    /// Shared jobs, waiting or not.
    shared: BTreeSet<Ticket>,
    /// Elastic requests, each with the time at which it began to wait. One that loses its last host counts as having waited.
    elastic: BTreeMap<Ticket, Instant>,
    /// Requests with a deadline or a budget.
    cost_sensitive: BTreeSet<Ticket>,
    /// Whether prices or funds have changed, so that a promise may no longer be affordable.
    needs_funds_check: bool,
    /// Bookings that were made on earlier classes, and must still be carried over to the new ones.
    previous: Option<Plan>,
    /// Requests that were resubmitted while they held a grant, each with the hosts that it lost.
    resubmitted: BTreeMap<Ticket, Vec<HostId>>,
    /// New requests that have not yet been considered for a promise.
    arrivals: BTreeSet<Ticket>,
    started: Vec<Ticket>,
    has_relocated: bool,
    /// When the promises are next checked against the forecast.
    next_risk_check: Instant,
}

impl Planner {
    pub fn new(rules: Rules, offers: Vec<Offer>, now: Instant) -> Self {
        Self {
            capacity: Capacity::new(rules, offers, now),
            work: BTreeMap::new(),
            bookings: BTreeMap::new(),
            queue: Queue::new(rules),
            aside: BTreeSet::new(),
            clusters: BTreeSet::new(),
            shared: BTreeSet::new(),
            elastic: BTreeMap::new(),
            cost_sensitive: BTreeSet::new(),
            needs_funds_check: false,
            previous: None,
            resubmitted: BTreeMap::new(),
            arrivals: BTreeSet::new(),
            started: Vec::new(),
            has_relocated: false,
            next_risk_check: now,
        }
    }

    /// Advances the planner's time. A time in the past is ignored.
    pub fn advance(&mut self, now: Instant) {
        self.capacity.advance(now);
    }

    /// Whether the host is unusable for the work that holds it. A brief delay does not count.
    pub fn is_lost(&self, host: HostId) -> bool {
        self.capacity.is_lost(host)
    }

    pub fn set_absence(&mut self, host: HostId, absence: Option<Absence>) {
        if absence != self.capacity.occupancies[host.0].absence {
            self.capacity.set_absence(host, absence);
        }
    }

    /// Adds a request, replacing any request with the same ticket. If the old request held hosts, the new one gets a promise at
    /// once. An elastic request is resubmitted as it learns about its tasks, and keeps its promise if it can still use the same
    /// hosts.
    pub fn submit(&mut self, ticket: Ticket, request: Request) {
        if let Some(State::Granted(grant)) = self.state(ticket) {
            let lost = grant.hosts.iter().filter(|&&host| self.capacity.is_lost(host));
            self.resubmitted.insert(ticket, lost.copied().collect());
        }
        let state = if request.is_reservation() { State::Applied } else { State::Queued };
        let promise = self.bookings.get(&ticket).filter(|_| request.is_elastic());
        let promise = promise.map(|booking| (self.work[&ticket].scope, booking.clone()));
        self.enter(ticket, request, state);
        if let Some((_, booking)) = promise.filter(|(scope, _)| *scope == self.work[&ticket].scope)
        {
            self.book(ticket, booking);
        }
    }

    /// Records a grant that was made before this planner was created.
    pub fn hold(&mut self, ticket: Ticket, request: Request, grant: &Grant) {
        self.enter(ticket, request, State::Granted(grant.clone()));
        self.occupy_hosts(ticket, grant, Some(Cause::PoolChanged));
    }

    /// Removes a finished or withdrawn request, and releases its grant or its promise.
    pub fn remove(&mut self, ticket: Ticket) {
        self.capacity.has_slack |= self.unbook(ticket).is_some();
        let Some(work) = self.work.get_mut(&ticket) else { return };
        match std::mem::replace(&mut work.state, State::Unschedulable) {
            State::Granted(grant) => self.capacity.remove_tenant(ticket, &grant.hosts),
            _ => self.queue.leave(ticket, &work.request, work.scope),
        }
        self.recount(ticket);
        self.work.remove(&ticket);
        for tickets in
            [&mut self.aside, &mut self.clusters, &mut self.shared, &mut self.cost_sensitive]
        {
            tickets.remove(&ticket);
        }
        self.elastic.remove(&ticket);
    }

    /// Extends a grant, and returns whether that succeeded. The extra time must be open, promised to nobody and within the
    /// limits.
    pub fn extend(&mut self, ticket: Ticket, until: Instant) -> bool {
        let Some(Work { request, state: State::Granted(grant), .. }) = self.work.get_mut(&ticket)
        else {
            return false;
        };
        let mut needs = BTreeMap::<ClassId, (usize, Instant)>::new();
        for &host in &grant.hosts {
            let taken_until = self.capacity.occupancies[host.0].taken_until;
            if taken_until < until {
                let (count, from) = needs
                    .entry(self.capacity.class_index.class_of(host))
                    .or_insert((0, taken_until));
                (*count, *from) = (*count + 1, taken_until.min(*from));
            }
        }
        let has_room = needs.into_iter().all(|(class, (count, from))| {
            count <= self.capacity.timeline.free(class, Span { from, until })
        });
        let more = Span { from: grant.until.max(self.capacity.now()), until };
        let is_carried = self
            .capacity
            .timeline
            .can_carry(more, &self.capacity.loads_of_hosts(request, &grant.hosts));
        if !has_room || !is_carried || self.capacity.allowed(request, more) < grant.hosts.len() {
            return false;
        }
        grant.until = until;
        self.capacity.add_tenant(ticket, grant, None);
        self.recount(ticket);
        true
    }

    /// Updates the plan for all changes since the last call. Returns the requests that were granted hosts.
    pub fn plan(&mut self) -> Vec<Ticket> {
        // 1. Keep every booking that can be kept, and move the others.
        self.carry_over();
        self.repair();
        self.mark_owner_demand();
        self.update_price_ceilings();
        self.check_funds();
        let is_checking = self.check_risks();
        // 2. Give freed capacity to standing clusters, interrupted jobs, small jobs, and then the promises.
        self.replenish();
        self.readmit();
        if self.capacity.has_slack && self.capacity.rules.backfill == Backfill::SmallestFirst {
            self.start_due();
            self.backfill(true);
        }
        if std::mem::take(&mut self.capacity.has_slack) {
            self.compress(is_checking);
            // A promise that was moved behind others can move up only after they have, which takes a second pass.
            if std::mem::take(&mut self.has_relocated) {
                self.compress(is_checking);
            }
            self.readmit_displaced();
        } else if self.capacity.class_index.has_departments && self.capacity.vacancies > 0 {
            // A request that needs another department's hosts gets no promise, so retry it whenever hosts are vacant.
            self.readmit_displaced();
        }
        // 3. Start what is due, answer reservations, make new promises, and fill the gaps.
        loop {
            let before = self.started.len();
            self.answer_reservations();
            self.start_due();
            self.promise();
            self.arrivals.clear();
            self.mark_owner_demand();
            self.backfill(false);
            if self.started.len() == before {
                break;
            }
        }
        // 4. Lend the remaining hosts to elastic requests.
        self.lend();
        let mut started = std::mem::take(&mut self.started);
        started.retain(|&ticket| matches!(self.state(ticket), Some(State::Granted(_))));
        started
    }

    /// Returns when [`Planner::plan`] must next run, even if no change is reported.
    pub fn next_review(&self) -> Option<Instant> {
        let now = self.capacity.now();
        let starts = self.bookings.values().map(|booking| booking.span.from);
        let starts = starts.map(|start| if start > now { start } else { start + PATIENCE });
        let may_await_other_department =
            self.capacity.class_index.has_departments && !self.aside.is_empty();
        let has_demand =
            self.queue.has_unpromised() || !self.elastic.is_empty() || may_await_other_department;
        let terms = has_demand.then(|| self.next_terms(now));
        let cost_review =
            (has_demand && !self.cost_sensitive.is_empty()).then(|| now.next(COST_REVIEW_INTERVAL));
        let opening = self
            .capacity
            .class_index
            .next_opening(now)
            .filter(|_| has_demand || !self.clusters.is_empty());
        let is_waiting = has_demand || !self.bookings.is_empty();
        let check = (is_waiting && self.capacity.hazards.are_known).then_some(self.next_risk_check);
        let wake_check = ((is_waiting || !self.clusters.is_empty())
            && !self.capacity.sleepers.is_empty())
        .then(|| now.next(WAKE_STEP));
        starts
            .chain(wake_check)
            .chain(opening)
            .chain(check)
            .chain(terms.into_iter().chain(cost_review).filter(|&time| time < Instant::NEVER))
            .chain(self.revocation_times())
            .chain(self.capacity.next_review())
            .filter(|&time| time > now)
            .min()
    }

    pub fn state(&self, ticket: Ticket) -> Option<&State> {
        self.work.get(&ticket).map(|work| &work.state)
    }

    pub fn grant_of(&self, ticket: Ticket) -> Option<&Grant> {
        if let State::Granted(grant) = self.state(ticket)? { Some(grant) } else { None }
    }

    pub fn promised_start(&self, ticket: Ticket) -> Option<Instant> {
        self.bookings.get(&ticket).map(|booking| booking.span.from)
    }

    /// Why a request's promise last moved later, or was lost.
    pub fn delay(&self, ticket: Ticket) -> Option<Cause> {
        self.work.get(&ticket)?.delay
    }

    fn enter(&mut self, ticket: Ticket, request: Request, state: State) {
        self.remove(ticket);
        let scope = self.scope_for(&request);
        if request.prefers_cheap() {
            self.cost_sensitive.insert(ticket);
        }
        match request.kind {
            Kind::Exclusive => {}
            Kind::Shared => drop(self.shared.insert(ticket)),
            Kind::Elastic { .. } => drop(self.elastic.insert(ticket, self.capacity.now())),
            Kind::Standing | Kind::Reservation { .. } => drop(self.clusters.insert(ticket)),
        }
        if state == State::Queued {
            self.queue.join(ticket, &request, scope);
            self.arrivals.insert(ticket);
        }
        self.work.insert(ticket, Work::new(request, scope, state));
        self.recount(ticket);
    }

    fn scope_for(&mut self, request: &Request) -> ScopeId {
        let (scope, needs_finer_classes) =
            self.capacity.scopes.of(request, &self.capacity.offers, &self.capacity.class_index);
        if needs_finer_classes {
            self.schedule_reclassification();
        }
        scope
    }

    /// Makes the next pass rebuild the classes and the timeline, and carry the bookings over.
    fn schedule_reclassification(&mut self) {
        if self.previous.is_none() {
            // Repair any overbooking first, while its cause is still known.
            self.repair();
            self.previous = Some(self.save());
        }
    }

    /// Changes a request's state, and updates the queue to match.
    fn set_state(&mut self, ticket: Ticket, next: State) {
        let Work { request, scope, state, .. } =
            self.work.get_mut(&ticket).expect("the ticket is known");
        match next {
            _ if request.is_reservation() || *state == next => {}
            State::Queued => self.queue.join(ticket, request, *scope),
            State::Booked => self.queue.promise(ticket, request, *scope),
            _ => self.queue.leave(ticket, request, *scope),
        }
        if next == State::Unschedulable {
            self.aside.insert(ticket);
        }
        *state = next;
        self.recount(ticket);
    }

    fn book(&mut self, ticket: Ticket, booking: Booking) {
        self.capacity.book(&self.work[&ticket].request, &booking);
        self.bookings.insert(ticket, booking);
        self.set_state(ticket, State::Booked);
    }

    fn unbook(&mut self, ticket: Ticket) -> Option<Booking> {
        let booking = self.bookings.remove(&ticket)?;
        self.capacity.release(&self.work[&ticket].request, &booking);
        Some(booking)
    }

    fn grant(&mut self, ticket: Ticket, grant: Grant) {
        if !self.work[&ticket].request.is_reservation() {
            self.spend(
                ticket,
                &grant.hosts,
                Span { from: self.capacity.now(), until: grant.until },
            );
        }
        let grant = self.make_revocable(ticket, grant);
        self.occupy_hosts(ticket, &grant, None);
        self.set_state(ticket, State::Granted(grant));
        self.started.push(ticket);
    }
}
