//! Keeps an IdleHost for each desktop, with the terms and the hours that its policies set, its peers and its orders.

mod hours;
mod power;
mod selection;
pub mod taint;

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture, stream::BoxStream};
use gleaner_allocator::Allocator;
use gleaner_common::{clock::now, settings::Settings};
use gleaner_crds::{
    HostPolicy, HostPolicySpec, HostState, IdleHost, IdleHostSpec, IdleHostStatus, Mode, Probing,
    Schedule, Selector, Terms, Written, absence::Absence, names::DID_NOT_WAKE,
};
use gleaner_informers::{
    cache::write_all, informers::Informers, pass_timer::PassTimer, trimmed::DesktopNode,
};
use gleaner_policies::horizon::{horizon, until_the_horizon_moves};
use jiff::Timestamp;
use kube::{Api, Resource, ResourceExt, runtime::reflector::ObjectRef};

use self::{
    power::{Decision, PowerManager},
    selection::{PolicySelection, SelectedTerms, sort_by_precedence},
};
use crate::calendars::Calendars;

/// The policy that the chart's values describe. Helm cannot create an object in
/// the same run as its definition, so the operator keeps it.
const DEFAULT_POLICY: &str = "gleaner-default";

pub async fn run(
    informers: Arc<Informers>,
    settings: Arc<Settings>,
    allocator: Arc<Allocator>,
    (mut calendars, readings): (Calendars, BoxStream<'static, ()>),
) -> anyhow::Result<()> {
    let Informers { nodes, hosts, policies, agent_pods, .. } = &*informers;
    let changes = [
        nodes.ticks(),
        hosts.ticks(),
        policies.ticks(),
        agent_pods.ticks(),
        readings,
        allocator.needs.ticks(),
        allocator.network.probing.ticks(),
    ];
    let (mut pass_timer, mut power_manager) =
        (PassTimer::new("desktops", 20, changes), PowerManager::default());
    loop {
        pass_timer
            .go(async {
                let default = keep_default_policy(&informers, &settings).await;
                default.and(
                    pass(&informers, &settings, &allocator, &mut calendars, &mut power_manager)
                        .await,
                )
            })
            .await;
    }
}

async fn keep_default_policy(informers: &Informers, settings: &Settings) -> kube::Result<()> {
    let idle_after = Written(settings.default_idle_after);
    let spec = HostPolicySpec {
        host_selector: Selector::default(),
        priority: i32::MIN,
        terms: Terms { idle_after, ..Terms::new(settings.default_mode) },
        schedule: Schedule::default(),
    };
    match informers.policies.get(&ObjectRef::new(DEFAULT_POLICY)) {
        Some(policy) if policy.spec == spec => return Ok(()),
        Some(policy) => informers.policies.replace(&HostPolicy { spec, ..(*policy).clone() }).await,
        None => informers.policies.create(&HostPolicy::new(DEFAULT_POLICY, spec)).await,
    }
    .map(drop)
}

async fn pass(
    informers: &Informers,
    settings: &Settings,
    allocator: &Allocator,
    calendars: &mut Calendars,
    power_manager: &mut PowerManager,
) -> kube::Result<Option<Duration>> {
    let (nodes, agent_pods, now) = (informers.nodes.all(), informers.agent_pods.all(), now());
    let guarded: HashSet<_> =
        agent_pods.iter().filter(|pod| pod.is_running).map(|pod| &pod.node).collect();
    let rooms: Vec<_> = nodes
        .iter()
        .map(|node| node.labels().get(settings.room_label()).map(String::as_str))
        .collect();
    let mut policies = informers.policies.all();
    sort_by_precedence(&mut policies);
    let readings = calendars.read(&policies);
    let mut survey = PolicySelection::new(
        &policies,
        &readings,
        &rooms.iter().flatten().copied().collect(),
        horizon(now),
    );

    let hosts: Vec<_> =
        nodes.iter().map(|node| informers.hosts.get(&ObjectRef::new(&node.name_any()))).collect();
    let desktops = nodes
        .iter()
        .zip(&hosts)
        .filter_map(|(node, host)| Some(power::Desktop { node, host: host.as_ref()? }));
    let mut decisions =
        power_manager.decide(&desktops.collect::<Vec<_>>(), &allocator.needs.read(), now);
    let probing = allocator.network.probing.read();

    let mut writes = Vec::new();
    for ((node, room), host) in nodes.iter().zip(rooms).zip(hosts) {
        let ruling = survey.visit(node, room);
        let is_lent =
            ruling.terms.as_ref().is_some_and(|in_force| in_force.terms.mode == Mode::Lend);
        if taint::is_due(node, true) {
            writes.push(taint::set(&informers.client, node, true).boxed());
        }
        let name = node.name_any();
        let news = News {
            ruling,
            probing: probing.get(&name).filter(|_| is_lent).cloned(),
            decision: decisions.remove(&name).unwrap_or_default(),
            absence: Absence::given(node.is_ready, guarded.contains(&name)),
        };
        writes.extend(keep_host(informers, node, host, news));
    }
    for host in informers.hosts.all() {
        if informers.nodes.get(&ObjectRef::new(&host.name_any())).is_none() {
            writes.push(retire(informers, host).boxed());
        }
    }
    // Whoever waits for a policy's status finds its terms on the desktops.
    let written = write_all(writes).await;
    let news = survey.statuses(Timestamp::now());
    let reports = news.filter(|(policy, status)| policy.status.as_ref() != Some(status));
    let reports: Vec<_> = reports
        .map(|(policy, status)| HostPolicy { status: Some(status), ..policy.clone() })
        .collect();
    written.and(
        write_all(reports.iter().map(|it| informers.policies.replace_status(it)).collect()).await,
    )?;
    let review = power_manager.next_review.map(|time| time.since(now));
    Ok(Some(review.into_iter().fold(until_the_horizon_moves(now), Ord::min).into()))
}

/// What one pass has found for one desktop.
struct News {
    ruling: SelectedTerms,
    probing: Option<Probing>,
    decision: Decision,
    absence: Option<Absence>,
}

/// The writes that are due, if any. The status goes first: once a call has left the spec, nothing could tell how it went.
fn keep_host<'a>(
    cluster: &'a Informers,
    node: &DesktopNode,
    existing: Option<Arc<IdleHost>>,
    news: News,
) -> Option<BoxFuture<'a, kube::Result<()>>> {
    let News { ruling: SelectedTerms { terms, open }, probing, decision, absence } = news;
    // While a calendar is first read, jobs go on where they may already run, and nothing else is opened.
    let before = existing.as_ref().map(|host| &host.spec);
    let before = before.filter(|before| before.terms == terms || before.mode() == Some(Mode::Lend));
    let open = open.or_else(|| Some(before?.open.clone())).unwrap_or_default();
    let terms_generation = existing.as_ref().and_then(|host| {
        let is_the_same = (&host.spec.terms, &host.spec.open) == (&terms, &open);
        if is_the_same { host.spec.terms_generation } else { Some(host.metadata.generation? + 1) }
    });
    let spec =
        IdleHostSpec { terms, open, terms_generation, probing, orders: decision.orders.clone() };
    let Some(mut host) = existing else {
        let mut host = IdleHost::new(&node.name_any(), spec);
        host.owner_references_mut().extend(node.owner_ref(&()));
        return Some(async move { cluster.hosts.create(&host).await.map(drop) }.boxed());
    };
    let status = new_status(&host, decision, absence);
    if status.is_none() && host.spec == spec {
        return None;
    }
    let writes = async move {
        if status.is_some() {
            host = cluster.hosts.replace_status(&IdleHost { status, ..(*host).clone() }).await?;
        }
        if host.spec != spec {
            cluster.hosts.replace(&IdleHost { spec, ..(*host).clone() }).await?;
        }
        Ok(())
    };
    Some(writes.boxed())
}

/// None, if there is nothing to change.
fn new_status(
    host: &IdleHost,
    Decision { assessment, has_failed, .. }: Decision,
    absence: Option<Absence>,
) -> Option<IdleHostStatus> {
    let no_answer = "It was called and did not answer. It may be off, in another system, or deaf to wake-on-LAN.";
    let report = match absence {
        _ if has_failed && host.is_dormant() => {
            Some((HostState::Offline, (DID_NOT_WAKE, no_answer)))
        }
        // A sleeper's node is missed too.
        Some(Absence::NodeNotReady) if host.is_dormant() => None,
        absence => absence.map(Absence::report),
    };
    let reported = report.map(|(state, why)| host.reporting(state, why, Timestamp::now()));
    if reported.is_none() && host.status.as_ref()?.assessment == assessment {
        return None;
    }
    let status = IdleHostStatus { assessment, ..reported.or_else(|| host.status.clone())? };
    (host.status.as_ref() != Some(&status)).then_some(status)
}

/// Lets go of a node that is a desktop no more, and so is in no cache.
async fn retire(informers: &Informers, host: Arc<IdleHost>) -> kube::Result<()> {
    if let Some(node) =
        Api::<DesktopNode>::all(informers.client.clone()).get_opt(&host.name_any()).await?
    {
        taint::set(&informers.client, &node, false).await?;
    }
    informers.hosts.delete(&host, None).await
}
