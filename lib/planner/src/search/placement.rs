//! Chooses which of the usable hosts a request gets: the tightest fit in the tree of domains.

use std::{cmp::Reverse, ops::RangeInclusive};

use gleaner_units::{Link, Percent};

use super::{risk::RiskMeter, work::PlanEntry};
use crate::{
    model::{Bounds, Grade},
    supply::{Capacity, Classes, Share, Shares, depth_of, total},
};

/// A difference in risk that is too small to justify a worse fit.
pub(super) const NEGLIGIBLE_RISK: f64 = 0.02;

/// Places a request whatever the risk. See [`Topology::place`].
pub(crate) fn place(
    capacity: &Capacity,
    work: &PlanEntry,
    usable: &[Share],
    hosts: RangeInclusive<usize>,
) -> Option<Shares> {
    Topology::new(capacity, work).place(usable, hosts)
}

/// The tree of domains, as one request may use it. All `usable` hosts must be in the order of the scope's members.
#[derive(Clone, Copy)]
pub(super) struct Topology<'a> {
    classes: &'a Classes,
    bounds: Bounds,
}

impl<'a> Topology<'a> {
    pub fn new(capacity: &'a Capacity, work: &PlanEntry) -> Self {
        Self { classes: &capacity.classes, bounds: work.request.bounds() }
    }

    /// Takes as many hosts as possible, from the tightest domain that has them. Among equally tight domains it prefers the faster
    /// network. Next it prefers hosts of similar speed, since every rank waits for the slowest. Last it prefers the smallest
    /// domain, which leaves large domains whole.
    pub fn place(&self, usable: &[Share], hosts: RangeInclusive<usize>) -> Option<Shares> {
        let most = self.groups(usable).map(total).max()?.min(*hosts.end());
        let hosts = Some(most).filter(|most| most >= hosts.start())?;
        if let &[(class, _)] = usable {
            return Some(vec![(class, hosts)]);
        }
        self.tightest(usable, hosts, |fitting, depth| {
            self.take_best(&fitting, depth, hosts, |_| true)
        })
    }

    /// Like [`Self::place`], at a risk of at most `limit`. Among equally tight domains, it skips those that are clearly less safe
    /// than the best.
    pub fn place_safely(
        &self,
        usable: &[Share],
        hosts: RangeInclusive<usize>,
        meter: &RiskMeter<'_>,
        limit: Percent,
    ) -> Option<Shares> {
        let is_possible = |hosts: usize| {
            self.groups(usable).any(|it| total(it) >= hosts && meter.least(it, hosts) <= limit)
        };
        let (mut hosts, mut most) = hosts.into_inner();
        if hosts > most || !is_possible(hosts) {
            return None;
        }
        while hosts < most {
            let middle = (hosts + most).div_ceil(2);
            if is_possible(middle) { hosts = middle } else { most = middle - 1 }
        }
        self.tightest(usable, hosts, |mut fitting, depth| {
            let risks: Vec<_> = fitting.iter().map(|domain| meter.least(domain, hosts)).collect();
            let nearly_least = risks.iter().min()?.as_fraction() + NEGLIGIBLE_RISK;
            let bar = Percent::from_fraction(nearly_least).min(limit);
            let mut risks = risks.into_iter();
            fitting.retain(|_| risks.next().is_some_and(|risk| risk <= bar));
            self.take_best(&fitting, depth, hosts, |shares| meter.of_shares(shares) <= bar)
                .or_else(|| Some(meter.safest(fitting.first()?, hosts)))
        })
    }

    /// Splits hosts into the groups that the request may not span.
    pub fn groups(self, usable: &[Share]) -> impl Iterator<Item = &[Share]> {
        let Self { classes, bounds } = self;
        usable.chunk_by(move |a, b| classes.group(a.0, bounds) == classes.group(b.0, bounds))
    }

    /// Offers `take` the domains with enough hosts at each depth, from the tightest to the widest, until it succeeds. If the
    /// result includes a slow port, it tries again without slow ports, and uses that result if its network is faster.
    fn tightest(
        &self,
        usable: &[Share],
        hosts: usize,
        take: impl Fn(Vec<&[Share]>, usize) -> Option<Shares>,
    ) -> Option<Shares> {
        let find = |usable: &[Share]| {
            let depths = depth_of(self.bounds.within)..self.classes[usable.first()?.0].path.len();
            depths.rev().find_map(|depth| take(self.fitting(usable, depth, hosts), depth))
        };
        let usual = find(usable)?;
        let is_slow = |share: &Share| self.classes[share.0].has_slow_port;
        if total(&usual) == 1 || !usual.iter().any(is_slow) {
            return Some(usual);
        }
        let fast_enough: Shares = usable.iter().copied().filter(|share| !is_slow(share)).collect();
        let is_faster = |other: &Shares| grade(self.classes, other) > grade(self.classes, &usual);
        find(&fast_enough).filter(is_faster).or(Some(usual))
    }

    /// Returns the domains at `depth` that have enough hosts, the smallest first.
    fn fitting<'s>(&self, usable: &'s [Share], depth: usize, hosts: usize) -> Vec<&'s [Share]> {
        let mut fitting = Vec::new();
        for parent in self.domains(usable, depth.saturating_sub(1)) {
            let around = total(parent);
            let is_named = |domain: &&[Share]| self.classes[domain[0].0].path[depth].is_named;
            for domain in
                self.domains(parent, depth).filter(is_named).filter(|it| total(it) >= hosts)
            {
                if self.bounds.link == Link::default() {
                    fitting.push((total(domain), around, domain));
                    continue;
                }
                let by_links = Self { bounds: Bounds { within: None, ..self.bounds }, ..*self };
                let groups = by_links.groups(domain).map(|group| (total(group), around, group));
                fitting.extend(groups.filter(|fit| fit.0 >= hosts));
            }
        }
        fitting.sort_by_key(|&(size, around, _)| (size, around));
        fitting.into_iter().map(|(.., domain)| domain).collect()
    }

    /// Takes acceptable hosts from one of the domains. It prefers the fastest network, and then hosts of similar speed.
    fn take_best(
        &self,
        domains: &[&[Share]],
        depth: usize,
        hosts: usize,
        is_acceptable: impl Fn(&Shares) -> bool,
    ) -> Option<Shares> {
        let take = |domains: &[&[Share]]| {
            let mut alike =
                domains.iter().filter_map(|domain| self.take_alike(domain, depth, hosts));
            (alike.find(&is_acceptable))
                .or_else(|| Some(self.take(domains.first()?, depth, hosts)).filter(&is_acceptable))
        };
        (self.fastest(domains, depth, hosts))
            .and_then(|fastest| take(&fastest.iter().map(Vec::as_slice).collect::<Vec<_>>()))
            .or_else(|| take(domains))
    }

    /// Returns the domains with the best network grade that has enough hosts, each reduced to the classes of that grade or
    /// better. Returns `None` if no grade above the worst has enough.
    fn fastest(&self, domains: &[&[Share]], depth: usize, hosts: usize) -> Option<Vec<Shares>> {
        if !self.classes.is_graded || hosts == 1 {
            return None;
        }
        let grade = |share: &Share| self.classes[share.0].grades[depth];
        let grades = domains.iter().copied().flatten().map(grade);
        let worst = grades.clone().min()?;
        let mut bar = grades.clone().max()?;
        while bar > worst {
            let good = domains.iter().map(|domain| domain.iter().filter(|it| grade(it) >= bar));
            let enough = good.filter(|good| good.clone().map(|it| it.1).sum::<usize>() >= hosts);
            let enough: Vec<Shares> = enough.map(|good| good.copied().collect()).collect();
            if !enough.is_empty() {
                return Some(enough);
            }
            bar = grades.clone().filter(|&it| it < bar).max()?;
        }
        None
    }

    /// Splits hosts into their domains at `depth`. Below the tightest level, each class counts as its own domain.
    fn domains<'s>(&self, shares: &'s [Share], depth: usize) -> impl Iterator<Item = &'s [Share]> {
        let domain = move |share: &Share| self.classes[share.0].path.get(depth);
        shares.chunk_by(move |a, b| domain(a).is_some() && domain(a) == domain(b))
    }

    /// Takes hosts from as few subdomains as possible: the largest ones whole, then the smallest that holds the rest. The shares
    /// of each subdomain are adjacent in the result.
    fn take(&self, domain: &[Share], depth: usize, mut hosts: usize) -> Shares {
        if let &[(class, _)] = domain {
            return vec![(class, hosts)];
        }
        let mut parts: Vec<_> = self.domains(domain, depth + 1).map(|it| (total(it), it)).collect();
        let mut shares = Shares::new();
        while hosts > 0 {
            let rank = |size| if size >= hosts { (0, size) } else { (1, hosts - size) };
            let Some(best) = (0..parts.len()).min_by_key(|&it| rank(parts[it].0)) else { break };
            let (size, part) = parts.remove(best);
            shares.extend(self.take(part, depth + 1, size.min(hosts)));
            hosts -= size.min(hosts);
        }
        shares
    }

    /// Like [`Self::take`], but only with hosts of similar speed. Returns `None` if there are too few, or if they span more
    /// subdomains.
    fn take_alike(&self, domain: &[Share], depth: usize, hosts: usize) -> Option<Shares> {
        let any = self.take(domain, depth, hosts);
        if have_like_speeds(self.classes, &any) {
            return Some(any);
        }
        let speed = |share: &Share| self.classes[share.0].speed;
        let is_tightest = depth + 1 == self.classes[domain[0].0].path.len();
        let spanned = |shares: &[Share]| self.domains(shares, depth + 1).count();
        let mut speeds: Vec<_> = domain.iter().map(speed).collect();
        speeds.sort_unstable();
        speeds.dedup();
        speeds.into_iter().rev().find_map(|slowest| {
            let alike: Shares =
                domain.iter().filter(|it| speed(it).is_like(slowest)).copied().collect();
            let shares = (total(&alike) >= hosts).then(|| self.take(&alike, depth, hosts))?;
            (is_tightest || spanned(&shares) <= spanned(&any)).then_some(shares)
        })
    }
}

/// How scattered a set of hosts is. Less is better, and the fields are compared in order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Spread {
    has_slow_port: bool,
    /// How many domains the hosts span at each level, from the widest.
    spanned: Vec<usize>,
    network: Reverse<Grade>,
    has_unlike_speeds: bool,
}

impl Spread {
    pub fn of(classes: &Classes, shares: &[Share]) -> Self {
        let depths = shares.first().map_or(0, |share| classes[share.0].path.len());
        let domain = |share: &Share, depth: usize| classes[share.0].path[depth];
        let spanned = |depth| shares.chunk_by(|a, b| domain(a, depth) == domain(b, depth)).count();
        Self {
            has_slow_port: total(shares) > 1 && shares.iter().any(|it| classes[it.0].has_slow_port),
            spanned: (0..depths).map(spanned).collect(),
            network: Reverse(grade(classes, shares)),
            has_unlike_speeds: !have_like_speeds(classes, shares),
        }
    }

    pub fn at_any_speed(self) -> Self {
        Self { has_unlike_speeds: false, ..self }
    }
}

fn have_like_speeds(classes: &Classes, shares: &[Share]) -> bool {
    let speeds = shares.iter().map(|share| classes[share.0].speed);
    speeds.clone().max().zip(speeds.min()).is_none_or(|(most, least)| most.is_like(least))
}

/// Returns the grade of the worst link between any two of the hosts.
fn grade(classes: &Classes, shares: &[Share]) -> Grade {
    let Some(first) = shares.first().filter(|_| total(shares) > 1) else { return Grade::default() };
    let path = |share: &Share| &classes[share.0].path;
    let shared = |share| path(first).iter().zip(path(share)).take_while(|(a, b)| a == b).count();
    let depth = shares.iter().map(shared).min().unwrap_or(1).saturating_sub(1);
    shares.iter().map(|share| classes[share.0].grades[depth]).min().unwrap_or_default()
}
