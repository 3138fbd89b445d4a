//! Matches policies to desktops, and derives each desktop's terms and each policy's status.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use gleaner_common::wording::{count, list};
use gleaner_crds::{ConditionType, HostPolicy, HostPolicyStatus, Mode, Opening, TermsInForce};
use gleaner_informers::trimmed::DesktopNode;
use gleaner_units::Span;
use jiff::Timestamp;
use kube::ResourceExt;

use super::hours::{ResolvedSchedule, openings};
use crate::calendars::Reading;

/// The policy that the chart's values describe. The operator maintains it, because Helm cannot create an object in the same run
/// as its CRD.
pub const DEFAULT_POLICY: &str = "gleaner-default";

/// Sorts by descending priority, then by name. The default policy comes after all others of equal priority.
pub fn sort_by_precedence(policies: &mut [Arc<HostPolicy>]) {
    policies.sort_by_cached_key(|policy| {
        let name = policy.name_any();
        (Reverse(policy.spec.priority), name == DEFAULT_POLICY, name)
    });
}

pub struct PolicySelection<'a> {
    policies: Vec<Entry<'a>>,
    horizon: Span,
    known: HashMap<Case<'a>, Option<Arc<Vec<Opening>>>>,
}

/// The policies that select a desktop, and the desktop's room. A desktop's openings depend on nothing else.
type Case<'a> = (Vec<usize>, Option<&'a str>);

struct Entry<'a> {
    policy: &'a HostPolicy,
    /// None while a calendar is being read for the first time.
    resolved: Option<ResolvedSchedule<'a>>,
    desktops: u32,
    rooms: BTreeSet<Option<&'a str>>,
}

pub struct SelectedTerms {
    pub terms: Option<TermsInForce>,
    /// `None` while a calendar of a selecting policy is being read for the first time.
    pub open: Option<Arc<Vec<Opening>>>,
}

impl<'a> PolicySelection<'a> {
    pub fn new(
        by_precedence: &'a [Arc<HostPolicy>],
        readings: &'a [Option<Vec<Reading>>],
        rooms: &BTreeSet<&str>,
        horizon: Span,
    ) -> Self {
        let entry = |(policy, readings): (&'a Arc<HostPolicy>, &'a Option<Vec<Reading>>)| {
            let resolved = readings
                .as_ref()
                .map(|read| ResolvedSchedule::of(&policy.spec.schedule, read, rooms, horizon));
            Entry { policy, resolved, desktops: 0, rooms: BTreeSet::new() }
        };
        let policies = by_precedence.iter().zip(readings).map(entry).collect();
        Self { policies, horizon, known: HashMap::new() }
    }

    /// Returns a desktop's terms and openings, and counts the desktop for the policies' statuses.
    pub fn visit(&mut self, node: &DesktopNode, room: Option<&'a str>) -> SelectedTerms {
        let (mut selecting, mut governing) = (Vec::new(), None);
        for (index, entry) in self.policies.iter_mut().enumerate() {
            if entry.policy.spec.host_selector.matches(node.labels()) {
                selecting.push(index);
                entry.rooms.insert(room);
                if entry.only_closes() || *governing.get_or_insert(index) == index {
                    entry.desktops += 1;
                }
            }
        }
        let Some(Entry { policy, resolved, .. }) = governing.map(|index| &self.policies[index])
        else {
            return SelectedTerms { terms: None, open: Some(Arc::default()) };
        };
        let open = self.known.entry((selecting, room)).or_insert_with_key(|(selecting, _)| {
            let schedules = selecting.iter().map(|&index| self.policies[index].resolved.as_ref());
            let schedules: Vec<_> = schedules.collect::<Option<_>>()?;
            Some(Arc::new(openings(resolved.as_ref()?, &schedules, room, self.horizon)))
        });
        let terms = TermsInForce { policy: policy.name_any(), terms: policy.spec.terms.clone() };
        SelectedTerms { terms: Some(terms), open: open.clone() }
    }

    /// Returns each policy's status. Call this after every desktop has been visited.
    pub fn statuses(
        &self,
        now: Timestamp,
    ) -> impl Iterator<Item = (&'a HostPolicy, HostPolicyStatus)> {
        self.policies.iter().filter_map(move |entry| Some((entry.policy, entry.status(now)?)))
    }
}

impl Entry<'_> {
    fn only_closes(&self) -> bool {
        self.policy.spec.terms.mode == Mode::ClosingsOnly
    }

    fn status(&self, now: Timestamp) -> Option<HostPolicyStatus> {
        let resolved = self.resolved.as_ref()?;
        let unmatched = self.rooms.iter().filter(|&&room| resolved.lacks_room(room));
        let unmatched_rooms: Vec<_> =
            unmatched.map(|room| room.unwrap_or("(no room label)").to_owned()).collect();

        let role = if self.only_closes() { "adds its closings to" } else { "sets the terms of" };
        let mut sentences: Vec<_> =
            resolved.faults.iter().take(3).map(|fault| fault.cause.clone()).collect();
        sentences.push(format!("The policy {role} {}.", count(self.desktops as usize, "desktop")));
        if !unmatched_rooms.is_empty() {
            let rooms = count(unmatched_rooms.len(), "room");
            sentences
                .push(format!("No event's LOCATION matches {rooms}: {}.", list(&unmatched_rooms)));
        }
        sentences.extend(resolved.remarks.iter().take(4).cloned());

        let (condition, reason) = match resolved.faults.first() {
            Some(fault) => (ConditionType::Stalled, fault.reason),
            None => (ConditionType::Ready, "InForce"),
        };
        let before = self.policy.status.clone().unwrap_or_default().summary;
        let why = (reason, &*sentences.join(" "));
        let summary = before.followed_by(self.policy.metadata.generation, &[condition], why, now);
        Some(HostPolicyStatus { summary, desktops: self.desktops, unmatched_rooms })
    }
}

#[cfg(test)]
mod tests {
    use gleaner_units::Instant;
    use serde_json::{from_value, json};

    use super::*;

    /// Takes policies that each select one room. Returns the policy that governs a desktop in room `a`, and each policy's count.
    fn select(policies: &[(&str, &str, i32, &str)]) -> (Option<String>, Vec<u32>) {
        let policy = |&(name, mode, priority, room): &(&str, &str, i32, &str)| {
            let selector = json!({"matchLabels": {"room": room}});
            let spec = json!({"mode": mode, "priority": priority, "hostSelector": selector});
            Arc::new(HostPolicy::new(name, from_value(spec).unwrap()))
        };
        let mut policies: Vec<_> = policies.iter().map(policy).collect();
        sort_by_precedence(&mut policies);
        let readings = vec![Some(Vec::new()); policies.len()];
        let horizon = gleaner_policies::horizon::horizon(Instant::from_unix(0));
        let mut selection = PolicySelection::new(&policies, &readings, &BTreeSet::new(), horizon);
        let node = from_value(json!({"metadata": {"labels": {"room": "a"}}})).unwrap();
        let governing = selection.visit(&node, None).terms.map(|terms| terms.policy);
        (
            governing,
            selection.statuses(Timestamp::UNIX_EPOCH).map(|(_, status)| status.desktops).collect(),
        )
    }

    #[test]
    fn the_highest_priority_governs_then_the_first_name_and_the_default_last() {
        let winner = |policies: &[(&str, i32, &str)]| {
            let lending =
                policies.iter().map(|&(name, priority, room)| (name, "Lend", priority, room));
            select(&lending.collect::<Vec<_>>()).0
        };
        assert_eq!(winner(&[("a", 0, "a"), ("b", 1, "a"), ("c", 2, "b")]).unwrap(), "b");
        assert_eq!(winner(&[("y", 0, "a"), ("x", 0, "a")]).unwrap(), "x");
        assert_eq!(winner(&[(DEFAULT_POLICY, i32::MIN, "a"), ("z", i32::MIN, "a")]).unwrap(), "z");
        assert_eq!(winner(&[("a", 0, "b")]), None);
    }

    #[test]
    fn a_policy_of_closings_never_governs_and_counts_all_that_it_selects() {
        let policies =
            [("exams", "ClosingsOnly", 9, "a"), ("b", "Lend", 1, "a"), ("c", "Lend", 0, "a")];
        assert_eq!(select(&policies), (Some("b".into()), vec![1, 1, 0]));
        assert_eq!(select(&policies[..1]), (None, vec![1]));
    }
}
