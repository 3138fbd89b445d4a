//! Checks that the CRDs, the editors' schemas and the API reference match the types. `make crds` regenerates them.

#![cfg(test)]

mod reference;
mod schema;

use std::{env, fs, path::Path};

use gleaner_crds::{AccessPolicy, Account, HarvestJob, HostPolicy, IdleHost, VirtualCluster, yaml};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::{Value, json};

#[test]
fn the_files_are_what_the_types_generate() {
    let kinds = [
        HarvestJob::crd(),
        VirtualCluster::crd(),
        HostPolicy::crd(),
        AccessPolicy::crd(),
        IdleHost::crd(),
        Account::crd(),
    ];
    let (definitions, schemas) = ("crds/yaml", "manifests/schemas/gleaner.dev");
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let manual = "docs/reference/api.md";
    let page = reference::page(
        &fs::read_to_string(checkout.join(manual)).unwrap(),
        &kinds.each_ref().map(|it| json!(it)),
    );
    let mut files = vec![(manual.to_owned(), page)];
    for kind in &kinds {
        files.push((
            format!("{definitions}/{}.yaml", kind.name_any()),
            yaml::definition(kind).unwrap(),
        ));
        let name = kind.spec.names.kind.to_lowercase();
        files.push((
            format!("{schemas}/{name}_v1.json"),
            format!("{:#}\n", schema::for_editors(&json!(kind))),
        ));
    }
    for (name, generated) in files {
        if env::var_os("REWRITE_CRDS").is_some() {
            fs::write(checkout.join(&name), &generated).unwrap();
        }
        let stored = fs::read_to_string(checkout.join(&name)).unwrap_or_default();
        assert!(stored == generated, "{name} differs from the types: run `make crds`");
    }
    for folder in [definitions, schemas] {
        assert_eq!(
            fs::read_dir(checkout.join(folder)).unwrap().count(),
            kinds.len(),
            "a file in {folder} has no type"
        );
    }
}

fn schema_of(definition: &Value) -> &Value {
    &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}
