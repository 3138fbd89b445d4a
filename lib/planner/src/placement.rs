//! Chooses which of the usable hosts a request gets: the tightest fit in the tree of domains.

use std::ops::RangeInclusive;

use gleaner_units::{Link, Percent};

use crate::{
    Grade,
    classes::{ClassIndex, Share, Shares, depth_of, total},
    network::Bounds,
    risk::RiskMeter,
};

/// A difference in risk that is too small to justify a worse fit.
pub(crate) const NEGLIGIBLE_RISK: f64 = 0.02;

/// Takes as many hosts as possible, from the tightest domain that has them. Among equally tight domains it prefers the faster
/// network. Next it prefers hosts of similar speed, since every rank waits for the slowest. Last it prefers the smallest domain,
/// which leaves large domains whole.
///
/// `usable` must be in the order of the scope's members.
pub(crate) fn place(
    class_index: &ClassIndex,
    usable: &[Share],
    hosts: &RangeInclusive<usize>,
    bounds: Bounds,
) -> Option<Shares> {
    let hosts = Some(groups(class_index, usable, bounds).map(total).max()?.min(*hosts.end()))
        .filter(|most| most >= hosts.start())?;
    if let &[(class, _)] = usable {
        return Some(vec![(class, hosts)]);
    }
    without_slow_ports(class_index, usable, |usable| {
        depths(class_index, usable, bounds).find_map(|depth| {
            let fitting = fitting(class_index, usable, bounds, depth, hosts);
            match fastest(class_index, &fitting, depth, hosts) {
                Some(fastest) => take_best(class_index, &fastest, depth, hosts, |_| true),
                None => take_best(class_index, &fitting, depth, hosts, |_| true),
            }
        })
    })
}

/// Like [`place`], at a risk of at most `limit`. Among equally tight domains, it skips those that are clearly less safe than the
/// best.
pub(crate) fn place_safely(
    class_index: &ClassIndex,
    usable: &[Share],
    hosts: &RangeInclusive<usize>,
    bounds: Bounds,
    (meter, limit): (&RiskMeter<'_>, Percent),
) -> Option<Shares> {
    let least_risk = |domain: &[Share], hosts| meter.of_shares(&meter.safest(domain, hosts));
    let is_possible = |hosts: usize| {
        groups(class_index, usable, bounds)
            .any(|group| total(group) >= hosts && least_risk(group, hosts) <= limit)
    };
    let (mut hosts, mut most) =
        (Some(*hosts.start()).filter(|&fewest| is_possible(fewest))?, *hosts.end());
    while hosts < most {
        let middle = (hosts + most).div_ceil(2);
        if is_possible(middle) { hosts = middle } else { most = middle - 1 }
    }
    without_slow_ports(class_index, usable, |usable| {
        depths(class_index, usable, bounds).find_map(|depth| {
            let fitting = fitting(class_index, usable, bounds, depth, hosts);
            let risks: Vec<_> = fitting.iter().map(|domain| least_risk(domain, hosts)).collect();
            let bar = Percent::from_fraction(risks.iter().min()?.as_fraction() + NEGLIGIBLE_RISK)
                .min(limit);
            let safe: Vec<_> = fitting
                .into_iter()
                .zip(risks)
                .filter(|&(_, risk)| risk <= bar)
                .map(|(it, _)| it)
                .collect();
            let is_safe = |shares: &Shares| meter.of_shares(shares) <= bar;
            fastest(class_index, &safe, depth, hosts)
                .and_then(|fastest| take_best(class_index, &fastest, depth, hosts, is_safe))
                .or_else(|| take_best(class_index, &safe, depth, hosts, is_safe))
                .or_else(|| Some(meter.safest(safe.first()?, hosts)))
        })
    })
}

/// Runs `find`. If the result includes a slow port, it tries again without slow ports, and uses that result if its network is
/// faster.
fn without_slow_ports(
    class_index: &ClassIndex,
    usable: &[Share],
    find: impl Fn(&[Share]) -> Option<Shares>,
) -> Option<Shares> {
    let (usual, is_slow) = (find(usable)?, |share: &Share| class_index[share.0].wiring.is_slow);
    if total(&usual) == 1 || !usual.iter().any(is_slow) {
        return Some(usual);
    }
    let fast_enough: Shares = usable.iter().copied().filter(|share| !is_slow(share)).collect();
    let other = (!fast_enough.is_empty()).then(|| find(&fast_enough)).flatten();
    other.filter(|other| grade(class_index, other) > grade(class_index, &usual)).or(Some(usual))
}

/// Returns the grade of the worst link between any two of the hosts.
pub(crate) fn grade(class_index: &ClassIndex, shares: &[Share]) -> Grade {
    let Some(first) = shares.first().filter(|_| total(shares) > 1) else { return Grade::default() };
    let shared = |share: &Share| {
        class_index[first.0]
            .path
            .iter()
            .zip(&class_index[share.0].path)
            .take_while(|(a, b)| a == b)
            .count()
    };
    let depth = shares.iter().map(shared).min().unwrap_or(1).saturating_sub(1);
    shares.iter().map(|share| class_index[share.0].grades[depth]).min().unwrap_or_default()
}

/// Returns the domains with the best network grade that has enough hosts, each reduced to the classes of that grade or better.
/// Returns `None` if no grade above the worst has enough.
fn fastest(
    class_index: &ClassIndex,
    domains: &[&[Share]],
    depth: usize,
    hosts: usize,
) -> Option<Vec<Shares>> {
    let grade = |share: &Share| class_index[share.0].grades[depth];
    if !class_index.is_graded || hosts == 1 {
        return None;
    }
    let grades = domains.iter().copied().flatten().map(grade);
    let (worst, mut bar) = (grades.clone().min()?, grades.clone().max()?);
    while bar > worst {
        let is_good = |share: &&Share| grade(share) >= bar;
        let has_enough = |domain: &&&[Share]| {
            domain.iter().filter(is_good).map(|it| it.1).sum::<usize>() >= hosts
        };
        let enough: Vec<Shares> = domains
            .iter()
            .filter(has_enough)
            .map(|domain| domain.iter().filter(is_good).copied().collect())
            .collect();
        if !enough.is_empty() {
            return Some(enough);
        }
        bar = grades.clone().filter(|&it| it < bar).max()?;
    }
    None
}

/// Takes hosts from the first domain that has enough of similar speed, or else from the first domain.
fn take_best(
    class_index: &ClassIndex,
    domains: &[impl AsRef<[Share]>],
    depth: usize,
    hosts: usize,
    will_do: impl Fn(&Shares) -> bool,
) -> Option<Shares> {
    let mut alike =
        domains.iter().filter_map(|domain| take_alike(class_index, domain.as_ref(), depth, hosts));
    alike.find(&will_do).or_else(|| {
        Some(take(class_index, domains.first()?.as_ref(), depth, hosts)).filter(will_do)
    })
}

pub(crate) fn groups<'a>(
    class_index: &'a ClassIndex,
    usable: &'a [Share],
    bounds: Bounds,
) -> impl Iterator<Item = &'a [Share]> {
    usable.chunk_by(move |a, b| class_index.group(a.0, bounds) == class_index.group(b.0, bounds))
}

/// Returns the depths that `bounds` allow, from the tightest to the widest.
fn depths(
    class_index: &ClassIndex,
    usable: &[Share],
    bounds: Bounds,
) -> impl Iterator<Item = usize> {
    (depth_of(bounds.within)..class_index[usable[0].0].path.len()).rev()
}

/// Returns the domains at `depth` that have enough hosts, the smallest first.
fn fitting<'a>(
    class_index: &'a ClassIndex,
    usable: &'a [Share],
    bounds: Bounds,
    depth: usize,
    hosts: usize,
) -> Vec<&'a [Share]> {
    let mut fitting = Vec::new();
    for parent in domains(class_index, usable, depth.saturating_sub(1)) {
        let around = total(parent);
        let named = domains(class_index, parent, depth)
            .filter(|domain| class_index[domain[0].0].path[depth].is_named);
        for domain in named.filter(|domain| total(domain) >= hosts) {
            if bounds.link == Link::default() {
                fitting.push((total(domain), around, domain));
                continue;
            }
            let whole = groups(class_index, domain, Bounds { within: None, ..bounds });
            fitting.extend(
                whole.map(|group| (total(group), around, group)).filter(|fit| fit.0 >= hosts),
            );
        }
    }
    fitting.sort_by_key(|&(size, around, _)| (size, around));
    fitting.into_iter().map(|(.., domain)| domain).collect()
}

fn domains<'a>(
    class_index: &'a ClassIndex,
    shares: &'a [Share],
    depth: usize,
) -> impl Iterator<Item = &'a [Share]> {
    // Below the tightest level, each class counts as its own subdomain.
    shares.chunk_by(move |a, b| {
        class_index[a.0]
            .path
            .get(depth)
            .is_some_and(|&domain| domain == class_index[b.0].path[depth])
    })
}

/// Takes hosts from as few subdomains as possible: the largest ones whole, then the smallest that holds the rest. The shares of
/// each subdomain are adjacent in the result.
fn take(class_index: &ClassIndex, domain: &[Share], depth: usize, mut hosts: usize) -> Shares {
    if let &[(class, _)] = domain {
        return vec![(class, hosts)];
    }
    let mut parts: Vec<_> =
        domains(class_index, domain, depth + 1).map(|part| (total(part), part)).collect();
    let mut shares = Shares::new();
    while hosts > 0 {
        let rank = |size| if size >= hosts { (0, size) } else { (1, hosts - size) };
        let Some(best) = (0..parts.len()).min_by_key(|&part| rank(parts[part].0)) else { break };
        let (size, part) = parts.remove(best);
        shares.extend(take(class_index, part, depth + 1, size.min(hosts)));
        hosts -= size.min(hosts);
    }
    shares
}

/// Like [`take`], but only with hosts of similar speed. Returns `None` if there are too few, or if they span more subdomains.
fn take_alike(
    class_index: &ClassIndex,
    domain: &[Share],
    depth: usize,
    hosts: usize,
) -> Option<Shares> {
    let speed = |share: &Share| class_index[share.0].speed;
    let any = take(class_index, domain, depth, hosts);
    if any.iter().map(speed).max()?.is_like(any.iter().map(speed).min()?) {
        return Some(any);
    }
    let is_tightest = depth + 1 == class_index[domain[0].0].path.len();
    let spanned = |shares: &[Share]| domains(class_index, shares, depth + 1).count();
    let mut speeds: Vec<_> = domain.iter().map(speed).collect();
    speeds.sort_unstable();
    speeds.dedup();
    speeds.into_iter().rev().find_map(|slowest| {
        let alike: Shares =
            domain.iter().filter(|share| speed(share).is_like(slowest)).copied().collect();
        let shares = (total(&alike) >= hosts).then(|| take(class_index, &alike, depth, hosts))?;
        (is_tightest || spanned(&shares) <= spanned(&any)).then_some(shares)
    })
}
