//! What a tenant can get from a real kubelet through the operator.

use gleaner_e2e::{Campus, Laptop, kubectl};
use serde_json::json;

#[test]
fn a_tenant_gets_no_privilege_and_nothing_of_anothers_through_the_operator() {
    let campus = Campus::shared(2);
    // The namespace enforces no pod security standard, so the operator alone must prevent privileges.
    let labels = "pod-security.kubernetes.io/enforce- gleaner.dev/tenant=true";
    kubectl(&format!("label namespace {} {labels}", campus.namespace)).ok();
    let laptop = Laptop::of_user(&campus, "edit");
    let apply = |name, spec| laptop.run("kubectl apply -f -").input(&Campus::manifest(name, &spec));
    for (spec, words) in [
        (json!({"securityContext": {"privileged": true}}), "unknown field"),
        (json!({"serviceAccountName": "gleaner-operator"}), "unknown field"),
        (json!({"mounts": [{"hostPath": "/", "path": "/host"}]}), "unknown field"),
        (json!({"runAsUser": 0}), "spec.runAsUser"),
    ] {
        apply("greedy", spec).fails_with(words);
    }

    let [desk, _] = campus.desks();
    let own = campus.occupy(desk);
    assert_eq!(
        own.exec("awk '/^(CapBnd|NoNewPrivs|Seccomp):/ {print $2 + 0}' /proc/self/status | xargs")
            .ok(),
        "0 1 2"
    );
    own.exec("ls /var/run/secrets").fails_with("No such file");
    for kind in ["harvestjob", "virtualcluster"] {
        laptop
            .run(&format!("kubectl patch {kind} {desk} --subresource=status --type=merge -p {{}}"))
            .fails_with("forbidden");
    }

    campus.afterwards(kubectl("delete -n default virtualcluster theirs"));
    let theirs = json!({"apiVersion": "gleaner.dev/v1", "kind": "VirtualCluster", "metadata": {"name": "theirs"}, "spec": {}});
    kubectl("apply -n default -f -").input(&theirs).ok();
    let key = |name| json!({"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": name, "key": "tls.key"}}}]});
    for (name, spec, words) in [
        ("guest", json!({"virtualCluster": "theirs"}), "no VirtualCluster theirs in its namespace"),
        ("path", json!({"virtualCluster": "default/theirs"}), "no VirtualCluster default/theirs"),
        ("lodger", json!({"virtualCluster": desk}), "belongs to another job"),
        ("reader", key("gleaner-agents"), "not found"),
    ] {
        apply(name, spec).ok();
        campus.job(name).says(words);
    }
}
