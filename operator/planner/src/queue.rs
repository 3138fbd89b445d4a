//! The order of service: who gets the next promise, and who may try for a gap.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, btree_map::Entry},
    ops::RangeInclusive,
};

use gleaner_units::{Duration, Percent};

use crate::{Namespace, Request, Ticket, Usage, scope::ScopeId};

/// The fewest hosts that some requests need, and where.
pub(crate) type Size = (usize, ScopeId);

/// For how long, and at what risk.
pub(crate) type Term = (Duration, Usage, Percent);

/// One namespace's waiting requests, each with its work in host-seconds.
#[derive(Default)]
struct Account {
    promised: BTreeMap<Ticket, u64>,
    promised_work: u128,
    unpromised: BTreeMap<Ticket, u64>,
    /// The one that waits for the bound, and is known to have an option.
    vetted: Option<Ticket>,
}

impl Account {
    fn next_in_line(&self, bound: Duration) -> Option<(Ticket, Turn)> {
        let (&ticket, &work) = self.unpromised.first_key_value()?;
        let is_oldest = self.promised.first_key_value().is_none_or(|(&first, _)| ticket < first);
        if is_oldest || self.promised_work + u128::from(work) <= bound.as_secs().into() {
            return Some((ticket, Turn::Promise));
        }
        (self.vetted != Some(ticket)).then_some((ticket, Turn::Vetting))
    }
}

/// What the first of a namespace's requests with no promise is owed.
#[derive(Clone, Copy)]
pub(crate) enum Turn {
    Promise,
    /// It holds up those behind it until the bound has room for it, unless it has no option at all.
    Vetting,
}

pub(crate) struct Queue {
    bound: Duration,
    accounts: HashMap<Namespace, Account>,
    turns: BTreeMap<Ticket, Turn>,
    /// By size and term: where one finds no gap, none of a greater duration does.
    unpromised: BTreeMap<Size, BTreeMap<Term, BTreeSet<Ticket>>>,
}

impl Queue {
    pub fn new(bound: Duration) -> Self {
        let (accounts, turns, unpromised) = Default::default();
        Self { bound, accounts, turns, unpromised }
    }

    pub fn join(&mut self, ticket: Ticket, request: &Request, scope: ScopeId) {
        self.unpromised
            .entry((request.fewest(), scope))
            .or_default()
            .entry(term(request))
            .or_default()
            .insert(ticket);
        self.edit(request.namespace, |account| account.unpromised.insert(ticket, work(request)));
    }

    pub fn promise(&mut self, ticket: Ticket, request: &Request, scope: ScopeId) {
        self.leave(ticket, request, scope);
        self.edit(request.namespace, |account| {
            account.promised.insert(ticket, work(request));
            account.promised_work += u128::from(work(request));
        });
    }

    pub fn leave(&mut self, ticket: Ticket, request: &Request, scope: ScopeId) {
        if let Entry::Occupied(mut size) = self.unpromised.entry((request.fewest(), scope)) {
            let durations = size.get_mut();
            if durations
                .get_mut(&term(request))
                .is_some_and(|alike| alike.remove(&ticket) && alike.is_empty())
            {
                durations.remove(&term(request));
            }
            if durations.is_empty() {
                size.remove();
            }
        }
        self.edit(request.namespace, |account| {
            account.unpromised.remove(&ticket);
            account.promised_work -= u128::from(account.promised.remove(&ticket).unwrap_or(0));
        });
    }

    pub fn next_turn(&self) -> Option<(Ticket, Turn)> {
        self.turns.first_key_value().map(|(&ticket, &turn)| (ticket, turn))
    }

    pub fn vouch_for(&mut self, ticket: Ticket, namespace: Namespace) {
        self.edit(namespace, |account| account.vetted = Some(ticket));
    }

    pub fn has_unpromised(&self) -> bool {
        !self.unpromised.is_empty()
    }

    /// The requests with no promise that need so many hosts, the smallest first.
    pub fn unpromised(
        &self,
        hosts: RangeInclusive<usize>,
    ) -> impl Iterator<Item = (Size, &BTreeMap<Term, BTreeSet<Ticket>>)> {
        self.unpromised
            .range((*hosts.start(), ScopeId(0))..)
            .map(|(&size, durations)| (size, durations))
            .take_while(move |(size, _)| size.0 <= *hosts.end())
    }

    /// The oldest request with no promise that is of this one's size and term.
    pub fn first_like(&self, request: &Request, scope: ScopeId) -> Option<Ticket> {
        self.unpromised.get(&(request.fewest(), scope))?.get(&term(request))?.first().copied()
    }

    fn edit<T>(&mut self, namespace: Namespace, change: impl FnOnce(&mut Account) -> T) {
        let account = self.accounts.entry(namespace).or_default();
        if let Some((ticket, _)) = account.next_in_line(self.bound) {
            self.turns.remove(&ticket);
        }
        change(account);
        self.turns.extend(account.next_in_line(self.bound));
    }
}

fn work(request: &Request) -> u64 {
    request.durations().end().as_secs().saturating_mul(request.most() as u64)
}

fn term(request: &Request) -> Term {
    (request.duration, request.usage, request.max_risk)
}
