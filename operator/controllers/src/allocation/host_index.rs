//! Caches a `HostView` of every desktop, and recomputes only the views of desktops that have changed.

use std::{collections::BTreeMap, sync::Arc};

use gleaner_allocator::HostView;
use gleaner_common::settings::LevelLabel;
use gleaner_crds::IdleHost;
use gleaner_informers::{cache::Changed, informers::Informers};
use gleaner_network::Model;
use gleaner_policies::rules::PolicyRules;
use gleaner_units::Instant;
use kube::{ResourceExt, runtime::reflector::ObjectRef};

pub struct HostIndex {
    by_name: BTreeMap<String, HostView>,
    changed: Changed<IdleHost>,
    /// The network model, the policy rules and the time from which the views were last computed.
    basis: Option<(Arc<Model>, Arc<PolicyRules>, Instant)>,
}

impl HostIndex {
    pub fn new(informers: &Informers) -> Self {
        let changed = informers.nodes.changed().or(informers.hosts.changed());
        Self { by_name: BTreeMap::new(), changed, basis: None }
    }

    /// Updates the views to `now`, and returns them sorted by name.
    pub fn at(
        &mut self,
        now: Instant,
        informers: &Informers,
        levels: &[LevelLabel],
        (model, policy_rules): (Arc<Model>, Arc<PolicyRules>),
    ) -> Vec<HostView> {
        let before = self.basis.take().filter(|(old_model, old_policy_rules, _)| {
            Arc::ptr_eq(old_model, &model) && Arc::ptr_eq(old_policy_rules, &policy_rules)
        });
        let changed: Vec<_> = if let Some(keys) = before.as_ref().and(self.changed.take()) {
            keys.into_iter().map(|key| key.name).collect()
        } else {
            self.by_name.clear();
            informers.nodes.all().iter().map(|node| node.name_any()).collect()
        };
        if before.is_some_and(|(.., then)| then != now) {
            self.by_name.values_mut().for_each(|desktop| desktop.advance(now));
        }
        for name in changed {
            match view(informers, &name, levels, &model, now) {
                Some(desktop) => self.by_name.insert(name, desktop.with_policies(&policy_rules)),
                None => self.by_name.remove(&name),
            };
        }
        self.basis = Some((model, policy_rules, now));
        self.by_name.values().cloned().collect()
    }
}

/// Computes a view of every desktop from the caches, sorted by name. The views have no prices.
pub fn all_views(
    informers: &Informers,
    levels: &[LevelLabel],
    model: &Model,
    now: Instant,
) -> Vec<HostView> {
    let mut names: Vec<_> = informers.nodes.all().iter().map(|node| node.name_any()).collect();
    names.sort_unstable();
    names.iter().filter_map(|name| view(informers, name, levels, model, now)).collect()
}

fn view(
    informers: &Informers,
    name: &str,
    levels: &[LevelLabel],
    model: &Model,
    now: Instant,
) -> Option<HostView> {
    let node = informers.nodes.get(&ObjectRef::new(name))?;
    let desktop = HostView::of(node, informers.hosts.get(&ObjectRef::new(name)), levels, now);
    Some(desktop.with_network(model.attachments.get(name)))
}
