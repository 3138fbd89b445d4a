//! The tree in `manifests/gitops`, and the other examples.

use std::fs;

use gleaner_crds::yaml;
use gleaner_e2e::{Campus, checkout, kubectl, lab, merged, objects, only, tool};
use serde_json::{Value, json};

/// Applies the tree as Flux does: objects that are in the previous `inventory` but no longer in the tree are pruned.
fn apply(tree: &str, inventory: &mut Vec<String>) {
    let applied = kubectl(&format!("apply --server-side -o name -k {tree}")).ok();
    let before = std::mem::replace(inventory, applied.lines().map(str::to_owned).collect());
    for gone in before.iter().filter(|name| !inventory.contains(name)) {
        kubectl(&format!("delete {gone}")).ok();
    }
}

/// The health that Argo CD would report for the object.
fn health(object: &Value) -> String {
    fn lua(value: &Value) -> String {
        match value {
            Value::Array(items) => {
                format!("{{{}}}", items.iter().map(lua).collect::<Vec<_>>().join(","))
            }
            Value::Object(fields) => format!(
                "{{{}}}",
                fields
                    .iter()
                    .map(|(name, it)| format!("[{name:?}]={}", lua(it)))
                    .collect::<Vec<_>>()
                    .join(",")
            ),
            Value::Null => "nil".to_owned(),
            plain => plain.to_string(),
        }
    }
    let script = format!(
        "obj = {} print(dofile('manifests/gitops/argocd/health/health.lua').status)",
        lua(object)
    );
    tool("lua5.1 -").input(&script).ok()
}

#[test]
fn the_tree_shows_no_drift_after_jobs_and_follows_a_change_and_a_removal() {
    let (campus, copy) = (Campus::with_stand_ins(), tempfile::tempdir().unwrap());
    let (tree, library) =
        (copy.path().display().to_string(), copy.path().join("rooms/library.yaml"));
    tool(&format!("cp --recursive manifests/gitops/. {tree}")).ok();
    let mut inventory = Vec::new();

    apply(&tree, &mut inventory);
    kubectl("wait --for=condition=Ready hostpolicies,accesspolicies --all").ok();
    let await_term = |name: &str, value: &str| {
        let what = format!("desk-5 has the {name} {value}");
        objects("idlehosts")
            .named("desk-5")
            .until_any(&what, |it| it["spec"]["terms"][name] == value);
    };
    await_term("policy", "library");

    // These changes make sure that the job can get a desktop at any hour.
    kubectl(&format!("label namespace {} profile=research", campus.namespace)).ok();
    let edit = |file: &str, old: &str, new: &str| {
        let text = fs::read_to_string(copy.path().join(file)).unwrap();
        assert!(text.contains(old), "{file} lacks {old}");
        fs::write(copy.path().join(file), text.replace(old, new)).unwrap();
    };
    edit("rooms/library.yaml", "priority: 10", "priority: 10\n  idleAfter: 2s");
    edit("rooms/library.yaml", "{days: Sun}", "{days: Mon-Sun}");
    edit("kustomization.yaml", "  - rooms/closings.yaml\n", "");
    for (name, command) in [("good", "true"), ("bad", "false")] {
        let job =
            Campus::manifest(name, &json!({"command": [command], "placement": only(&["desk-5"])}));
        let job = json!({"apiVersion": job["apiVersion"], "kind": job["kind"], "spec": job["spec"], "metadata": {"name": name, "namespace": campus.namespace}});
        fs::write(copy.path().join(format!("{name}.json")), job.to_string()).unwrap();
        edit("kustomization.yaml", "resources:\n", &format!("resources:\n  - {name}.json\n"));
    }
    apply(&tree, &mut inventory);
    await_term("idleAfter", "2s");
    campus.job("good").succeeds();
    campus.job("bad").reaches(&json!({"phase": "Failed"}));

    let versions = || {
        let objects = kubectl(&format!("get -k {tree}")).items();
        objects
            .iter()
            .map(|it| (it["metadata"]["generation"].clone(), it["spec"].clone()))
            .collect::<Vec<_>>()
    };
    let before = versions();
    apply(&tree, &mut inventory);
    assert_eq!(versions(), before);
    assert_eq!(kubectl(&format!("diff --server-side -k {tree}")).ok(), "");

    campus.apply("held", &json!({"suspend": true})).reaches(&json!({"phase": "Suspended"}));
    campus.apply("huge", &json!({"hosts": 99})).reaches(&json!({"phase": "Pending"}));
    let listing = "get harvestjob/good harvestjob/bad harvestjob/held harvestjob/huge hostpolicy/library accesspolicy/research";
    let seen: Vec<_> = campus.kubectl(listing).items().iter().map(health).collect();
    assert_eq!(seen, ["Healthy", "Degraded", "Suspended", "Progressing", "Healthy", "Healthy"]);
    assert_eq!(health(&json!({"metadata": {"generation": 1}})), "Progressing");

    fs::remove_file(library).unwrap();
    edit("kustomization.yaml", "  - rooms/library.yaml\n", "");
    apply(&tree, &mut inventory);
    await_term("policy", "lab");
    assert!(
        kubectl("kustomize manifests/gitops/argocd/health")
            .ok()
            .contains("health.gleaner.dev_HarvestJob")
    );
}

#[test]
fn the_api_server_takes_every_example() {
    let campus = Campus::with_stand_ins();
    let files = fs::read_dir(checkout().join("manifests/examples"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let manifests: Vec<_> =
        files.filter(|path| path.extension().is_some_and(|it| it == "yaml")).collect();
    assert!(manifests.len() > 10);
    for path in manifests {
        let text = if path.ends_with("mpijob.yaml") {
            lab("run gleaner convert").arg(&path.display()).ok()
        } else {
            fs::read_to_string(&path).unwrap()
        };
        campus.kubectl("create --dry-run=server --validate=strict -f -").input(&text).ok();
    }
}

/// Most examples show only part of a spec, so they are merged into a minimal spec of their kind. The default kind is HarvestJob.
#[test]
fn the_api_server_takes_every_manifest_in_the_manual() {
    let campus = Campus::with_stand_ins();
    let topics = [
        "commands",
        "files",
        "checkpoints",
        "sweeps",
        "queue",
        "shares-and-charges",
        "desktops",
        "calendars",
    ];
    let manuals = ["README.md", "docs/researcher.md", "docs/administrator.md"].map(str::to_owned);
    for page in manuals.into_iter().chain(topics.map(|topic| format!("docs/reference/{topic}.md")))
    {
        let text = fs::read_to_string(checkout().join(&page)).unwrap();
        let blocks: Vec<_> = text.split("```yaml\n").skip(1).collect();
        assert!(!blocks.is_empty(), "{page}");
        for block in blocks {
            let part = yaml::documents(block.split_once("```").unwrap().0).unwrap().remove(0);
            let kind = part["kind"].as_str().unwrap_or("HarvestJob");
            let least = match kind {
                "HarvestJob" => json!({"image": "a", "command": ["a"]}),
                "HostPolicy" => json!({"mode": "Lend"}),
                _ => json!({}),
            };
            let spec = merged(least, part.get("spec").unwrap_or(&part));
            let object = json!({"apiVersion": "gleaner.dev/v1", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
            campus.kubectl("create --dry-run=server --validate=strict -f -").input(&object).ok();
        }
    }
}
