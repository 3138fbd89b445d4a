//! Keeps an IdleHost for each desktop, with the terms of the policy that governs it.

use std::{cmp::Reverse, collections::HashMap, sync::Arc};

use futures::FutureExt;
use gleaner_crds::{
    ConditionType, DurationField, HostPolicy, HostPolicySpec, HostPolicyStatus, IdleHost,
    IdleHostSpec, Selector, Terms, TermsInForce, absence::Absence,
};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Resource, ResourceExt, runtime::reflector::ObjectRef};

use crate::{
    cluster::{Cluster, node_of},
    pace::{Pace, write_all},
    settings::Settings,
    words,
};

/// The policy that the chart's values describe. Helm cannot create an object in
/// the same run as its definition, so the operator keeps it.
const DEFAULT_POLICY: &str = "gleaner-default";

pub async fn run(cluster: Arc<Cluster>, settings: Arc<Settings>) -> anyhow::Result<()> {
    let Cluster { nodes, hosts, policies, agent_pods, .. } = &*cluster;
    let mut pace =
        Pace::new("desktops", [nodes.ticks(), hosts.ticks(), policies.ticks(), agent_pods.ticks()]);
    loop {
        let default = keep_default_policy(&cluster, &settings).await;
        pace.rest(default.and(pass(&cluster).await).map(|()| None)).await;
    }
}

async fn keep_default_policy(cluster: &Cluster, settings: &Settings) -> kube::Result<()> {
    let idle_after = DurationField(settings.default_idle_after);
    let terms = Terms { mode: settings.default_mode, idle_after };
    let spec = HostPolicySpec { host_selector: Selector::default(), priority: i32::MIN, terms };
    match cluster.policies.get(&ObjectRef::new(DEFAULT_POLICY)) {
        Some(policy) if policy.spec == spec => return Ok(()),
        Some(policy) => cluster.policies.replace(&HostPolicy { spec, ..(*policy).clone() }).await,
        None => cluster.policies.create(&HostPolicy::new(DEFAULT_POLICY, spec)).await,
    }
    .map(drop)
}

async fn pass(cluster: &Cluster) -> kube::Result<()> {
    let (nodes, agent_pods) = (cluster.nodes.all(), cluster.agent_pods.all());
    let mut policies = cluster.policies.all();
    sort_by_precedence(&mut policies);
    let mut agents = HashMap::<_, Vec<&Pod>>::new();
    for pod in &agent_pods {
        agents.entry(node_of(pod)).or_default().push(pod);
    }

    let mut writes = Vec::new();
    let mut governed = vec![0; policies.len()];
    for node in &nodes {
        let terms = governing(&policies, node).map(|index| {
            governed[index] += 1;
            let policy = &policies[index];
            TermsInForce { policy: policy.name_any(), terms: policy.spec.terms.clone() }
        });
        let absence = Absence::of(node, agents.remove(&*node.name_any()).unwrap_or_default());
        writes.push(keep_host(cluster, node, IdleHostSpec { terms }, absence).boxed());
    }
    for host in cluster.hosts.all() {
        if cluster.nodes.get(&ObjectRef::new(&host.name_any())).is_none() {
            writes.push(async move { cluster.hosts.delete(&host, None).await }.boxed());
        }
    }
    for (policy, desktops) in policies.iter().zip(governed) {
        writes.push(report_policy(cluster, policy, desktops).boxed());
    }
    write_all(writes).await
}

/// The highest priority first, then by name. The default is below even an equal.
fn sort_by_precedence(policies: &mut [Arc<HostPolicy>]) {
    policies.sort_by_cached_key(|policy| {
        let name = policy.name_any();
        (Reverse(policy.spec.priority), name == DEFAULT_POLICY, name)
    });
}

fn governing(by_precedence: &[Arc<HostPolicy>], node: &Node) -> Option<usize> {
    by_precedence.iter().position(|policy| policy.spec.host_selector.matches(node.labels()))
}

async fn keep_host(
    cluster: &Cluster,
    node: &Node,
    spec: IdleHostSpec,
    absence: Option<Absence>,
) -> kube::Result<()> {
    let name = node.name_any();
    let host = match cluster.hosts.get(&ObjectRef::new(&name)) {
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

async fn report_policy(cluster: &Cluster, policy: &HostPolicy, desktops: u32) -> kube::Result<()> {
    let message = format!("It sets the terms of {}.", words::count(desktops as usize, "desktop"));
    let summary = policy.status.clone().unwrap_or_default().summary.followed_by(
        policy.metadata.generation,
        &[ConditionType::Ready],
        ("InForce", &message),
        Timestamp::now(),
    );
    let status = Some(HostPolicyStatus { summary, desktops });
    if status != policy.status {
        cluster.policies.replace_status(&HostPolicy { status, ..policy.clone() }).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// The policy that governs a desktop of room a, among policies each for one room.
    fn winner(policies: &[(&str, i32, &str)]) -> Option<String> {
        let policy = |&(name, priority, room): &(&str, i32, &str)| {
            let selector = json!({"matchLabels": {"room": room}});
            let spec = json!({"mode": "Lend", "priority": priority, "hostSelector": selector});
            Arc::new(HostPolicy::new(name, from_value(spec).unwrap()))
        };
        let mut policies: Vec<_> = policies.iter().map(policy).collect();
        sort_by_precedence(&mut policies);
        let node = from_value(json!({"metadata": {"labels": {"room": "a"}}})).unwrap();
        governing(&policies, &node).map(|index| policies[index].name_any())
    }

    #[test]
    fn the_highest_priority_governs_then_the_first_name_and_the_default_last() {
        assert_eq!(winner(&[("a", 0, "a"), ("b", 1, "a"), ("c", 2, "b")]).unwrap(), "b");
        assert_eq!(winner(&[("y", 0, "a"), ("x", 0, "a")]).unwrap(), "x");
        assert_eq!(winner(&[(DEFAULT_POLICY, i32::MIN, "a"), ("z", i32::MIN, "a")]).unwrap(), "z");
        assert_eq!(winner(&[("a", 0, "b")]), None);
    }
}
