//! The one search: when and where a request could run.

use crate::{
    Request, Span,
    pool::{ClassId, Pool},
    timeline::Timeline,
    topology::Shares,
};

/// One way to serve a request.
pub(crate) struct Choice {
    pub span: Span,
    pub shares: Shares,
}

/// A request's options, earliest first, each in the tightest domain that fits then.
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
        let shares = pool.topology.census(usable.collect()).fit(request.hosts, request.within)?;
        Some(Choice { span, shares })
    })
}
