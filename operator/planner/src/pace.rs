//! How dear a host an elastic request takes: the least that meets its deadline, or else the most that its money allows.

use std::collections::BTreeSet;

use gleaner_units::{Credits, Duration, Instant, Percent, Span};

use crate::{Kind, Shortfall, State, board::Board, work::Work};

const HORIZON: Duration = Duration::from_hours(28 * 24);
/// It aims to be done after this share of its time, since desktops are taken and tasks vary.
const AIM: Percent = Percent::from_whole(90);
/// A slice of the future is at least this share of its distance.
const BLUR: u64 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Pace {
    /// The most that a host may cost an hour.
    pub ceiling: Option<Credits>,
    pub shortfall: Shortfall,
}

/// How the work would go on the hosts up to one price.
struct Course {
    ceiling: Credits,
    finish: Instant,
    cost: Credits,
}

/// A time in which prices and hosts stay about the same.
struct Slice {
    span: Span,
    /// What it could have, from the cheapest: a price an hour, and how many hosts.
    hosts: Vec<(Credits, usize)>,
}

impl Board {
    pub fn pace(&self, work: &Work) -> Pace {
        let (request, now, slices) = (&work.request, self.now(), self.slices(work));
        let Some(left) = request.work_left else {
            // It has to run somewhere now, to learn how long its tasks are.
            let first =
                slices.iter().find_map(|slice| Some((slice.span.from, slice.hosts.first()?.0)));
            let late = first.filter(|it| request.deadline.is_some_and(|deadline| deadline <= it.0));
            let shortfall =
                Shortfall { finish: late.map(|it| it.0 + request.walltime), cost: None };
            return Pace { ceiling: first.filter(|_| late.is_none()).map(|it| it.1), shortfall };
        };
        let prices: BTreeSet<_> = slices.iter().flat_map(|it| &it.hosts).map(|it| it.0).collect();
        let courses: Vec<_> =
            prices.into_iter().map(|price| course(&slices, price, left)).collect();
        let (purse, deadline) = (self.means(work), request.deadline.unwrap_or(Instant::NEVER));
        let finishing = || courses.iter().filter(|course| course.finish < Instant::NEVER);
        let affordable = || courses.iter().filter(|course| course.cost <= purse);
        let timely = || finishing().filter(|course| course.finish <= deadline);

        let aim = request.deadline.map(|deadline| now + AIM.of_time(deadline.since(now)));
        let chosen = affordable()
            .find(|course| aim.is_some_and(|aim| course.finish <= aim))
            .or_else(|| affordable().next_back())
            .or(courses.first());
        let mut shortfall = Shortfall::default();
        if timely().all(|course| course.cost > purse) {
            let finish = |course: &Course| course.finish;
            let soonest = affordable().map(finish).min().or_else(|| finishing().map(finish).min());
            let cost = |course: &Course| course.cost;
            let least = timely().map(cost).min().or_else(|| finishing().map(cost).min());
            shortfall = Shortfall {
                finish: soonest.filter(|&time| deadline < time && time < Instant::NEVER),
                cost: least.filter(|&cost| cost > purse),
            };
        }
        Pace { ceiling: chosen.map(|course| course.ceiling), shortfall }
    }

    /// Its purse, with what its hosts hold for work that is yet to be done.
    fn means(&self, Work { request, state, .. }: &Work) -> Credits {
        let hosts = if let State::Granted(grant) = state { &grant.hosts[..] } else { &[] };
        let paid = request.paid_for(request.starting(self.now()));
        let held = hosts.iter().map(|&host| self.price(request, self.pool.class_of(host), paid));
        self.purse(request).unwrap_or(Credits::MAX) + held.sum()
    }

    fn slices(&self, work: &Work) -> Vec<Slice> {
        let (now, classes) = (self.now(), &self.scopes[work.scope].members);
        let mut from = now;
        let slice = || {
            let lanes = classes.iter().map(|it| self.timeline.lane(it.class).next_change(from));
            let blurred = from + Duration::from_secs(from.since(now).as_secs() / BLUR);
            let limits =
                self.access_of(&work.request).map(|access| access.limits.next_change(from));
            let hosts = lanes.min().unwrap_or(Instant::NEVER).max(blurred);
            let until = limits.into_iter().fold(hosts.min(self.next_price(from)), Instant::min);
            let span = Span { from: std::mem::replace(&mut from, until), until };
            (span.from < now + HORIZON)
                .then(|| Slice { span, hosts: self.on_offer(work, span.from) })
        };
        std::iter::from_fn(slice).collect()
    }

    fn on_offer(&self, work: &Work, time: Instant) -> Vec<(Credits, usize)> {
        let Work { request, scope, state, .. } = work;
        let Kind::Elastic { wanted, .. } = request.kind else { return Vec::new() };
        let moment = Span { from: time, until: time + Instant::TICK };
        // The timeline has its own first host taken.
        let own = match state {
            State::Granted(grant) if time < grant.until => grant.hosts.first(),
            _ => None,
        };
        let own = own.map(|&host| self.pool.class_of(host));
        let classes = self.scopes[*scope].members.iter().map(|member| member.class);
        let free = |class| self.timeline.free(class, moment) + usize::from(own == Some(class));
        let mut hosts: Vec<_> =
            classes.map(|class| (self.rate(request, class, time), free(class))).collect();
        hosts.sort_unstable();
        let mut room = wanted.max(1).min(self.allowed_alone(request, moment));
        hosts.retain_mut(|(_, count)| {
            *count = room.min(*count);
            room -= *count;
            *count > 0
        });
        hosts
    }
}

/// `left` is in hosts times time.
fn course(slices: &[Slice], ceiling: Credits, left: Duration) -> Course {
    let (mut left, mut cost) = (left.as_secs(), Credits::ZERO);
    for Slice { span, hosts } in slices {
        let hosts = &hosts[..hosts.partition_point(|&(price, _)| price <= ceiling)];
        let count: u64 = hosts.iter().map(|&(_, count)| count as u64).sum();
        if count == 0 {
            continue;
        }
        let time = span.until.since(span.from).min(Duration::from_secs(left.div_ceil(count)));
        let hourly: Credits = hosts.iter().map(|&(price, count)| price.times(count)).sum();
        cost += hourly.scaled(time.as_hours());
        left = left.saturating_sub(time.as_secs().saturating_mul(count));
        if left == 0 {
            return Course { ceiling, finish: span.from + time, cost };
        }
    }
    Course { ceiling, finish: Instant::NEVER, cost }
}
