//! What may run on a desktop, and as whom.

use gleaner_crds::names::DEFAULT_USER_ID;
use gleaner_e2e::{Campus, Job, Laptop, eventually, helm, kubectl, objects};
use serde_json::{Value, json};

fn pod(name: &str, spec: &Value) -> String {
    format!("run {name} --image=a --overrides={}", json!({"spec": spec}))
}

#[test]
fn only_trusted_namespaces_get_a_plain_pod_onto_a_desktop() {
    let campus = Campus::with_stand_ins();
    kubectl(&format!("label namespace {} pod-security.kubernetes.io/enforce-", campus.namespace))
        .ok();
    let on_desktop = pod("plain", &json!({"nodeName": "desk-1"}));
    let is_refused = || {
        campus
            .kubectl(&format!("{on_desktop} --dry-run=server"))
            .outcome()
            .2
            .contains("desk-1 is a desktop")
    };
    eventually("the guard knows the desktops", is_refused);
    kubectl(&format!("-n kube-system {on_desktop} --dry-run=server")).ok();
    campus.kubectl(&pod("elsewhere", &json!({"nodeName": "desk-10"}))).ok();
    campus
        .kubectl(&pod("forged", &json!({"schedulerName": "gleaner.dev"})))
        .fails_with("only Gleaner may create a pod");

    // A scheduler may put a pod that tolerates everything on any node except a desktop.
    campus.kubectl(&pod("tolerant", &json!({"tolerations": [{"operator": "Exists"}]}))).ok();
    let bind = |node| {
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": "tolerant"}, "target": {"name": node}});
        kubectl(&format!(
            "create --raw /api/v1/namespaces/{}/pods/tolerant/binding -f -",
            campus.namespace
        ))
        .input(&binding)
    };
    bind("desk-2").fails_with("desk-2 is a desktop");
    bind("server").ok();

    let job = campus.occupy("desk-1");
    Laptop::of_user(&campus, "edit")
        .run(&format!("kubectl set image pod/{} job=other", job.pod_name(0)))
        .fails_with("denied request");

    campus.configure(&format!("trustedNamespaces={}", json!([campus.namespace])));
    eventually("the namespace is trusted", || !is_refused());
    campus.kubectl(&on_desktop).ok();
    helm("upgrade gleaner charts/gleaner --reuse-values --set-json trustedNamespaces=[]")
        .fails_with(&format!("would be shut out: {}.", campus.namespace));
}

#[test]
fn the_operator_keeps_to_nodes_that_an_administrator_has_marked() {
    let _campus = Campus::with_stand_ins();
    objects("nodes")
        .create(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "joined"}}));
    let upgrade = || helm("upgrade gleaner charts/gleaner --reuse-values");
    upgrade().fails_with("node-restriction.kubernetes.io/gleaner-operator=true");
    kubectl("label node joined node-restriction.kubernetes.io/gleaner-operator=true").ok();
    upgrade().ok();
    let terms = "{.spec.template.spec.affinity.nodeAffinity.*.nodeSelectorTerms[*].matchExpressions[1].key}";
    assert_eq!(
        kubectl(&format!("get deployment -n gleaner-system gleaner-operator -o jsonpath={terms}"))
            .ok(),
        "node-role.kubernetes.io/control-plane node-restriction.kubernetes.io/gleaner-operator"
    );
}

#[test]
fn a_job_gets_a_user_id_of_its_own_choice_only_if_a_policy_lists_it() {
    let campus = Campus::with_stand_ins();
    let as_user =
        |name, id: Value| campus.script(name, json!({"runAsUser": id}), "id -u; id -un || true");
    let assert_runs_as = |job: &Job<'_>, id: u32| {
        assert_eq!(job.succeeds().lines().next(), Some(&*id.to_string()));
        assert_eq!(job.status()["runAsUser"], id);
    };
    let (default, released, other) = (
        as_user("default", Value::Null),
        as_user("released", json!(1000)),
        as_user("other", json!(1001)),
    );
    assert_runs_as(&default, DEFAULT_USER_ID);
    assert!(default.logs().ends_with("\ngleaner"));
    assert_runs_as(&released, DEFAULT_USER_ID);
    other.reaches(&json!({"phase": "Pending", "reason": "UserNotAllowed"}));

    campus.access(&json!({"userIds": [{"from": 1000, "to": 1001}]}));
    assert_runs_as(&other, 1001);
    assert_runs_as(&as_user("listed", json!(1000)), 1000);
    assert_runs_as(&as_user("still-default", Value::Null), DEFAULT_USER_ID);
}

#[test]
fn a_namespace_whose_jobs_fill_its_share_of_memory_can_create_no_more() {
    let campus = Campus::with_stand_ins();
    let list = "configmap -n gleaner-system gleaner-full-namespaces";
    eventually("no namespace is full", || {
        kubectl(&format!("get {list} -o jsonpath=[{{.data.names}}]")).outcome().1.trim() == "[  ]"
    });
    // The ConfigMap is made immutable, so that the operator cannot correct the list.
    let full = json!({"immutable": true, "data": {"names": format!(" {} ", campus.namespace)}});
    kubectl(&format!("patch {list} -p")).arg(&full).ok();
    let submit = || campus.gleaner("submit --image lab.local/busybox:1 -- true").outcome();
    eventually("a job is refused", || submit().2.contains("delete some finished jobs"));

    kubectl(&format!("delete {list}")).ok();
    eventually("a job is taken", || submit().0 == 0);
}
