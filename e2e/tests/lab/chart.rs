//! The chart: its values, its test, its guard for tenants, and an upgrade.

use gleaner_e2e::{Campus, Laptop, eventually, kubectl, lab};
use serde_json::json;

use crate::{helm, settle};

#[test]
fn it_needs_only_the_image_and_refuses_a_misspelt_key() {
    let render = |values: &str| {
        helm(&format!("template gleaner charts/gleaner --set image.repository=a{values}"))
    };
    assert!(render("").ok().contains("kind: DaemonSet"));
    for key in [
        "timezone",
        "image.tags",
        "store.s3.buckett",
        "agent.resources.request.cpu",
        "operator.resources.requests.memroy",
        "scripts.prepar.timeout",
    ] {
        render(&format!(",{key}=1")).fails_with("not allowed");
    }
    for (value, words) in [
        ("queue.maxRisk=20", "queue.maxRisk is a percentage"),
        ("defaultPolicy.idleAfter=300", "is a duration such as"),
        ("timeZone=Europe/Pariss", "timeZone is a name such as"),
        ("network.uplinks.a=0", "above zero"),
        ("store.size=20GB", "store.size is a size such as"),
        ("store.s3.endpoint=https://s3.example.edu", "needs a bucket"),
        ("image.repository=a:1", "has a tag"),
    ] {
        render(&format!(",{value}")).fails_with(words);
    }
    let values =
        ",timeZone=Europe/London,image.repository=a:5000/b,agent.tolerations[0].key=repair";
    assert!(render(values).ok().contains(r#"- {"key":"repair"}"#));
}

#[test]
fn helm_test_runs_a_job_and_says_so_when_no_desktop_is_lent() {
    let campus = Campus::enter();
    campus.afterwards(kubectl("delete pod -n gleaner-system gleaner-trial"));
    assert!(helm("test gleaner --logs").ok().contains("a job has run on desk-"));
    campus.policy("trial", &json!({"mode": "Observe"}));
    let (code, report, _) = helm("test gleaner --logs").outcome();
    assert!(
        code == 1
            && report.contains("takes one desktop that is lent")
            && report.contains("only observed"),
        "{report}"
    );
    assert_eq!(kubectl("get harvestjobs -n gleaner-system").items().len(), 0);
}

#[test]
fn a_tenant_can_put_no_plain_pod_on_a_desktop_and_change_no_jobs_pod() {
    let campus = Campus::enter();
    let laptop = Laptop::of_user(&campus, "edit");
    let label = "pod-security.kubernetes.io/enforce- gleaner.dev/tenant=true";
    kubectl(&format!("label namespace {} {label}", campus.namespace)).ok();
    let run = |spec| {
        laptop.run(&format!(
            "kubectl run plain --image=a --dry-run=server --overrides='{}'",
            json!({"spec": spec})
        ))
    };
    eventually("the label counts", || {
        run(json!({"nodeName": "desk-1"})).outcome().2.contains("may not name its node")
    });
    run(json!({"schedulerName": "gleaner.dev"})).fails_with("pass for a job's");
    for key in ["", "gleaner.dev/desktop"] {
        run(json!({"tolerations": [{"key": key, "operator": "Exists"}]}))
            .fails_with("may not tolerate");
    }
    run(json!({})).ok();

    let job = settle(&campus, "desk-1");
    let pod = job.pod_name(0);
    for change in
        [format!("set image pod/{pod} job=other"), format!("label pod {pod} gleaner.dev/job-")]
    {
        laptop.run(&format!("kubectl {change}")).fails_with("a job's pod cannot be changed");
    }
    job.finish();
    job.succeeds();
}

#[test]
fn an_upgrade_finishes_while_a_desktop_is_off() {
    let campus = Campus::enter();
    campus.afterwards(helm("rollback gleaner --wait"));
    campus.afterwards(lab("power desk-6 on"));
    lab("power desk-6 off").ok();
    // A taint that comes during the rollout does not by itself have a DaemonSet count its nodes again.
    eventually("Kubernetes has missed it", || {
        let taints = kubectl("get node desk-6").json()["spec"]["taints"].take();
        let keeps_off = |it: &serde_json::Value| {
            it["key"] == "node.kubernetes.io/unreachable" && it["effect"] == "NoSchedule"
        };
        taints.as_array().is_some_and(|all| all.iter().any(keeps_off))
    });
    helm("upgrade gleaner charts/gleaner --reuse-values --wait --timeout=4m --set agent.resources.requests.memory=34Mi").ok();
    lab("power desk-6 on").ok();
    eventually("it has the new agent", || {
        let pods = kubectl(
            "get pods -n gleaner-system --field-selector=spec.nodeName=desk-6,status.phase=Running",
        )
        .items();
        pods.iter()
            .any(|pod| pod["spec"]["containers"][0]["resources"]["requests"]["memory"] == "34Mi")
    });
}
