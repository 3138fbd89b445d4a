//! The operator's view of the cluster, which all of its parts share.

use std::sync::Arc;

use foldhash::HashMap;
use gleaner_common::{clock, settings::Settings};
use gleaner_crds::{
    AccessPolicy, Account, HarvestJob, HostPolicy, IdleHost, VirtualCluster, names,
};
use gleaner_policies::{
    horizon::horizon,
    rules::{PolicyRules, Rights},
};
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{
    Api, Client, ResourceExt,
    runtime::{reflector::ObjectRef, watcher},
};
use parking_lot::Mutex;

use crate::{
    cache::Cache,
    clients::Clients,
    metadata::is_being_deleted,
    trimmed::{self, AgentPod, DesktopNode, JobPod},
    write_guard::WriteGuard,
};

pub struct Informers {
    pub client: Client,
    pub write_guard: Arc<WriteGuard>,
    pub jobs: Arc<Cache<HarvestJob>>,
    pub clusters: Arc<Cache<VirtualCluster>>,
    pub policies: Arc<Cache<HostPolicy>>,
    pub hosts: Arc<Cache<IdleHost>>,
    pub nodes: Arc<Cache<DesktopNode>>,
    pub job_pods: Arc<Cache<JobPod>>,
    pub agent_pods: Arc<Cache<AgentPod>>,
    /// Only the config maps in Gleaner's own namespace.
    pub config_maps: Arc<Cache<ConfigMap>>,
    pub namespaces: Arc<Cache<Namespace>>,
    pub access_policies: Arc<Cache<AccessPolicy>>,
    pub accounts: Arc<Cache<Account>>,
    policy_rules: Mutex<Arc<PolicyRules>>,
}

impl Informers {
    pub async fn watch(clients: &Clients, settings: &Settings) -> anyhow::Result<Self> {
        let all = watcher::Config::default;
        let (key, agent) = names::AGENT_LABEL;
        let desktops = all().labels(&format!("{}=true", names::DESKTOP));
        let of_jobs = all().fields(&format!("spec.schedulerName={}", names::SCHEDULER));
        let of_agents = all().labels(&format!("{key}={agent}"));
        let (jobs, clusters, hosts, nodes, job_pods, agent_pods) = tokio::try_join!(
            Cache::watch(clients),
            Cache::watch(clients),
            Cache::watch_filtered(clients, all(), trimmed::host),
            Cache::watch_filtered(clients, desktops, |_| {}),
            Cache::watch_filtered(clients, of_jobs, |_| {}),
            Cache::watch_in(clients, &settings.namespace, of_agents),
        )?;
        let (policies, config_maps, namespaces, access_policies, accounts) = tokio::try_join!(
            Cache::watch(clients),
            Cache::watch_in(clients, &settings.namespace, all()),
            Cache::watch(clients),
            Cache::watch(clients),
            Cache::watch(clients),
        )?;
        Ok(Self {
            client: clients.requests.clone(),
            write_guard: clients.write_guard.clone(),
            jobs,
            clusters,
            policies,
            hosts,
            nodes,
            job_pods,
            agent_pods,
            config_maps,
            namespaces,
            access_policies,
            accounts,
            policy_rules: Mutex::default(),
        })
    }

    /// Returns the rules for the current policies. They are recomputed only when a policy or the horizon has changed.
    pub fn policy_rules(&self) -> Arc<PolicyRules> {
        let mut known = self.policy_rules.lock();
        let (access, hosts) = (self.access_policies.all(), self.policies.all());
        if let Some(revised) = known.revised(access, &hosts, horizon(clock::now())) {
            *known = Arc::new(revised);
        }
        known.clone()
    }

    /// Returns the rights of every namespace, by name.
    pub fn all_rights(&self, policy_rules: &PolicyRules) -> HashMap<String, Rights> {
        let namespaces = self.namespaces.all();
        namespaces.iter().map(|it| (it.name_any(), policy_rules.rights(it.labels()))).collect()
    }

    pub fn rights(&self, namespace: &str) -> Rights {
        let namespace = self.namespaces.get(&ObjectRef::new(namespace)).unwrap_or_default();
        self.policy_rules().rights(namespace.labels())
    }

    /// Returns the cached job. A job that is being deleted counts as gone.
    pub fn job(&self, key: &ObjectRef<HarvestJob>) -> Option<Arc<HarvestJob>> {
        self.jobs.get(key).filter(|job| !is_being_deleted(&**job))
    }

    /// Like [`Self::job`], but asks the API server if the job is not in the cache yet.
    pub async fn find_job(&self, key: &ObjectRef<HarvestJob>) -> Option<Arc<HarvestJob>> {
        if let Some(job) = self.job(key) {
            return Some(job);
        }
        // The name comes from a client, so it must not be able to alter the request's path.
        let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
        let name = Some(&key.name).filter(|name| name.chars().all(is_plain))?;
        let jobs = Api::<HarvestJob>::namespaced(self.client.clone(), key.namespace.as_ref()?);
        jobs.get(name).await.ok().filter(|job| !is_being_deleted(job)).map(Arc::new)
    }

    /// Every job that is not being deleted.
    pub fn all_jobs(&self) -> Vec<Arc<HarvestJob>> {
        self.jobs.all().into_iter().filter(|job| !is_being_deleted(&**job)).collect()
    }
}
