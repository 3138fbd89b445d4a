//! Chooses a request's hosts for one start time, within its limits and its funds.

use gleaner_units::{Credits, Percent, Span};

use crate::{
    capacity::Capacity,
    classes::{Share, Shares, total},
    placement::groups,
    risk::RiskMeter,
    work::Work,
};

/// The highest risk and cost that a choice of hosts may have.
#[derive(Clone, Copy)]
pub(crate) struct Requirements {
    pub risk: Percent,
    pub cost: Credits,
    /// Whether the cheaper hosts win even where they fit less tightly.
    pub prefers_cheap: bool,
}

impl Capacity {
    pub fn requirements(&self, Work { request, .. }: &Work, risk: Percent) -> Requirements {
        let prefers_cheap = self.is_priced() && request.deadline.is_some() && !request.is_elastic();
        Requirements { risk, cost: self.spendable(request).unwrap_or(Credits::MAX), prefers_cheap }
    }

    /// Chooses as many hosts from `usable` as the limits, the funds and the uplinks allow.
    pub fn select_hosts(
        &self,
        work: &Work,
        usable: &[Share],
        span: Span,
        requirements: Requirements,
    ) -> Option<Shares> {
        let request = &work.request;
        if !self.has_terms(request) {
            return self.choose(work, usable, span.from, requirements.risk);
        }
        let is_open = |share: &Share| self.is_open_to(work, share.0, span.from);
        let usable: Shares = usable.iter().copied().filter(is_open).collect();
        let allowed = self.allowed(request, span);
        self.choose_carried(work, &usable, span, |usable, most| {
            self.cheapest_fit(work, usable, most.min(allowed), span, requirements)
        })
    }

    fn cheapest_fit(
        &self,
        work: &Work,
        usable: &[Share],
        most: usize,
        span: Span,
        requirements: Requirements,
    ) -> Option<Shares> {
        let request = &work.request;
        let usual = self.choose_among(
            work,
            usable,
            &(request.fewest()..=most),
            (span.from, requirements.risk),
        )?;
        if !self.is_priced() {
            return Some(usual);
        }

        let cost = |shares: &Shares| self.cost_of(request, shares, request.paid_for(span));
        let cheapest = |hosts| {
            self.cheapest(work, usable, hosts, (span, requirements.risk))
                .filter(|shares| cost(shares) <= requirements.cost)
        };
        if cost(&usual) <= requirements.cost {
            let is_better = |other: &Shares| {
                cost(other) < cost(&usual)
                    && (requirements.prefers_cheap || self.spread(other) <= self.spread(&usual))
            };
            return cheapest(total(&usual)).filter(is_better).or(Some(usual));
        }
        let sizes: Vec<_> = (request.fewest()..=total(&usual)).collect();
        cheapest(*sizes[..sizes.partition_point(|&hosts| cheapest(hosts).is_some())].last()?)
    }

    fn cheapest(
        &self,
        work: &Work,
        usable: &[Share],
        hosts: usize,
        (span, limit): (Span, Percent),
    ) -> Option<Shares> {
        let (request, paid) = (&work.request, work.request.paid_for(span));
        let in_group = |group: &[Share]| {
            let mut priced: Vec<_> =
                group.iter().map(|&share| (self.price(request, share.0, paid), share)).collect();
            priced.sort_unstable();
            // Take all hosts of the cheaper price tiers, and the tightest fit from the last tier that is needed.
            let (mut cheaper, mut is_mixed) = (Shares::new(), false);
            priced.chunk_by(|a, b| a.0 == b.0).find_map(|tier| {
                let tier: Shares = tier.iter().map(|&(_, share)| share).collect();
                let rest = hosts.saturating_sub(total(&cheaper));
                let mixed = (!is_mixed && rest <= total(&tier)).then(|| {
                    is_mixed = true;
                    let last = self.place(work.scope, &tier, &(rest..=rest)).unwrap_or_default();
                    let mut shares = [&cheaper[..], &last].concat();
                    shares.sort_unstable();
                    shares
                });
                cheaper.extend(tier);
                cheaper.sort_unstable();
                let is_safe = |shares: &Shares| {
                    total(shares) == hosts
                        && (!self.forecast_can_delay(work)
                            || RiskMeter::new(self, request, span.from).of_shares(shares) <= limit)
                };
                mixed.filter(is_safe).or_else(|| {
                    self.choose_among(work, &cheaper, &(hosts..=hosts), (span.from, limit))
                })
            })
        };
        groups(&self.class_index, usable, self.scopes[work.scope].bounds)
            .filter_map(in_group)
            .min_by_key(|shares| (self.cost_of(request, shares, paid), self.spread(shares)))
    }
}
