//! Volumes that a job mounts.

use gleaner_e2e::{Campus, kubectl};
use serde_json::json;

#[test]
fn volumes_config_maps_and_secrets_are_mounted_and_are_no_outputs() {
    let campus = Campus::shared(1);
    let (name, size) = (&campus.namespace, json!({"storage": "1Gi"}));
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {"capacity": size, "accessModes": ["ReadOnlyMany"], "hostPath": {"path": "/etc"}, "claimRef": {"namespace": name, "name": "etc"}},
    });
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "etc"},
        "spec": {"accessModes": ["ReadOnlyMany"], "resources": {"requests": size}, "volumeName": name},
    });
    campus.afterwards(kubectl(&format!("delete persistentvolume {name} --wait=false")));
    campus.kubectl("create -f -").input(&format!("{volume}{claim}")).ok();
    campus.kubectl("create configmap words --from-literal=a=plain").ok();
    campus.kubectl("create secret generic words --from-literal=a=hidden").ok();
    campus
        .kubectl("wait persistentvolumeclaim/etc --for=jsonpath={.status.phase}=Bound --timeout=1m")
        .ok();
    let mounts = json!([
        {"claim": "etc", "path": "/data", "readOnly": true},
        {"claim": "etc", "path": "/passwords", "subPath": "passwd", "readOnly": true},
        {"configMap": "words", "path": "/words"},
        {"secret": "words", "path": "/home/gleaner/secret"},
    ]);
    let script = "cmp /data/passwd /passwords; echo $(cat /words/a) $(cat secret/a) | tee out";
    let job =
        campus.script("mounted", json!({"mounts": mounts, "outputs": {"paths": ["."]}}), script);
    assert_eq!(job.succeeds(), "plain hidden");
    assert_eq!(job.status()["outputs"]["files"], 1);
}

#[test]
#[ignore = "long"]
fn a_volume_that_does_not_exist_fails_the_job_and_is_named() {
    let campus = Campus::shared(2);
    let job = |kind: &str| {
        campus.apply(
            &kind.to_lowercase(),
            &json!({"hosts": 2, "mounts": [{kind: "absent", "path": "/a"}]}),
        )
    };
    for job in ["claim", "configMap", "secret"].map(job) {
        let status = job.reaches(&json!({"phase": "Failed", "reason": "MountFailed"}));
        assert!(status["message"].as_str().unwrap().contains("absent"), "{status}");
    }
}
