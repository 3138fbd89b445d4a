//! The one search: when and where a request could run.

use std::{cmp::Reverse, collections::BTreeSet};

use crate::{
    Request, Span,
    pool::{Class, ClassId, Pool},
    timeline::Timeline,
    topology::{Fit, Shares},
};

/// One way to serve a request.
pub(crate) struct Choice {
    pub span: Span,
    pub shares: Shares,
}

/// A request's options, earliest first, each on the best hosts that there are then.
pub(crate) fn search<'a>(
    pool: &'a Pool<'_>,
    timeline: &'a Timeline,
    request: &'a Request,
) -> impl Iterator<Item = Choice> + 'a {
    timeline.openings().filter_map(move |from| {
        let span = Span { from, until: from + request.duration };
        let usable = pool.classes.iter().enumerate().map(|(index, class)| {
            if class.serves(request, span) { timeline.free(ClassId(index), span) } else { 0 }
        });
        Some(Choice { span, shares: place(pool, request, &usable.collect::<Vec<_>>())? })
    })
}

/// Of one architecture, in the tightest domain. Among equally tight ones, hosts
/// of like speed come first, since every rank waits for the slowest, and then
/// the smallest domain.
fn place(pool: &Pool<'_>, request: &Request, usable: &[usize]) -> Option<Shares> {
    let fit = |is_meant: &dyn Fn(&Class<'_>) -> bool| {
        let counts = pool.classes.iter().zip(usable);
        let counts = counts.map(|(class, &count)| if is_meant(class) { count } else { 0 });
        pool.topology.census(counts.collect()).fit(request.hosts, request.within)
    };
    let mut fits: Vec<(Fit, bool)> = Vec::new();
    for &architecture in &pool.architectures {
        let is_built_so = |class: &Class<'_>| class.offer.architecture == architecture;
        let Some(any) = fit(&is_built_so) else { continue };
        let is_mixed = !pool.are_alike(&any.shares);
        fits.push((any, is_mixed));
        if is_mixed {
            let speeds: BTreeSet<_> = pool.classes.iter().map(|class| class.offer.speed).collect();
            let alike = speeds.into_iter().rev().filter_map(|slowest| {
                fit(&|class| is_built_so(class) && class.offer.speed.is_like(slowest))
            });
            fits.extend(alike.map(|fit| (fit, false)));
        }
    }
    let best =
        fits.into_iter().min_by_key(|(fit, is_mixed)| (Reverse(fit.level), *is_mixed, fit.size));
    best.map(|(fit, _)| fit.shares)
}
