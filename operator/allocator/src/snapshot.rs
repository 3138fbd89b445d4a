//! The cluster as one cycle sees it.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashSet};
use gleaner_common::settings::LevelLabel;
use gleaner_crds::VirtualCluster;
use gleaner_informers::{informers::Informers, metadata::is_being_deleted, trimmed::JobPod};
use gleaner_policies::rules::{PolicyRules, Rights};
use gleaner_units::Instant;
use kube::{Resource, ResourceExt};

use crate::{
    admission, decision::Decision, host_view::HostView, pool::Claim, request,
    request_state::RequestState,
};

/// A map with an entry for each pool. The key is a standing cluster's UID, or [`CAMPUS`].
pub type ByPool<T> = BTreeMap<String, T>;
pub const CAMPUS: &str = "campus";

/// What one cycle plans from.
pub struct Snapshot<'a> {
    pub now: Instant,
    pub desktops: Vec<HostView>,
    pub policy_rules: Arc<PolicyRules>,
    /// By namespace.
    pub rights: HashMap<String, Rights>,
    /// The desktops that still have a pod of a grant that is over.
    pub lingering: HashSet<&'a str>,
    /// The desktops with a live pod, and the namespace and name of its job.
    occupied: HashSet<(&'a str, Key<'a>)>,
    by_name: HashMap<Key<'a>, &'a Arc<VirtualCluster>>,
    /// Each pool's standing cluster and claims. The campus pool has no standing cluster.
    pub claims: ByPool<(Option<&'a VirtualCluster>, Vec<Claim<'a>>)>,
}

impl<'a> Snapshot<'a> {
    /// Takes the snapshot. Also returns the decisions that need no plan.
    pub fn take(
        informers: &Informers,
        levels: &[LevelLabel],
        (policy_rules, desktops): (Arc<PolicyRules>, Vec<HostView>),
        clusters: &'a [Arc<VirtualCluster>],
        pods: &'a [Arc<JobPod>],
        now: Instant,
    ) -> (Self, Vec<(&'a VirtualCluster, Decision)>) {
        let rights = informers.all_rights(&policy_rules);
        let by_name: HashMap<_, _> = clusters
            .iter()
            .map(|cluster| (key(&**cluster, cluster.meta().name.as_deref()), cluster))
            .collect();
        let (mut claims, mut decisions) =
            (ByPool::from([(CAMPUS.to_owned(), (None, Vec::new()))]), Vec::new());
        let (mut lingering, mut queued) = (HashSet::default(), HashMap::<_, usize>::default());
        let mut by_age: Vec<_> = clusters.iter().map(Arc::as_ref).collect();
        by_age.sort_by_cached_key(|cluster| request::ticket(cluster));
        for cluster in by_age {
            let parent = by_name.get(&key(cluster, cluster.inside())).map(|parent| &***parent);
            let mut state = RequestState::of(cluster, parent, levels, now);
            if state == RequestState::Queued {
                let namespace = cluster.metadata.namespace.as_deref().unwrap_or_default();
                // Skip the cluster until the watch has shown its namespace.
                let Some(rights) = rights.get(namespace) else { continue };
                let ahead = queued.entry(namespace).or_default();
                match admission::refusal_by_policy(cluster, rights, *ahead, now) {
                    Some(decision) => state = RequestState::Inactive(decision),
                    None => *ahead += usize::from(admission::counts_as_waiting(cluster)),
                }
            }
            match (state, cluster.grant()) {
                (RequestState::Inactive(decision), None) => decisions.push((cluster, decision)),
                (RequestState::Closed, None) => {}
                // The job's grant has not been revoked yet, and its standing cluster no longer has a planner.
                (RequestState::Inactive(_) | RequestState::Closed, Some(grant))
                    if cluster.inside().is_some() =>
                {
                    lingering.extend(grant.host_names.iter().map(String::as_str));
                }
                (_, grant) => {
                    let pool =
                        parent.and_then(ResourceExt::uid).unwrap_or_else(|| CAMPUS.to_owned());
                    claims.entry(pool).or_insert((parent, Vec::new())).1.push((cluster, grant));
                }
            }
        }

        let lingers = |pod: &&Arc<JobPod>| {
            let grant = by_name.get(&job_of(pod)).and_then(|cluster| cluster.grant());
            let is_granted = grant.is_some_and(|grant| grant.host_names.contains(&pod.node));
            !pod.has_finished && (is_being_deleted(&***pod) || !is_granted)
        };
        lingering.extend(pods.iter().filter(lingers).map(|pod| &*pod.node));
        let live =
            pods.iter().map(Arc::as_ref).filter(|&pod| !pod.has_finished && !is_being_deleted(pod));
        let occupied = live.map(|pod| (&*pod.node, job_of(pod))).collect();
        (
            Self { now, desktops, policy_rules, rights, lingering, occupied, by_name, claims },
            decisions,
        )
    }

    /// The claims that are inside no standing cluster.
    pub fn campus(&self) -> &[Claim<'a>] {
        &self.claims[CAMPUS].1
    }

    /// Returns the `Arc` of one of the snapshot's clusters, which can outlive the snapshot.
    pub fn share(&self, cluster: &VirtualCluster) -> Arc<VirtualCluster> {
        self.by_name[&key(cluster, cluster.meta().name.as_deref())].clone()
    }

    pub fn is_occupied(&self, cluster: &VirtualCluster, host: &str) -> bool {
        self.occupied.contains(&(host, key(cluster, cluster.meta().name.as_deref())))
    }
}

/// A namespace, and a name in it.
type Key<'a> = (Option<&'a str>, Option<&'a str>);

fn key<'a>(object: &'a impl Resource, name: Option<&'a str>) -> Key<'a> {
    (object.meta().namespace.as_deref(), name)
}

fn job_of(pod: &JobPod) -> Key<'_> {
    key(pod, pod.owner_references().first().map(|owner| owner.name.as_str()))
}
