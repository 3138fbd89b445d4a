//! Confirms reservations, and keeps standing clusters at their size.

use std::cmp::Reverse;

use gleaner_units::{Instant, Percent, Span};

use super::{Planner, State, Work, promises::overlap};
use crate::{
    Cause, Grant, HostId, Kind, Ticket,
    classes::{Share, Shares, total},
    options::WEEK,
    risk::RiskMeter,
    timeline::Booking,
    tolerance::Tolerance,
};

impl Planner {
    /// Confirms a new reservation only if that delays no promise.
    pub(super) fn answer_reservations(&mut self) {
        for ticket in self.clusters_where(|state| *state == State::Applied) {
            let (work @ Work { request, scope, .. }, span) =
                (&self.work[&ticket], self.reserved_span(ticket));
            if matches!(request.kind, Kind::Reservation { is_confirmed: true, .. }) {
                self.book_reservation(ticket);
            } else if let Some(shares) = self.capacity.select_hosts(
                work,
                &self.capacity.usable(*scope, span),
                span,
                self.capacity.requirements(work, request.max_risk),
            ) {
                let booking = Booking { span, shares };
                if let Some(Work { request, .. }) = self.work.get_mut(&ticket) {
                    let cost = self.capacity.cost(request, &booking);
                    self.capacity.spend(request, cost);
                }
                self.book(ticket, booking);
            } else {
                let from = |time| {
                    let first = self
                        .capacity
                        .option_among(work, Percent::ALL, time..=Instant::NEVER)
                        .ok()?
                        .span
                        .from;
                    let (limit, starts) = (request.max_risk, first..=first + WEEK);
                    if self.capacity.has_terms(request) {
                        return self.capacity.best_priced_option(
                            work,
                            Tolerance::exactly(limit),
                            starts,
                        );
                    }
                    self.capacity.option_among(work, limit, starts).ok()
                };
                let earliest = from(span.from).or_else(|| from(self.capacity.now()));
                self.set_state(
                    ticket,
                    State::Declined { earliest: earliest.map(|option| option.span.from) },
                );
            }
        }
    }

    /// Books a confirmed reservation on as many hosts as it can get. The reservation must have no booking.
    pub(super) fn book_reservation(&mut self, ticket: Ticket) {
        let (Work { request, scope, .. }, span) = (&self.work[&ticket], self.reserved_span(ticket));
        let most = self.capacity.allowed(request, span).clamp(request.fewest(), request.most());
        let (scope, fewest, hosts) = (*scope, request.fewest(), 1..=most);
        let find = |this: &Self| {
            this.capacity
                .place(scope, &this.replacements(&this.work[&ticket], span), &hosts)
                .unwrap_or_default()
        };
        self.acquire_hosts(span, fewest, find, |this, shares| {
            this.book(ticket, Booking { span, shares });
        });
    }

    /// Finds hosts for the reservations and standing clusters that have too few.
    pub(super) fn replenish(&mut self) {
        for ticket in
            self.clusters_where(|state| matches!(state, State::Booked | State::Granted(_)))
        {
            match &self.work[&ticket] {
                Work { state: State::Granted(grant), .. } => {
                    self.replace_lost(ticket, &grant.clone());
                }
                Work { request, .. } => {
                    let is_short = self
                        .bookings
                        .get(&ticket)
                        .is_some_and(|booking| total(&booking.shares) < request.fewest());
                    if is_short && self.capacity.has_slack && self.unbook(ticket).is_some() {
                        self.book_reservation(ticket);
                    }
                }
            }
        }
    }

    /// Replaces a cluster's lost hosts. A lost host stays in the grant until a replacement is found, since it may come back
    /// first.
    fn replace_lost(&mut self, ticket: Ticket, grant: &Grant) {
        let (Work { request, .. }, span) =
            (&self.work[&ticket], Span { from: self.capacity.now(), until: grant.until });
        let (mut lost, mut kept): (Vec<HostId>, Vec<_>) =
            grant.hosts.iter().partition(|&&host| self.capacity.is_lost(host));
        // Under limits or prices, the cluster does not grow past what it was granted.
        let most = if self.capacity.has_terms(request) {
            grant.hosts.len().max(request.fewest())
        } else {
            request.most()
        };
        let needed = request.fewest().saturating_sub(kept.len());
        if kept.len() >= most || self.capacity.vacancies == 0 || span.from >= span.until {
            return;
        }
        let (beside, bounds) = (kept.clone(), request.bounds());
        let find = |this: &Self| this.nearest(&this.work[&ticket], grant, &beside, (most, span));
        self.acquire_hosts(span, needed, find, |this, shares| {
            if shares.is_empty() {
                return;
            }
            kept.extend(this.capacity.pick_hosts(&this.work[&ticket], &shares, |_| true));
            // A cluster that had lost every host may have moved to another domain.
            let group = |host| {
                this.capacity.class_index.group(this.capacity.class_index.class_of(host), bounds)
            };
            let (home_group, room) = (group(kept[0]), most - kept.len());
            kept.extend(lost.extract_if(.., |host| group(*host) == home_group).take(room));
            kept.sort_by_key(|&host| (this.capacity.class_index.class_of(host), host));
            let grant = Grant { hosts: kept, until: grant.until };
            this.capacity.add_tenant(ticket, &grant, None);
            this.capacity.remove_tenant(ticket, &lost);
            this.set_state(ticket, State::Granted(grant));
        });
    }

    /// Returns vacant hosts to add to `kept`, the closest first. If `kept` is empty, any group with enough hosts will do.
    fn nearest(
        &self,
        work @ Work { request, scope, .. }: &Work,
        grant: &Grant,
        kept: &[HostId],
        (most, span): (usize, Span),
    ) -> Shares {
        let (class_index, bounds) = (&self.capacity.class_index, request.bounds());
        let mut available_now = self.capacity.available_now(self.replacements(work, span));
        let anywhere = kept
            .is_empty()
            .then(|| self.capacity.place(*scope, &available_now, &(request.fewest()..=most)))
            .flatten();
        let Some(&first) = kept.first().or(grant.hosts.first()).filter(|_| anywhere.is_none())
        else {
            return anywhere.unwrap_or_default();
        };
        available_now.retain(|&(class, _)| {
            class_index.group(class, bounds)
                == class_index.group(class_index.class_of(first), bounds)
        });
        let closeness = |&(class, _): &Share| -> usize {
            let paths = kept.iter().flat_map(|&host| {
                class_index[class_index.class_of(host)].path.iter().zip(&class_index[class].path)
            });
            paths.filter(|(theirs, own)| theirs == own && own.is_named).count()
        };
        available_now.sort_by_cached_key(|share| {
            (class_index[share.0].wiring.is_slow, Reverse(closeness(share)))
        });
        let mut wanted = most - kept.len();
        available_now.retain_mut(|(_, count)| {
            *count = wanted.min(*count);
            wanted -= *count;
            *count > 0
        });
        available_now
    }

    /// Returns the hosts that may serve as replacements. Replacements can displace promises, so another department's hosts are
    /// excluded.
    fn replacements(&self, work: &Work, span: Span) -> Shares {
        let mut usable = self.capacity.usable(work.scope, span);
        usable.retain(|&(class, _)| !self.capacity.is_outside_department(&work.request, class));
        usable
    }

    /// Passes the hosts that `find` returns to `take`. If fewer than `needed` are free, it displaces promises to get more.
    fn acquire_hosts(
        &mut self,
        span: Span,
        needed: usize,
        find: impl Fn(&Self) -> Shares,
        take: impl FnOnce(&mut Self, Shares),
    ) {
        let free = find(self);
        if total(&free) >= needed {
            return take(self, free);
        }
        let promises = self.bookings.iter().filter(|(ticket, booking)| {
            overlap(booking.span, span) && !self.work[ticket].request.is_reservation()
        });
        let tickets: Vec<_> = promises.map(|(&ticket, _)| ticket).collect();
        let lift = |ticket| Some((ticket, self.unbook(ticket)?, Cause::Replacement));
        let lifted = tickets.into_iter().filter_map(lift).collect();
        let all = find(self);
        take(self, if total(&all) > total(&free) { all } else { free });
        self.put_back(lifted);
    }

    /// Returns the risk of a reservation for which enough hosts are free, if that risk is too high.
    pub(super) fn reserved_risk(&self, ticket: Ticket) -> Option<Percent> {
        let (work, span) = (&self.work[&ticket], self.reserved_span(ticket));
        let shares = self.capacity.choose(
            work,
            &self.capacity.usable(work.scope, span),
            span.from,
            Percent::ALL,
        )?;
        let risk = RiskMeter::new(&self.capacity, &work.request, span.from).of_shares(&shares);
        (risk > work.request.max_risk).then_some(risk)
    }

    /// Returns the part of a reservation's time that has not yet passed.
    fn reserved_span(&self, ticket: Ticket) -> Span {
        let (request, now) = (&self.work[&ticket].request, self.capacity.now());
        let start = request.reserved_start().unwrap_or(now);
        Span { from: start.max(now), ..request.starting(start) }
    }

    fn clusters_where(&self, predicate: impl Fn(&State) -> bool) -> Vec<Ticket> {
        self.clusters.iter().filter(|ticket| predicate(&self.work[ticket].state)).copied().collect()
    }
}
