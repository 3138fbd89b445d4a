//! Which of the usable hosts a request gets: the tightest fit in the tree of domains.

use std::ops::RangeInclusive;

use gleaner_units::Percent;

use crate::{
    Level,
    pool::{Pool, Share, Shares, depth_of, total},
    risk::Gauge,
};

/// A difference in risk that is not worth a worse fit.
pub(crate) const SLIGHT: f64 = 0.02;

/// Takes as many hosts as it can from the tightest domain that has them. Among
/// those it prefers hosts of like speed, since every rank waits for the
/// slowest, and then the smallest domain, which leaves large ones whole.
///
/// `usable` is in the pool's order.
pub(crate) fn place(
    pool: &Pool,
    usable: &[Share],
    hosts: &RangeInclusive<usize>,
    within: Option<Level>,
) -> Option<Shares> {
    let hosts = Some(groups(pool, usable, within).map(total).max()?.min(*hosts.end()))
        .filter(|most| most >= hosts.start())?;
    if let &[(class, _)] = usable {
        return Some(vec![(class, hosts)]);
    }
    depths(pool, usable, within).find_map(|depth| {
        let fitting = fitting(pool, usable, depth, hosts);
        let alike = fitting.iter().find_map(|domain| take_alike(pool, domain, depth, hosts));
        alike.or_else(|| Some(take(pool, fitting.first()?, depth, hosts)))
    })
}

/// The same at a risk of at most `limit`. Of equally tight domains, it passes over those that are clearly less safe than the best.
pub(crate) fn place_safely(
    pool: &Pool,
    usable: &[Share],
    hosts: &RangeInclusive<usize>,
    within: Option<Level>,
    (gauge, limit): (&Gauge<'_>, Percent),
) -> Option<Shares> {
    let least_risk = |domain: &[Share], hosts| gauge.of_shares(&gauge.safest(domain, hosts));
    let is_possible = |hosts: usize| {
        groups(pool, usable, within)
            .any(|group| total(group) >= hosts && least_risk(group, hosts) <= limit)
    };
    let (mut hosts, mut most) =
        (Some(*hosts.start()).filter(|&fewest| is_possible(fewest))?, *hosts.end());
    while hosts < most {
        let middle = (hosts + most).div_ceil(2);
        if is_possible(middle) { hosts = middle } else { most = middle - 1 }
    }
    depths(pool, usable, within).find_map(|depth| {
        let mut fitting: Vec<_> = fitting(pool, usable, depth, hosts)
            .into_iter()
            .map(|domain| (domain, least_risk(domain, hosts)))
            .collect();
        let best = fitting.iter().map(|&(_, risk)| risk).min()?;
        let bar = Percent::from_fraction(best.as_fraction() + SLIGHT).min(limit);
        fitting.retain(|&(_, risk)| risk <= bar);
        let is_safe = |shares: &Shares| gauge.of_shares(shares) <= bar;
        let mut alike =
            fitting.iter().filter_map(|(domain, _)| take_alike(pool, domain, depth, hosts));
        let (smallest, _) = fitting.first()?;
        let tight = alike
            .find(is_safe)
            .or_else(|| Some(take(pool, smallest, depth, hosts)).filter(is_safe));
        Some(tight.unwrap_or_else(|| gauge.safest(smallest, hosts)))
    })
}

pub(crate) fn groups<'a>(
    pool: &'a Pool,
    usable: &'a [Share],
    within: Option<Level>,
) -> impl Iterator<Item = &'a [Share]> {
    usable.chunk_by(move |a, b| pool.group(a.0, within) == pool.group(b.0, within))
}

/// From the tightest.
fn depths(pool: &Pool, usable: &[Share], within: Option<Level>) -> impl Iterator<Item = usize> {
    (depth_of(within)..pool[usable[0].0].path.len()).rev()
}

/// The domains at a depth that have enough, the smallest first.
fn fitting<'a>(
    pool: &'a Pool,
    usable: &'a [Share],
    depth: usize,
    hosts: usize,
) -> Vec<&'a [Share]> {
    let mut fitting = Vec::new();
    for parent in domains(pool, usable, depth.saturating_sub(1)) {
        let around = total(parent);
        let named =
            domains(pool, parent, depth).filter(|domain| pool[domain[0].0].path[depth].is_named);
        fitting.extend(
            named.map(|domain| (total(domain), around, domain)).filter(|fit| fit.0 >= hosts),
        );
    }
    fitting.sort_by_key(|&(size, around, _)| (size, around));
    fitting.into_iter().map(|(.., domain)| domain).collect()
}

fn domains<'a>(
    pool: &'a Pool,
    shares: &'a [Share],
    depth: usize,
) -> impl Iterator<Item = &'a [Share]> {
    // Below the tightest level, each class is a part of its own.
    shares.chunk_by(move |a, b| {
        pool[a.0].path.get(depth).is_some_and(|&domain| domain == pool[b.0].path[depth])
    })
}

/// Spans as few of a domain's parts as it can: the largest ones whole, then
/// the smallest that holds the rest. Each part's shares stand together.
fn take(pool: &Pool, domain: &[Share], depth: usize, mut hosts: usize) -> Shares {
    if let &[(class, _)] = domain {
        return vec![(class, hosts)];
    }
    let mut parts: Vec<_> =
        domains(pool, domain, depth + 1).map(|part| (total(part), part)).collect();
    let mut shares = Shares::new();
    while hosts > 0 {
        let rank = |size| if size >= hosts { (0, size) } else { (1, hosts - size) };
        let Some(best) = (0..parts.len()).min_by_key(|&part| rank(parts[part].0)) else { break };
        let (size, part) = parts.remove(best);
        shares.extend(take(pool, part, depth + 1, size.min(hosts)));
        hosts -= size.min(hosts);
    }
    shares
}

/// The same of hosts whose speeds are alike, if that spans no more parts.
fn take_alike(pool: &Pool, domain: &[Share], depth: usize, hosts: usize) -> Option<Shares> {
    let speed = |share: &Share| pool[share.0].speed;
    let any = take(pool, domain, depth, hosts);
    if any.iter().map(speed).max()?.is_like(any.iter().map(speed).min()?) {
        return Some(any);
    }
    let is_tightest = depth + 1 == pool[domain[0].0].path.len();
    let spanned = |shares: &[Share]| domains(pool, shares, depth + 1).count();
    let mut speeds: Vec<_> = domain.iter().map(speed).collect();
    speeds.sort_unstable();
    speeds.dedup();
    speeds.into_iter().rev().find_map(|slowest| {
        let alike: Shares =
            domain.iter().filter(|share| speed(share).is_like(slowest)).copied().collect();
        let shares = (total(&alike) >= hosts).then(|| take(pool, &alike, depth, hosts))?;
        (is_tightest || spanned(&shares) <= spanned(&any)).then_some(shares)
    })
}
