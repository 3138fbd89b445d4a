//! The queue order: which request gets the next promise, and which requests may be backfilled.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, btree_map::Entry},
    ops::RangeInclusive,
};

use gleaner_units::{Duration, Percent};

use crate::{Namespace, Request, Rules, Ticket, Usage, scope::ScopeId};

/// A request's minimum number of hosts, and its scope.
pub(crate) type Size = (usize, ScopeId);

/// The rest of what decides whether a request fits a gap: its duration, its likely usage, its risk limit and its terms.
pub(crate) type Term = (Duration, Usage, Percent, Terms);
/// The namespace and walltime that limits apply to, and the ticket of a request that has its own deadline or budget.
type Terms = (Option<(Namespace, Duration)>, Option<Ticket>);

/// A namespace's past, running and promised work, divided by its weight. It is always zero without fair share.
pub(crate) type Load = u64;

/// One namespace's requests, each with its work in host-seconds.
#[derive(Clone, Default)]
struct NamespaceQueue {
    promised: BTreeMap<Ticket, u64>,
    promised_work: u128,
    unpromised: BTreeMap<Ticket, u64>,
    /// The request that is known to have an option, and waits for room under the bound on promised work.
    vetted: Option<Ticket>,
    running: HashMap<Ticket, u64>,
    running_work: u128,
    /// The namespace's weight and its past usage.
    share: Option<(f64, Duration)>,
}

impl NamespaceQueue {
    /// Returns the next request to serve, the action that is due, and whether the request is the namespace's oldest waiting one.
    fn next_in_line(&self, bound: Duration) -> Option<(Ticket, Turn, bool)> {
        let (&ticket, &work) = self.unpromised.first_key_value()?;
        let is_oldest = self.promised.first_key_value().is_none_or(|(&first, _)| ticket < first);
        if is_oldest || self.promised_work + u128::from(work) <= bound.as_secs().into() {
            return Some((ticket, Turn::Promise, is_oldest));
        }
        (self.vetted != Some(ticket)).then_some((ticket, Turn::Vetting, false))
    }

    #[expect(
        clippy::cast_precision_loss,
        clippy::cast_possible_truncation,
        clippy::cast_sign_loss,
        reason = "it only orders"
    )]
    fn load(&self) -> Load {
        let (weight, used) = self.share.unwrap_or((1.0, Duration::default()));
        ((u128::from(used.as_secs()) + self.running_work + self.promised_work) as f64 / weight)
            as u64
    }
}

/// The action that is due for a namespace's first request without a promise.
#[derive(Clone, Copy)]
pub(crate) enum Turn {
    Promise,
    /// Check that the request has an option. If so, it blocks later promises in its namespace until the bound has room for it.
    Vetting,
}

#[derive(Clone)]
pub(crate) struct Queue {
    rules: Rules,
    namespaces: HashMap<Namespace, NamespaceQueue>,
    /// Each namespace's next turn. The first map has the requests that are their namespace's oldest, and the second has the rest.
    turns: [BTreeMap<(Load, Ticket), Turn>; 2],
    /// The namespaces that have requests with no promise.
    loads: BTreeSet<(Load, Namespace)>,
    /// The requests without a promise, by size and term. If a request finds no gap, no longer request of that size does.
    unpromised: BTreeMap<Size, BTreeMap<Term, BTreeSet<Ticket>>>,
}

impl Queue {
    pub fn new(rules: Rules) -> Self {
        let (namespaces, turns, loads, unpromised) = Default::default();
        Self { rules, namespaces, turns, loads, unpromised }
    }

    pub fn join(&mut self, ticket: Ticket, request: &Request, scope: ScopeId) {
        let term = self.term(ticket, request);
        self.unpromised
            .entry((request.fewest(), scope))
            .or_default()
            .entry(term)
            .or_default()
            .insert(ticket);
        self.edit(request.namespace, |queue| queue.unpromised.insert(ticket, work(request)));
    }

    pub fn promise(&mut self, ticket: Ticket, request: &Request, scope: ScopeId) {
        self.leave(ticket, request, scope);
        self.edit(request.namespace, |queue| {
            queue.promised.insert(ticket, work(request));
            queue.promised_work += u128::from(work(request));
        });
    }

    pub fn leave(&mut self, ticket: Ticket, request: &Request, scope: ScopeId) {
        let term = self.term(ticket, request);
        if let Entry::Occupied(mut size) = self.unpromised.entry((request.fewest(), scope)) {
            let durations = size.get_mut();
            if durations
                .get_mut(&term)
                .is_some_and(|alike| alike.remove(&ticket) && alike.is_empty())
            {
                durations.remove(&term);
            }
            if durations.is_empty() {
                size.remove();
            }
        }
        self.edit(request.namespace, |queue| {
            queue.unpromised.remove(&ticket);
            queue.promised_work -= u128::from(queue.promised.remove(&ticket).unwrap_or(0));
        });
    }

    pub fn set_running(&mut self, ticket: Ticket, request: &Request, is_running: bool) {
        if self.rules.is_fair {
            self.edit(request.namespace, |queue| {
                queue.running_work -= u128::from(queue.running.remove(&ticket).unwrap_or(0));
                if is_running {
                    queue.running.insert(ticket, work(request));
                    queue.running_work += u128::from(work(request));
                }
            });
        }
    }

    pub fn set_share(&mut self, namespace: Namespace, weight: f64, used: Duration) {
        self.edit(namespace, |queue| queue.share = Some((weight, used)));
    }

    /// Returns the next request to serve. A namespace's oldest request is always eligible. Its other requests are eligible only
    /// while no waiting namespace has a lower load.
    pub fn next_turn(&self) -> Option<(Ticket, Turn)> {
        let [oldest, others] = self.turns.each_ref().map(BTreeMap::first_key_value);
        let others = others.filter(|((load, _), _)| *load <= self.least_load());
        let (&(_, ticket), &turn) = oldest.into_iter().chain(others).min_by_key(|(key, _)| *key)?;
        Some((ticket, turn))
    }

    pub fn load(&self, namespace: Namespace) -> Load {
        self.namespaces
            .get(&namespace)
            .filter(|_| self.rules.is_fair)
            .map_or(0, NamespaceQueue::load)
    }

    pub fn least_load(&self) -> Load {
        self.loads.first().map_or(0, |&(load, _)| load)
    }

    pub fn mark_promisable(&mut self, ticket: Ticket, namespace: Namespace) {
        self.edit(namespace, |queue| queue.vetted = Some(ticket));
    }

    pub fn has_unpromised(&self) -> bool {
        !self.unpromised.is_empty()
    }

    /// Returns the requests without a promise whose minimum size is in `hosts`, the smallest first.
    pub fn unpromised(
        &self,
        hosts: RangeInclusive<usize>,
    ) -> impl Iterator<Item = (Size, &BTreeMap<Term, BTreeSet<Ticket>>)> {
        self.unpromised
            .range((*hosts.start(), ScopeId(0))..)
            .map(|(&size, durations)| (size, durations))
            .take_while(move |(size, _)| size.0 <= *hosts.end())
    }

    /// Returns the oldest request without a promise that has the same size and term as `request`.
    pub fn first_like(&self, ticket: Ticket, request: &Request, scope: ScopeId) -> Option<Ticket> {
        let alike =
            self.unpromised.get(&(request.fewest(), scope))?.get(&self.term(ticket, request))?;
        alike.first().copied()
    }

    fn term(&self, ticket: Ticket, request: &Request) -> Term {
        let limited = self.rules.is_fair.then_some((request.namespace, request.walltime));
        let terms = (limited, request.prefers_cheap().then_some(ticket));
        (request.duration, request.usage, request.max_risk, terms)
    }

    fn edit<T>(&mut self, namespace: Namespace, change: impl FnOnce(&mut NamespaceQueue) -> T) {
        let (queue, Rules { promised_work, is_fair, .. }) =
            (self.namespaces.entry(namespace).or_default(), self.rules);
        let load = |queue: &NamespaceQueue| if is_fair { queue.load() } else { 0 };
        if let Some((ticket, _, is_oldest)) = queue.next_in_line(promised_work) {
            self.turns[usize::from(!is_oldest)].remove(&(load(queue), ticket));
        }
        self.loads.remove(&(load(queue), namespace));
        change(queue);
        if let Some((ticket, turn, is_oldest)) = queue.next_in_line(promised_work) {
            self.turns[usize::from(!is_oldest)].insert((load(queue), ticket), turn);
        }
        if is_fair && !queue.unpromised.is_empty() {
            self.loads.insert((load(queue), namespace));
        }
    }
}

fn work(request: &Request) -> u64 {
    request.durations().end().as_secs().saturating_mul(request.most() as u64)
}
