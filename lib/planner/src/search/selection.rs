//! Chooses a request's hosts for one span of time: the best placement that meets its constraints.

use std::ops::RangeInclusive;

use gleaner_units::{Credits, Duration, Percent, Span};

use super::{
    constraints::{Constraint, Constraints},
    placement::{Spread, Topology},
    work::PlanEntry,
};
use crate::supply::{Booking, Capacity, Share, Shares, total};

/// How the cost ranks the placements that a request can afford.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CostRank {
    Ignored,
    /// Cheaper hosts win if they fit as tightly.
    TieBreak,
    /// Cheaper hosts win even if they fit less tightly.
    First,
}

#[derive(Clone, Copy)]
pub(crate) struct HostChooser<'a> {
    pub constraints: Constraints<'a>,
    pub(super) cost_rank: CostRank,
}

impl<'a> HostChooser<'a> {
    pub fn new(capacity: &'a Capacity, work: &'a PlanEntry) -> Self {
        let constraints = Constraints::new(capacity, work);
        let cost_rank = match work.request.booking_deadline() {
            _ if !constraints.pricing.applies() => CostRank::Ignored,
            None => CostRank::TieBreak,
            Some(_) => CostRank::First,
        };
        Self { constraints, cost_rank }
    }

    pub fn with_max_cost(self, max_cost: Credits) -> Self {
        Self { constraints: Constraints { max_cost, ..self.constraints }, ..self }
    }

    pub fn with_max_risk(self, limit: Percent) -> Self {
        Self { constraints: self.constraints.with_max_risk(limit), ..self }
    }

    /// Whether the request would wait for cheaper hosts, or accept a looser fit to get them.
    pub fn minimizes_cost(&self) -> bool {
        self.cost_rank == CostRank::First
    }

    /// Books the best of the hosts that are usable throughout `span`.
    pub fn select(&self, span: Span) -> Option<Booking> {
        let usable = self.constraints.capacity.usable(self.constraints.work.scope, span);
        self.select_from(usable, span).ok()
    }

    /// Chooses as many hosts from `usable` as the constraints allow. The error is the constraint that leaves too few.
    pub fn select_from(&self, mut usable: Shares, span: Span) -> Result<Booking, Constraint> {
        let constraints @ Constraints { capacity, request, .. } = &self.constraints;
        let most = constraints.max_hosts(span).min(request.max_hosts());
        if most < request.min_hosts() {
            return Err(Constraint::Limits);
        }
        let mut excluded_by = None;
        usable.retain(|&(class, _)| {
            constraints.check_class(class, span.from).map_err(|it| excluded_by = Some(it)).is_ok()
        });
        let place = |usable: &[Share], most| self.place(usable, request.min_hosts()..=most, span);
        let Some(tightest) = place(&usable, most) else {
            let is_short = span.from == capacity.now()
                && self.topology().groups(&usable).all(|it| total(it) < request.min_hosts());
            let otherwise = if is_short { Constraint::FreeHosts } else { Constraint::Risk };
            return Err(excluded_by.unwrap_or(otherwise));
        };
        let usual = self.fit_funds(tightest, &usable, span).ok_or(Constraint::Funds)?;
        let spare = |uplink| capacity.timeline.spare(uplink, span);
        let choose = |usable: &[Share], most| self.fit_funds(place(usable, most)?, usable, span);
        let carried = constraints.uplinks().fit(usual, &usable, &spare, choose);
        let shares = carried.ok_or(Constraint::Bisection)?;
        constraints.check_together(&shares, span)?;
        Ok(Booking { span, shares })
    }

    /// Returns the tightest fit that is safe enough. It ignores the other constraints.
    fn place(&self, usable: &[Share], hosts: RangeInclusive<usize>, span: Span) -> Option<Shares> {
        let Constraints { capacity, request, max_risk, .. } = self.constraints;
        if !capacity.hazards.affect(request) {
            return self.topology().place(usable, hosts);
        }
        self.topology().place_safely(
            usable,
            hosts,
            &self.constraints.risk_from(span.from),
            max_risk,
        )
    }

    /// Lengthens a booking as far as possible, up to the request's `longest`. The start stays, and the number of hosts does not
    /// fall.
    pub fn stretch(mut self, mut booking: Booking) -> Booking {
        let from = booking.span.from;
        let hosts = total(&booking.shares);
        let mut most = self.constraints.request.longest.as_secs();
        if self.minimizes_cost() {
            self.constraints.max_cost = self.constraints.pricing.cost(&booking);
        }
        while let least = booking.span.until.since(from).as_secs()
            && least < most
        {
            let middle = least + (most - least).div_ceil(2);
            let span = Span { from, until: from + Duration::from_secs(middle) };
            match self.select(span).filter(|longer| total(&longer.shares) >= hosts) {
                Some(longer) => booking = longer,
                None => most = middle - 1,
            }
        }
        booking
    }

    /// Returns the `tightest` hosts, or cheaper ones if the request prefers those or cannot pay for the tightest.
    fn fit_funds(&self, tightest: Shares, usable: &[Share], span: Span) -> Option<Shares> {
        let Constraints { capacity, request, pricing, max_cost, .. } = self.constraints;
        let cost = |shares: &Shares| pricing.cost_of(shares, span);
        let cheapest = |hosts| self.cheapest(usable, hosts, span).filter(|it| cost(it) <= max_cost);
        if max_cost < Credits::MAX && cost(&tightest) > max_cost {
            let sizes: Vec<_> = (request.min_hosts()..=total(&tightest)).collect();
            let affordable = &sizes[..sizes.partition_point(|&hosts| cheapest(hosts).is_some())];
            return cheapest(*affordable.last()?);
        }
        if self.cost_rank == CostRank::Ignored {
            return Some(tightest);
        }
        let spread = |shares: &Shares| Spread::of(&capacity.classes, shares);
        let is_better = |other: &Shares| {
            cost(other) < cost(&tightest)
                && (self.minimizes_cost() || spread(other) <= spread(&tightest))
        };
        cheapest(total(&tightest)).filter(is_better).or(Some(tightest))
    }

    fn cheapest(&self, usable: &[Share], hosts: usize, span: Span) -> Option<Shares> {
        let Constraints { capacity, pricing, max_risk, .. } = self.constraints;
        let meter = self.constraints.risk_from(span.from);
        let is_safe =
            |shares: &Shares| max_risk == Percent::ALL || meter.of_shares(shares) <= max_risk;
        let in_group = |group: &[Share]| {
            let mut priced: Vec<_> =
                group.iter().map(|&it| (pricing.price(it.0, span), it)).collect();
            priced.sort_unstable();
            let mut cheaper = Shares::new();
            priced.chunk_by(|a, b| a.0 == b.0).find_map(|tier| {
                let tier: Shares = tier.iter().map(|&(_, share)| share).collect();
                // Take all hosts of the cheaper price tiers, and the tightest fit from the last tier that is needed.
                let rest = hosts.saturating_sub(total(&cheaper));
                let last = (1..=total(&tier)).contains(&rest).then_some(rest..=rest);
                let mixed =
                    last.and_then(|it| self.topology().place(&tier, it)).map(|mut shares| {
                        shares.extend(&cheaper);
                        shares.sort_unstable();
                        shares
                    });
                cheaper.extend(tier);
                cheaper.sort_unstable();
                mixed.filter(is_safe).or_else(|| self.place(&cheaper, hosts..=hosts, span))
            })
        };
        (self.topology().groups(usable).filter_map(in_group))
            .min_by_key(|it| (pricing.cost_of(it, span), Spread::of(&capacity.classes, it)))
    }

    fn topology(&self) -> Topology<'a> {
        Topology::new(self.constraints.capacity, self.constraints.work)
    }
}
