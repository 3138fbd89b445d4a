//! The definitions, and anything else, as YAML. No other module uses the YAML library.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResourceExt, ResourceExt};
use serde::Deserialize;

use crate::{AccessPolicy, Account, HarvestJob, HostPolicy, IdleHost, VirtualCluster};

const HEADER: &str = "# Generated from the types in crds/src by `make crds`. Do not edit.\n";

pub fn to_string(value: &impl serde::Serialize) -> Result<String, serde_yaml::Error> {
    serde_yaml::to_string(value)
}

/// Those of a file that are not empty, as kubectl would send them.
pub fn documents(text: &str) -> Result<Vec<serde_json::Value>, serde_yaml::Error> {
    let read = |document| {
        let mut value = serde_yaml::Value::deserialize(document)?;
        value.apply_merge()?;
        serde_yaml::from_value::<Option<_>>(value)
    };
    serde_yaml::Deserializer::from_str(text).map(read).filter_map(Result::transpose).collect()
}

/// Each custom resource definition, as a file's name and its text.
pub fn definitions() -> Result<Vec<(String, String)>, serde_yaml::Error> {
    let file = |crd: &CustomResourceDefinition| {
        // Kubernetes knows no unsigned formats, and warns of them at every apply.
        let yaml = to_string(crd)?.replace("format: uint32", "format: int32");
        Ok((format!("{}.yaml", crd.name_any()), format!("{HEADER}{yaml}")))
    };
    [
        AccessPolicy::crd(),
        Account::crd(),
        HarvestJob::crd(),
        HostPolicy::crd(),
        IdleHost::crd(),
        VirtualCluster::crd(),
    ]
    .iter()
    .map(file)
    .collect()
}
