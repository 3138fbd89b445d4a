//! Every scheduling decision, as a pure function of what is offered and asked.
//!
//! Each host makes an [`Offer`]. Interchangeable hosts form a class, and a
//! timeline counts the free hosts of each class. One search gives a
//! [`Request`]'s options or its [`Refusal`], and [`plan`] books the best
//! option. Hosts are named only when a booking starts now.

mod model;
mod options;
mod pool;
mod refusal;
mod speed;
mod timeline;
mod topology;

pub use gleaner_units::Span;
pub use model::{
    Decision, Holding, HostId, HostSet, Level, Offer, Request, SelectionId, Situation, Window,
};
pub use refusal::Refusal;
pub use speed::Speed;

use crate::{pool::Pool, timeline::Timeline};

/// Decides each request, in the order given, which is the order of service.
///
/// A request gets all of its hosts or none. One that has to wait keeps later
/// ones off the classes that it waits for. One that cannot fit even on an empty
/// pool books nothing, and so blocks nobody.
pub fn plan(situation: &Situation) -> Vec<Decision> {
    let mut pool = Pool::new(&situation.offers, &situation.selections);
    let mut timeline = Timeline::new(situation.now, &pool);
    for (host, until) in situation.held_hosts() {
        if let Some(class) = pool.take(host) {
            timeline.book(class, 1, Span { from: situation.now, until });
        }
    }

    let decide = |request: &Request| {
        let Some(best) = options::search(&pool, &timeline, request).next() else {
            return Decision::Refuse(Refusal::explain(&pool, request));
        };
        for &(class, count) in &best.shares {
            timeline.book(class, count, best.span);
            timeline.reserve_until(class, best.span.from);
        }
        if best.span.from > situation.now {
            return Decision::Wait { start: best.span.from };
        }
        let hosts = best.shares.iter().flat_map(|&(class, count)| pool.name(class, count));
        Decision::Grant { hosts: hosts.collect(), until: best.span.until }
    };
    situation.requests.iter().map(decide).collect()
}
