//! The resource card: what the desktop is made of, and what a job can have of it.

use std::collections::BTreeMap;

use gleaner_crds::Card;
use gleaner_units::{Quantity, Resources};
use k8s_openapi::{
    api::core::v1::{Container, Node, PodSpec},
    apimachinery::pkg::api::resource::Quantity as Written,
};

/// The card of `node`, beside the pods that `others` describe.
pub fn card<'a>(node: &Node, others: impl Iterator<Item = &'a PodSpec>) -> Option<Card> {
    let status = node.status.as_ref()?;
    let capacity = parse(status.capacity.as_ref());
    let whole = |resource| capacity.get(resource).map_or(0, |amount| amount.whole());

    let mut lends = parse(status.allocatable.as_ref());
    for (resource, requested) in others.flat_map(requests) {
        lends.entry(resource).and_modify(|left| *left = left.saturating_sub(requested));
    }
    // Whole mebibytes are what people compare.
    lends
        .entry("memory".to_owned())
        .and_modify(|bytes| *bytes = Quantity::from_whole(bytes.whole() >> 20 << 20));
    lends.retain(|resource, amount| resource != "pods" && *amount > Quantity::ZERO);

    Some(Card {
        architecture: status.node_info.as_ref()?.architecture.clone(),
        cpus: whole("cpu").try_into().ok()?,
        memory: format!("{}Mi", whole("memory") >> 20),
        lends: (&lends).into(),
    })
}

/// At least what the kubelet sets aside for a pod. Counting an init container
/// in full costs a little capacity, and never a refused job.
fn requests(pod: &PodSpec) -> impl Iterator<Item = (String, Quantity)> {
    let containers = pod.containers.iter().chain(pod.init_containers.iter().flatten());
    let stated = containers.map(|container: &Container| container.resources.as_ref());
    let stated = stated.chain([pod.resources.as_ref()]).map(|stated| stated?.requests.as_ref());
    stated.chain([pod.overhead.as_ref()]).flat_map(parse)
}

fn parse(written: Option<&BTreeMap<String, Written>>) -> Resources {
    let amounts = written.into_iter().flatten();
    amounts.filter_map(|(name, amount)| Some((name.clone(), amount.0.parse().ok()?))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_desktop_lends_what_other_pods_leave_extended_resources_included() {
        let node = from_value(json!({"status": {
            "nodeInfo": {"architecture": "amd64"},
            "capacity": {"cpu": "8", "memory": "16318412Ki"},
            "allocatable": {
                "cpu": "8", "memory": "15728700Ki", "pods": "110",
                "hugepages-2Mi": "0", "example.com/gpu": "2",
            },
        }}));
        let other = from_value(json!({"containers": [
            {"name": "a", "resources": {"requests": {"cpu": "100m", "memory": "1Gi"}}},
            {"name": "b", "resources": {"requests": {"cpu": "150m", "example.com/gpu": "1"}}},
        ]}));
        assert_eq!(
            json!(card(&node.unwrap(), [&other.unwrap()].into_iter())),
            json!({
                "architecture": "amd64", "cpus": 8, "memory": "15935Mi",
                "lends": {"cpu": "7750m", "memory": "14Gi", "example.com/gpu": "1"},
            })
        );
    }
}
