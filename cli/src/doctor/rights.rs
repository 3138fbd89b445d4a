//! The checks of what the user, and the user's namespace, may do.

use futures::future::try_join_all;
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use kube::{Api, Client, ResourceExt, api::PostParams};
use serde_json::json;

use super::finding::Finding;
use crate::{connection::describe_error, limits::Rights};

/// Each user action, with the verb, group, resource and subresource that it requires.
const PERMISSIONS: [(&str, [&str; 4]); 6] = [
    ("submit jobs", ["create", "gleaner.dev", "harvestjobs", ""]),
    ("follow jobs", ["watch", "gleaner.dev", "harvestjobs", ""]),
    ("cancel jobs", ["patch", "gleaner.dev", "harvestjobs", ""]),
    ("reserve hosts", ["create", "gleaner.dev", "virtualclusters", ""]),
    ("reach logs and files", ["create", "", "serviceaccounts", "token"]),
    ("open a shell", ["get", "", "pods", "exec"]),
];

pub async fn examine(client: &Client) -> anyhow::Result<Vec<Finding>> {
    let (namespace, reviews) =
        (client.default_namespace(), Api::<SelfSubjectAccessReview>::all(client.clone()));
    let lack = async |(action, [verb, group, resource, subresource]): (&'static str, [&str; 4])| {
        let attributes = json!({"namespace": namespace, "verb": verb, "group": group, "resource": resource, "subresource": subresource});
        let review = serde_json::from_value(json!({"spec": {"resourceAttributes": attributes}}))?;
        let answer =
            reviews.create(&PostParams::default(), &review).await.map_err(describe_error)?;
        anyhow::Ok(answer.status.is_none_or(|status| !status.allowed).then_some(action))
    };
    let lacks: Vec<_> = try_join_all(PERMISSIONS.map(lack)).await?.into_iter().flatten().collect();
    if !lacks.is_empty() {
        let remedy = format!(
            "Name your own namespace with -n, or have an administrator run: kubectl -n {namespace} create rolebinding NAME --clusterrole=edit --user=NAME"
        );
        let message = format!("In {namespace} you may not {}.", lacks.join(", "));
        return Ok(vec![Finding::fault("rights", message, remedy)]);
    }
    let limits = match Rights::of(client).await? {
        Rights::Unlimited => Finding::ok("limits", "There are no limits."),
        Rights::Under(found) => {
            let policy = found.0.name_any();
            Finding::ok(
                "limits",
                format!("The AccessPolicy {policy} sets the limits; see `gleaner limits`."),
            )
        }
        Rights::None => {
            let remedy = "Name your own namespace with -n, or have an administrator label this namespace to match a policy in `kubectl get accesspolicies`.";
            let message = format!("No AccessPolicy selects {namespace}, so it gets no hosts.");
            Finding::fault("limits", message, remedy)
        }
    };
    let message = format!("You have all the necessary permissions in {namespace}.");
    Ok(vec![Finding::ok("rights", message), limits])
}
