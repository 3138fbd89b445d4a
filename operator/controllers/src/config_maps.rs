//! Publishes the ConfigMaps that list the desktops and hold the authority's certificate.

use std::{sync::Arc, time::Duration};

use gleaner_common::config_map::apply;
use gleaner_crds::names::{AUTHORITY_CONFIG_MAP, AUTHORITY_KEY};
use gleaner_informers::{informers::Informers, pass_timer::PassTimer};
use kube::{ResourceExt, runtime::reflector::ObjectRef};

/// The parameter of the admission policy that keeps other pods off the desktops.
const DESKTOPS: &str = "gleaner-desktops";

pub struct Publisher {
    pub informers: Arc<Informers>,
    pub namespace: String,
    /// The authority's certificate, with which the command line verifies the broker.
    pub certificate: String,
}

impl Publisher {
    pub async fn run(self) -> anyhow::Result<()> {
        let changes = [self.informers.nodes.ticks(), self.informers.config_maps.ticks()];
        let mut pass_timer = PassTimer::new("config maps", 20, changes);
        loop {
            pass_timer.run_pass(self.publish()).await;
        }
    }

    pub async fn publish(&self) -> kube::Result<Option<Duration>> {
        let desktops = name_list(self.informers.nodes.all().iter().map(|node| node.name_any()));
        let apply = |name, entry| apply_if_changed(&self.informers, &self.namespace, name, entry);
        let (guard, authority) = tokio::join!(
            apply(DESKTOPS, ("names", &desktops)),
            apply(AUTHORITY_CONFIG_MAP, (AUTHORITY_KEY, &self.certificate))
        );
        guard.and(authority).map(|()| None)
    }
}

/// Like [`apply`], but it writes only if the value has changed.
pub async fn apply_if_changed(
    informers: &Informers,
    namespace: &str,
    name: &str,
    (key, value): (&str, &str),
) -> kube::Result<()> {
    let present = informers.config_maps.get(&ObjectRef::new(name).within(namespace));
    if present.as_ref().and_then(|it| it.data.as_ref()?.get(key)).is_some_and(|it| it == value) {
        return Ok(());
    }
    apply(&informers.client, namespace, name, (key, value)).await
}

/// Formats names for an admission policy, which searches the text for a name between spaces. That is much cheaper than one
/// ConfigMap key for each name.
pub fn name_list(names: impl Iterator<Item = String>) -> String {
    let mut names: Vec<_> = names.collect();
    names.sort();
    format!(" {} ", names.join(" "))
}
