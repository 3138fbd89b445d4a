//! All the planners, and which desktops, absences and requests are whose.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gleaner_common::{clock::instant, settings::Settings};
use gleaner_crds::VirtualCluster;
use gleaner_ledger::Sheet;
use gleaner_planner::{Absence, Rules};
use gleaner_protocol::api::HostGroup;
use gleaner_units::{Instant, Percent};

use crate::{
    answer::Answer,
    book::{Book, Claim},
    desk::{ALWAYS, Desk},
    governance::Governance,
    habits::Habits,
    memory::Memory,
    survey::{ByBook, CAMPUS, Survey},
};

pub struct Books {
    open: ByBook<Book>,
    /// From the store, for the first cycle.
    remembered: ByBook<Memory>,
    /// When each desktop that is not ready was due.
    due: HashMap<String, Instant>,
    /// Until when, by desktop. Forgetting it costs one more refusal.
    pub set_aside: HashMap<String, Instant>,
    pub habits: Habits,
    awake_since: Instant,
}

impl Books {
    pub fn new(remembered: ByBook<Memory>, habits: Habits, now: Instant) -> Self {
        let (open, due, set_aside) = Default::default();
        Self { open, remembered, due, set_aside, habits, awake_since: now }
    }

    /// Plans, and gives the answers to those that have hosts.
    pub fn plan<'a>(
        &mut self,
        settings: &Settings,
        survey: &Survey<'a>,
        sheet: &Sheet,
    ) -> Vec<(&'a VirtualCluster, Answer)> {
        let (now, absences) = (survey.now, self.absences(survey));
        // A standing cluster keeps a host for as long as a job of its own is paused there.
        let inner = survey
            .claims
            .values()
            .filter(|(home, _)| home.is_some())
            .flat_map(|(_, claims)| claims);
        let pinned: HashSet<_> = inner
            .filter_map(|(_, grant)| *grant)
            .flat_map(|grant| &grant.host_names)
            .map(String::as_str)
            .collect();

        let (mut before, mut remembered) =
            (std::mem::take(&mut self.open), std::mem::take(&mut self.remembered));
        self.habits.watch(&survey.desks, settings, now);
        let mut grants = Vec::new();
        for (key, (home, claims)) in &survey.claims {
            let held = home.and_then(VirtualCluster::grant);
            let mut desks = held.map_or_else(
                || survey.desks.clone(),
                |grant| inside(&survey.desks, &grant.host_names, now),
            );
            for desk in &mut desks {
                if self.habits.history.is_often_off(desk.name()) {
                    Arc::make_mut(&mut desk.offer).habit = 1;
                }
            }
            let is_fair = home.is_none() && !survey.rulebook.policies.is_empty();
            let rules = Rules { is_fair, ..settings.rules() };
            let mut book = match before.remove(key) {
                Some(book) => book.renew(rules, desks, now),
                None => Book::new(
                    rules,
                    &settings.levels,
                    desks,
                    remembered.remove(key).unwrap_or_default(),
                    now,
                ),
            };
            book.brief(&self.habits.history);
            if home.is_none() {
                book.govern(Governance::of(survey, sheet));
            }
            // A standing cluster's time is fixed already, so waiting for a safer one would only lose it.
            book.max_risk = if home.is_some() { Percent::ALL } else { settings.max_risk };
            book.end = held.map_or(Instant::NEVER, |grant| instant(&grant.ends_at));
            book.plan(
                |name| {
                    match absences.get(name).copied() {
                        // Only the campus calls sleepers.
                        Some(Absence::Asleep { .. }) if home.is_some() => Some(Absence::Gone),
                        absence => absence.filter(|_| home.is_some() || !pinned.contains(name)),
                    }
                },
                |cluster| self.habits.usage(cluster),
                |cluster, host| survey.is_occupied(cluster, host),
                claims,
                now,
            );
            grants.extend(
                claims.iter().filter_map(|&claim| {
                    Some((claim.0, book.grant(claim, self.awake_since, now)?))
                }),
            );
            self.open.insert(key.clone(), book);
        }
        grants
    }

    /// A copy of each book, with its clusters.
    pub fn copies(&self, survey: &Survey<'_>) -> Vec<(Book, Vec<Arc<VirtualCluster>>)> {
        let books = self.open.values().zip(survey.claims.values());
        let clusters = |claims: &[Claim<'_>]| -> Vec<_> {
            claims.iter().map(|(cluster, _)| survey.share(cluster)).collect()
        };
        books.map(|(book, (_, claims))| (book.clone(), clusters(claims))).collect()
    }

    pub fn next_review(&self, survey: &Survey<'_>) -> Option<Instant> {
        let books = self.open.values().zip(survey.claims.values());
        let reviews = books.filter_map(|(book, (_, claims))| book.next_review(claims, survey.now));
        let retries =
            survey.desks.iter().filter_map(Desk::retry_at).filter(|&time| time > survey.now);
        reviews
            .chain(retries)
            .chain(self.set_aside.values().copied())
            .chain(self.habits.next_write())
            .min()
    }

    /// After the first plan.
    pub fn campus(&mut self) -> Option<(&mut Book, &HashMap<String, Instant>)> {
        Some((self.open.get_mut(CAMPUS)?, &self.set_aside))
    }

    pub fn memory(&self) -> ByBook<Memory> {
        self.open.iter().map(|(key, book)| (key.clone(), book.memory())).collect()
    }

    pub fn account(&self, cluster: &VirtualCluster) -> Vec<HostGroup> {
        self.open.values().find_map(|book| book.account(cluster)).unwrap_or_default()
    }

    fn absences<'a>(
        &mut self,
        Survey { now, desks, lingering, .. }: &'a Survey<'_>,
    ) -> HashMap<&'a str, Absence> {
        self.set_aside.retain(|_, until| *until > *now);
        let before = std::mem::take(&mut self.due);
        let absence = |desk: &'a Desk| {
            let (name, due) = (desk.name(), before.get(desk.name()).copied());
            let due = self.set_aside.get(name).copied().or(due);
            // A host is free only when its kubelet says that the last job has left.
            // One that has been switched off so stays out, long before its node is missed.
            let is_kept = lingering.contains(name) || self.set_aside.contains_key(name);
            let absence =
                desk.absence(due, *now).or(is_kept.then(|| Absence::Due(due.unwrap_or(*now))))?;
            if let Absence::Due(time) = absence {
                self.due.insert(name.to_owned(), time);
            }
            Some((name, absence))
        };
        desks.iter().filter_map(absence).collect()
    }
}

/// A standing cluster's desktops. Those that are open count as staying so: its own grant
/// has seen to their hours, and its end kills what is left.
fn inside(desks: &[Desk], names: &[String], now: Instant) -> Vec<Desk> {
    let names: HashSet<_> = names.iter().map(String::as_str).collect();
    let mut desks: Vec<_> =
        desks.iter().filter(|desk| names.contains(desk.name())).cloned().collect();
    for desk in &mut desks {
        let offer = Arc::make_mut(&mut desk.offer);
        offer.windows = offer.is_open_at(now).then_some(ALWAYS).into_iter().collect();
        (offer.lender, offer.department) = (None, None);
    }
    desks
}
