//! Creates an attempt's Secret and pods, and the `NetworkPolicy` that restricts their egress to the cluster.

use anyhow::Context;
use futures::future::join_all;
use gleaner_broker::authority::Authority;
use gleaner_crds::{Egress, HarvestJob};
use gleaner_informers::{
    informers::Informers,
    job_names::{self, Attempt},
};
use gleaner_protocol::{AttemptId, layout};
use k8s_openapi::api::{core::v1::Secret, networking::v1::NetworkPolicy};
use kube::{Api, api::PostParams, runtime::reflector::ObjectRef};
use serde_json::json;

use super::spec::{self, Installation, PodHost};
use crate::job::progress::start::Rejection;

/// Creates the objects that the attempt still lacks. Returns the API server's rejection, if there is one.
pub async fn create_missing(
    informers: &Informers,
    authority: &Authority,
    site: &Installation,
    job: &HarvestJob,
    live: &Attempt<'_>,
) -> anyhow::Result<Option<Rejection>> {
    let Attempt { id: attempt, hosts } = live;
    let mut pods = Vec::new();
    for (index, (node, key)) in hosts.iter().zip(live.pod_keys()).enumerate() {
        if informers.job_pods.get(&key).is_none() {
            let host = informers.hosts.get(&ObjectRef::new(node));
            let lends =
                host.and_then(|host| host.status.as_ref()?.card.as_ref()?.lends.parse().ok());
            let pod_host =
                PodHost { index, hosts: hosts.len(), node, lends: lends.unwrap_or_default() };
            pods.push(spec::build(site, job, attempt, &pod_host).context("cannot build a pod")?);
        }
    }
    if pods.is_empty() {
        return Ok(None);
    }

    let rights = informers.rights(&attempt.namespace);
    if rights.policy().is_some_and(|it| it.spec.egress == Egress::Cluster) {
        let policies = Api::namespaced(informers.client.clone(), &attempt.namespace);
        let created = policies.create(&PostParams::default(), &network_policy(job, attempt)?).await;
        if let Some(rejection) = rejection_of(created) {
            return Ok(Some(rejection));
        }
    }
    // The Secret is created before the pods, because a kubelet that does not find it backs off before it retries.
    let secrets = Api::namespaced(informers.client.clone(), &attempt.namespace);
    let secret = secret(authority, job, attempt)?;
    if let Some(rejection) = rejection_of(secrets.create(&PostParams::default(), &secret).await) {
        return Ok(Some(rejection));
    }
    let created = join_all(pods.iter().map(|pod| informers.job_pods.create(pod))).await;
    Ok(created.into_iter().find_map(rejection_of))
}

/// Returns a policy that lets the job's pods connect only to other pods, which include the operator and the cluster's DNS.
fn network_policy(job: &HarvestJob, attempt: &AttemptId) -> serde_json::Result<NetworkPolicy> {
    let metadata = job_names::owned_by(job, job_names::of_job(attempt));
    let spec = json!({
        "podSelector": {"matchLabels": metadata.labels},
        "policyTypes": ["Egress"],
        "egress": [{"to": [{"namespaceSelector": {}}]}],
    });
    serde_json::from_value(json!({"metadata": metadata, "spec": spec}))
}

fn secret(authority: &Authority, job: &HarvestJob, attempt: &AttemptId) -> anyhow::Result<Secret> {
    let credentials = authority.attempt_credentials(attempt).context("cannot issue credentials")?;
    let files = [
        (layout::AUTHORITY_KEY.to_owned(), credentials.authority),
        (layout::CERTIFICATE_KEY.to_owned(), credentials.certificate),
        (layout::PRIVATE_KEY_KEY.to_owned(), credentials.private_key),
    ];
    Ok(Secret {
        metadata: job_names::owned_by(job, job_names::attempt(attempt)),
        type_: Some("kubernetes.io/tls".to_owned()),
        string_data: Some(files.into()),
        immutable: Some(true),
        ..Secret::default()
    })
}

fn rejection_of<T>(created: kube::Result<T>) -> Option<Rejection> {
    match created.err()? {
        kube::Error::Api(status) if status.is_already_exists() => None,
        kube::Error::Api(status) => Some(Rejection {
            is_transient: !matches!(status.code, 400 | 413 | 422),
            message: status.message,
        }),
        unanswered => Some(Rejection { is_transient: true, message: unanswered.to_string() }),
    }
}
