//! Every desktop in the planner's terms. Only those that have changed are worked out again.

use std::{collections::BTreeMap, sync::Arc};

use gleaner_common::settings::LevelLabel;
use gleaner_crds::IdleHost;
use gleaner_informers::{cache::Changed, cluster::Cluster};
use gleaner_network::Model;
use gleaner_policies::rules::Rulebook;
use gleaner_units::Instant;
use kube::{ResourceExt, runtime::reflector::ObjectRef};

use crate::desk::Desk;

pub struct Desks {
    by_name: BTreeMap<String, Desk>,
    changed: Changed<IdleHost>,
    /// What they were last worked out for.
    basis: Option<(Arc<Model>, Arc<Rulebook>, Instant)>,
}

impl Desks {
    pub fn new(cluster: &Cluster) -> Self {
        let changed = cluster.nodes.changed().or(cluster.hosts.changed());
        Self { by_name: BTreeMap::new(), changed, basis: None }
    }

    /// In the order of their names.
    pub fn at(
        &mut self,
        now: Instant,
        cluster: &Cluster,
        levels: &[LevelLabel],
        (model, rulebook): (Arc<Model>, Arc<Rulebook>),
    ) -> Vec<Desk> {
        let before = self.basis.take().filter(|(old_model, old_rulebook, _)| {
            Arc::ptr_eq(old_model, &model) && Arc::ptr_eq(old_rulebook, &rulebook)
        });
        let changed: Vec<_> = if let Some(keys) = before.as_ref().and(self.changed.take()) {
            keys.into_iter().map(|key| key.name).collect()
        } else {
            self.by_name.clear();
            cluster.nodes.all().iter().map(|node| node.name_any()).collect()
        };
        if before.is_some_and(|(.., then)| then != now) {
            self.by_name.values_mut().for_each(|desk| desk.advance(now));
        }
        for name in changed {
            let Some(node) = cluster.nodes.get(&ObjectRef::new(&name)) else {
                self.by_name.remove(&name);
                continue;
            };
            let desk = Desk::of(node, cluster.hosts.get(&ObjectRef::new(&name)), levels, now);
            let desk = desk.attached(model.attachments.get(&name)).under(&rulebook);
            self.by_name.insert(name, desk);
        }
        self.basis = Some((model, rulebook, now));
        self.by_name.values().cloned().collect()
    }
}
