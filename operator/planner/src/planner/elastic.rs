//! Lending the hosts that no booking needs yet to elastic requests, and taking them back in time.
//!
//! A borrowed host is seated with an end that has passed. So it is not vacant, but the timeline has it free, and all
//! else is planned as if the borrowers were not there.

use std::collections::BTreeMap;

use gleaner_units::{Duration, Instant, Span};

use super::{Planner, State, Work};
use crate::{Absence, Cause, Grant, HostId, Kind, Ticket, pool::ClassId, risk::Gauge};

/// How long before a booking's start its hosts are taken back.
const NOTICE: Duration = Duration::from_secs(15);
/// Anything shorter is only the time that the last pods take to leave.
const WAIT: Duration = Duration::from_secs(10);

/// The borrowed hosts of each class, in the order in which each request got them.
type Loans = BTreeMap<ClassId, Vec<(Ticket, HostId)>>;

/// One round of sharing out.
struct Division {
    loans: Loans,
    /// By class, the hosts that are on their way to somebody: those that a last job has yet to leave.
    coming: BTreeMap<ClassId, usize>,
    /// How many hosts each request has, with those.
    counts: BTreeMap<Ticket, usize>,
}

impl Planner {
    pub(super) fn seat(&mut self, ticket: Ticket, grant: &Grant, cause: Option<Cause>) {
        let firm = if self.elastic.contains_key(&ticket) { 1 } else { usize::MAX };
        if let Some((own, borrowed)) = grant.hosts.split_at_checked(firm) {
            self.board.seat(ticket, &Grant { hosts: own.into(), until: grant.until }, cause);
            self.board.seat(
                ticket,
                &Grant { hosts: borrowed.into(), until: self.board.now() },
                None,
            );
        } else {
            self.board.seat(ticket, grant, cause);
        }
    }

    /// An elastic request keeps its first host against other work only if it has had to wait, or `is_owed` that. So it cannot starve.
    pub(super) fn soften(&mut self, ticket: Ticket, grant: Grant) -> Grant {
        let now = self.board.now();
        let is_owed =
            matches!(self.work[&ticket].request.kind, Kind::Elastic { is_owed: true, .. });
        if is_owed || self.elastic.get(&ticket).is_none_or(|&since| since + WAIT <= now) {
            return grant;
        }
        self.board.timeline.loosen(now);
        self.board.has_slack = true;
        Grant { until: now, ..grant }
    }

    pub(super) fn lend(&mut self) {
        if self.elastic.is_empty() {
            return;
        }
        let counts = self.elastic.keys().map(|&ticket| (ticket, self.hosts_of(ticket).len()));
        let mut division =
            Division { loans: self.loans(), coming: BTreeMap::new(), counts: counts.collect() };
        self.give_way(&mut division);
        let mut hungry: BTreeMap<_, _> =
            self.elastic.keys().map(|&ticket| (ticket, self.pastures(ticket))).collect();
        while let Some(ticket) = hungry.keys().copied().min_by_key(|ticket| division.counts[ticket])
        {
            if !self.feed(ticket, &hungry[&ticket], &mut division) {
                hungry.remove(&ticket);
            }
        }
    }

    /// When a host may next have to be taken back.
    pub(super) fn notices(&self) -> impl Iterator<Item = Instant> {
        let now = self.board.now();
        let bookings = self.bookings.values().filter(|_| !self.elastic.is_empty());
        let ends = self.elastic.keys().filter_map(|&ticket| Some(self.grant_of(ticket)?.until));
        let starts =
            bookings.map(|booking| booking.span.from).filter(move |&start| start >= now + NOTICE);
        starts.map(move |start| now + start.since(now + NOTICE) + Instant::TICK).chain(ends)
    }

    fn give_way(&mut self, division: &mut Division) {
        let classes: Vec<_> = division.loans.keys().copied().collect();
        for class in classes {
            for _ in self.room(class, Duration::default())..division.loans[&class].len() {
                self.revoke_from_richest(&[class], 0, division);
            }
        }
    }

    /// Finds one more host for a request that wants it: a vacant one, one that is about to be, or a richer request's.
    fn feed(
        &mut self,
        ticket: Ticket,
        pastures: &[(ClassId, usize)],
        division: &mut Division,
    ) -> bool {
        let (Work { request, .. }, count) = (&self.work[&ticket], division.counts[&ticket]);
        if !matches!(request.kind, Kind::Elastic { wanted, .. } if count < wanted) {
            return false;
        }
        let group = |class| self.board.pool.group(class, request.within);
        let home = request
            .within
            .and(self.hosts_of(ticket).first())
            .map(|&host| group(self.board.pool.class_of(host)));
        let near =
            || pastures.iter().filter(|&&(class, _)| home.is_none_or(|home| home == group(class)));
        let coming = |class| division.coming.get(&class).copied().unwrap_or(0);
        let taken = |class| division.loans.get(&class).map_or(0, Vec::len) + coming(class);
        let roomy =
            || near().filter(|&&(class, room)| taken(class) < room).map(|&(class, _)| class);

        if let Some((class, host)) =
            roomy().find_map(|class| Some((class, *self.board.vacant(class).first()?)))
        {
            self.borrow(ticket, host);
            division.loans.entry(class).or_default().push((ticket, host));
        } else {
            let full: Vec<_> = near()
                .filter(|&&(class, room)| taken(class) <= room)
                .map(|&(class, _)| class)
                .collect();
            let freeing = roomy().find(|&class| coming(class) < self.being_left(class));
            let Some(class) =
                freeing.or_else(|| self.revoke_from_richest(&full, count + 2, division))
            else {
                return false;
            };
            *division.coming.entry(class).or_default() += 1;
        }
        division.counts.insert(ticket, count + 1);
        true
    }

    /// The classes that suit a request now, the fastest first, each with how many of its hosts are free for long enough.
    fn pastures(&self, ticket: Ticket) -> Vec<(ClassId, usize)> {
        let work @ Work { request, scope, tolerance, .. } = &self.work[&ticket];
        let Kind::Elastic { gap, .. } = request.kind else { return Vec::new() };
        let (gauge, limit) = (
            Gauge::new(&self.board, request, self.board.now()),
            self.board.binding(work, tolerance.limit),
        );
        let classes = self.board.scopes[*scope].members.iter().map(|member| member.class);
        let mut pastures: Vec<_> = classes
            .map(|class| (class, self.room(class, gap)))
            .filter(|&(class, room)| {
                room > 0 && gauge.of_hosts(&self.board.pool[class].hosts[..1]) <= limit
            })
            .collect();
        pastures.sort_by_key(|&(class, _)| std::cmp::Reverse(self.board.pool[class].speed));
        pastures
    }

    fn room(&self, class: ClassId, gap: Duration) -> usize {
        let from = self.board.now();
        self.board.timeline.free(class, Span { from, until: from + gap + NOTICE })
    }

    fn being_left(&self, class: ClassId) -> usize {
        let seats = self.board.pool[class].hosts.iter().map(|host| &self.board.seats[host.0]);
        seats
            .filter(|seat| {
                seat.tenants.is_empty() && !seat.is_vacant() && seat.taken_until <= self.board.now()
            })
            .count()
    }

    /// Without a host that the timeline has taken, whether by the request itself or by somebody at the desk.
    fn loans(&self) -> Loans {
        let mut loans = Loans::new();
        for &ticket in self.elastic.keys() {
            for &host in self.hosts_of(ticket) {
                if self.board.seats[host.0].taken_until <= self.board.now() {
                    loans.entry(self.board.pool.class_of(host)).or_default().push((ticket, host));
                }
            }
        }
        loans
    }

    fn borrow(&mut self, ticket: Ticket, host: HostId) {
        let loan = Grant { hosts: vec![host], until: self.board.now() };
        self.board.seat(ticket, &loan, None);
        if let Some(grant) = self.grant_mut(ticket) {
            grant.hosts.push(host);
        } else {
            self.board.has_slack |= self.unbook(ticket).is_some();
            self.aside.remove(&ticket);
            self.transfer(ticket, State::Granted(loan));
            self.started.push(ticket);
        }
    }

    /// Takes its latest host in these classes from the request that has the most, if that is at least `least`.
    fn revoke_from_richest(
        &mut self,
        classes: &[ClassId],
        least: usize,
        division: &mut Division,
    ) -> Option<ClassId> {
        let Division { loans, counts, .. } = division;
        let of_class = |&class: &ClassId| {
            loans.get(&class).into_iter().flatten().enumerate().map(move |it| (class, it))
        };
        let richest =
            classes.iter().flat_map(of_class).max_by_key(|(_, (_, (ticket, _)))| counts[ticket]);
        let (class, (place, &(ticket, host))) =
            richest.filter(|(_, (_, (ticket, _)))| counts[ticket] >= least)?;
        loans.get_mut(&class)?.remove(place);
        *counts.get_mut(&ticket)? -= 1;

        // Its pod has yet to go.
        let now = self.board.now();
        self.board.set_absence(host, self.board.seats[host.0].absence.or(Some(Absence::Due(now))));
        self.board.unseat(ticket, &[host]);
        let grant = self.grant_mut(ticket)?;
        grant.hosts.retain(|&other| other != host);
        if grant.hosts.is_empty() {
            self.elastic
                .insert(ticket, Instant::from_unix(now.as_unix() - WAIT.as_secs().cast_signed()));
            self.transfer(ticket, State::Queued);
        }
        Some(class)
    }

    fn hosts_of(&self, ticket: Ticket) -> &[HostId] {
        self.grant_of(ticket).map_or(&[], |grant| &grant.hosts)
    }

    fn grant_mut(&mut self, ticket: Ticket) -> Option<&mut Grant> {
        if let State::Granted(grant) = &mut self.work.get_mut(&ticket)?.state {
            Some(grant)
        } else {
            None
        }
    }
}
