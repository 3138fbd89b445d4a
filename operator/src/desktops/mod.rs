//! Keeps an IdleHost for each desktop, with the terms and the hours that its policies set.

mod hours;
mod survey;
pub mod taint;

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::{FutureExt, stream::BoxStream};
use gleaner_crds::{
    HostPolicy, HostPolicySpec, IdleHost, IdleHostSpec, Mode, Schedule, Selector, Terms, Written,
    absence::Absence,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, Resource, ResourceExt, runtime::reflector::ObjectRef};

use self::survey::{Ruling, Survey, sort_by_precedence};
use crate::{
    calendars::{Calendars, horizon, until_the_horizon_moves},
    clock::now,
    cluster::{Cluster, node_of},
    pace::{Pace, write_all},
    settings::Settings,
};

/// The policy that the chart's values describe. Helm cannot create an object in
/// the same run as its definition, so the operator keeps it.
const DEFAULT_POLICY: &str = "gleaner-default";

pub async fn run(
    cluster: Arc<Cluster>,
    settings: Arc<Settings>,
    (mut calendars, readings): (Calendars, BoxStream<'static, ()>),
) -> anyhow::Result<()> {
    let Cluster { nodes, hosts, policies, agent_pods, .. } = &*cluster;
    let changes = [nodes.ticks(), hosts.ticks(), policies.ticks(), agent_pods.ticks(), readings];
    let mut pace = Pace::new("desktops", changes);
    loop {
        let default = keep_default_policy(&cluster, &settings).await;
        pace.rest(default.and(pass(&cluster, &settings, &mut calendars).await)).await;
    }
}

async fn keep_default_policy(cluster: &Cluster, settings: &Settings) -> kube::Result<()> {
    let idle_after = Written(settings.default_idle_after);
    let spec = HostPolicySpec {
        host_selector: Selector::default(),
        priority: i32::MIN,
        terms: Terms { idle_after, ..Terms::new(settings.default_mode) },
        schedule: Schedule::default(),
    };
    match cluster.policies.get(&ObjectRef::new(DEFAULT_POLICY)) {
        Some(policy) if policy.spec == spec => return Ok(()),
        Some(policy) => cluster.policies.replace(&HostPolicy { spec, ..(*policy).clone() }).await,
        None => cluster.policies.create(&HostPolicy::new(DEFAULT_POLICY, spec)).await,
    }
    .map(drop)
}

async fn pass(
    cluster: &Cluster,
    settings: &Settings,
    calendars: &mut Calendars,
) -> kube::Result<Option<Duration>> {
    let (nodes, agent_pods, now) = (cluster.nodes.all(), cluster.agent_pods.all(), now());
    let mut agents = HashMap::<_, Vec<&Pod>>::new();
    for pod in &agent_pods {
        agents.entry(node_of(pod)).or_default().push(pod);
    }
    let rooms: Vec<_> = nodes
        .iter()
        .map(|node| node.labels().get(settings.room_label()).map(String::as_str))
        .collect();
    let mut policies = cluster.policies.all();
    sort_by_precedence(&mut policies);
    let readings = calendars.read(&policies);
    let mut survey =
        Survey::new(&policies, &readings, &rooms.iter().flatten().copied().collect(), horizon(now));

    let mut writes = Vec::new();
    for (node, room) in nodes.iter().zip(rooms) {
        let ruling = survey.visit(node, room);
        let is_lent =
            ruling.terms.as_ref().is_some_and(|in_force| in_force.terms.mode == Mode::Lend);
        writes.push(taint::set(&cluster.client, node, is_lent).boxed());
        let absence = Absence::of(node, agents.remove(&*node.name_any()).unwrap_or_default());
        writes.push(keep_host(cluster, node, ruling, absence).boxed());
    }
    for host in cluster.hosts.all() {
        if cluster.nodes.get(&ObjectRef::new(&host.name_any())).is_none() {
            writes.push(retire(cluster, host).boxed());
        }
    }
    for (policy, status) in survey.statuses(Timestamp::now()) {
        if policy.status.as_ref() != Some(&status) {
            let reported = HostPolicy { status: Some(status), ..policy.clone() };
            writes.push(
                async move { cluster.policies.replace_status(&reported).await.map(drop) }.boxed(),
            );
        }
    }
    write_all(writes).await?;
    Ok(Some(until_the_horizon_moves(now).into()))
}

async fn keep_host(
    cluster: &Cluster,
    node: &Node,
    Ruling { terms, open }: Ruling,
    absence: Option<Absence>,
) -> kube::Result<()> {
    let name = node.name_any();
    let existing = cluster.hosts.get(&ObjectRef::new(&name));
    // While a calendar is first read, jobs go on where they may already run, and nothing else is opened.
    let before = existing.as_ref().map(|host| &host.spec);
    let before = before.filter(|before| before.terms == terms || before.mode() == Some(Mode::Lend));
    let open = open.or_else(|| Some(before?.open.clone())).unwrap_or_default();
    let spec = IdleHostSpec { terms, open };
    let host = match existing {
        Some(host) if host.spec == spec => host,
        Some(host) => cluster.hosts.replace(&IdleHost { spec, ..(*host).clone() }).await?,
        None => {
            let mut host = IdleHost::new(&name, spec);
            host.owner_references_mut().extend(node.owner_ref(&()));
            cluster.hosts.create(&host).await?
        }
    };
    let Some((state, why)) = absence.map(Absence::report) else { return Ok(()) };
    let status = Some(host.reporting(state, why, Timestamp::now()));
    if status != host.status {
        cluster.hosts.replace_status(&IdleHost { status, ..(*host).clone() }).await?;
    }
    Ok(())
}

/// Lets go of a node that is a desktop no more, and so is in no cache.
async fn retire(cluster: &Cluster, host: Arc<IdleHost>) -> kube::Result<()> {
    if let Some(node) = Api::<Node>::all(cluster.client.clone()).get_opt(&host.name_any()).await? {
        taint::set(&cluster.client, &node, false).await?;
    }
    cluster.hosts.delete(&host, None).await
}
