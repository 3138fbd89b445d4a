//! Metrics, probes and logs, with a real Prometheus.

use std::fs;

use gleaner_crds::yaml;
use gleaner_e2e::{Campus, Job, checkout, eventually, helm, kubectl, lab, objects, only};
use serde_json::{Value, json};

use super::installation::{scale_operator, secret_value};

fn query(expression: &str) -> Vec<f64> {
    let answer: Value =
        serde_json::from_str(&lab("prometheus query").arg(expression).ok()).unwrap();
    let samples = answer["data"]["result"].as_array().unwrap().iter();
    samples.map(|sample| sample["value"][1].as_str().unwrap().parse().unwrap()).collect()
}

/// The configuration that the Prometheus Operator would generate from the `PodMonitor`. The lab has no Prometheus Operator.
fn settings(monitor: &Value) -> Value {
    let (apps, endpoint) = (
        &monitor["spec"]["selector"]["matchExpressions"][0],
        &monitor["spec"]["podMetricsEndpoints"][0],
    );
    let names: Vec<_> =
        apps["values"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    let label = format!(
        "__meta_kubernetes_pod_label_{}",
        apps["key"].as_str().unwrap().replace(['.', '/'], "_")
    );
    let mut rules = vec![
        json!({"action": "keep", "source_labels": [label], "regex": names.join("|")}),
        json!({"action": "keep", "source_labels": ["__meta_kubernetes_pod_container_port_name"], "regex": endpoint["port"]}),
    ];
    let own = endpoint["relabelings"]
        .to_string()
        .replace("sourceLabels", "source_labels")
        .replace("targetLabel", "target_label");
    rules.extend(serde_json::from_str::<Vec<Value>>(&own).unwrap());
    let credentials = &endpoint["authorization"]["credentials"];
    let token =
        secret_value(credentials["name"].as_str().unwrap(), credentials["key"].as_str().unwrap());
    let discovery = json!({"role": "pod", "kubeconfig_file": "kubeconfig", "namespaces": {"names": [monitor["metadata"]["namespace"]]}});
    json!({
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": ["alerts.yaml"],
        "scrape_configs": [{"job_name": "gleaner", "kubernetes_sd_configs": [discovery], "relabel_configs": rules, "authorization": {"credentials": token}}],
    })
}

/// Every `expr` at any depth.
fn expressions(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(expressions).collect(),
        Value::Object(fields) => fields
            .values()
            .flat_map(expressions)
            .chain(value["expr"].as_str().map(str::to_owned))
            .collect(),
        _ => Vec::new(),
    }
}

#[test]
fn prometheus_scrapes_the_lab_and_answers_every_query_of_the_charts() {
    let campus = Campus::exclusive();
    let values = "image.repository=a,monitoring.podMonitor=true,monitoring.alerts=true,monitoring.grafana=true,monitoring.labels.release=p";
    let rendered = helm(&format!(
        "template gleaner charts/gleaner -s templates/monitoring.yaml --set {values}"
    ))
    .ok();
    let objects = yaml::documents(&rendered).unwrap();
    let of_kind = |kind| {
        objects
            .iter()
            .find(|it| it["kind"] == kind && it["metadata"]["labels"]["release"] == "p")
            .unwrap()
    };
    campus.afterwards(lab("prometheus down"));
    lab("prometheus up").input(&settings(of_kind("PodMonitor"))).ok();
    eventually("the operator and six agents are scraped", || query("sum(up)") == [7.0]);
    assert_eq!(query("sum(gleaner_desktops)"), [6.0]);

    let job = campus.script("brief", json!({"placement": only(&["desk-1"])}), Job::WORK_AND_WAIT);
    job.prints("worked");
    eventually("the job is counted", || {
        query(
            r#"gleaner_jobs{phase="Running"} * on() gleaner_granted_desktops * on() gleaner_agent_jobs{instance="desk-1"}"#,
        ) == [1.0]
    });
    campus.login("desk-1");
    job.await_eviction("desk-1", "OwnerReturned");
    eventually("the give-back is timed, and the lost work counted", || {
        let risen = |metric| query(&format!("sum(increase({metric}[5m])) > 0")).len() == 1;
        [
            "gleaner_give_back_seconds_sum",
            "gleaner_agent_give_back_seconds_sum",
            "gleaner_lost_cpu_seconds_total",
        ]
        .into_iter()
        .all(risen)
    });

    let panels = expressions(
        &serde_json::from_str(of_kind("ConfigMap")["data"]["gleaner.json"].as_str().unwrap())
            .unwrap(),
    );
    let alerts = expressions(of_kind("PrometheusRule"));
    assert!(panels.len() > 10 && alerts.len() > 3);
    for expression in panels {
        let samples = query(&expression);
        assert!(
            !samples.is_empty() && samples.iter().all(|it| it.is_finite()),
            "{expression}: {samples:?}"
        );
    }
    // Whether an alert fires depends on the machine, but every metric that an alert uses must exist.
    for expression in alerts {
        query(&expression);
        for selector in
            expression.split([' ', '(', ')', '[']).filter(|word| word.starts_with("gleaner_"))
        {
            assert!(!query(selector).is_empty(), "{selector}");
        }
    }
    let manual = fs::read_to_string(checkout().join("docs/reference/metrics.md")).unwrap();
    let all = lab("prometheus query").arg(r#"count by (__name__) ({__name__=~"gleaner_.*"})"#).ok();
    for name in all.split('"').filter(|word| word.starts_with("gleaner_")) {
        let name = ["_bucket", "_sum", "_count"]
            .iter()
            .find_map(|end| name.strip_suffix(end))
            .unwrap_or(name);
        assert!(manual.contains(&format!("`{name}")), "the manual lacks {name}");
    }
}

#[test]
fn logs_can_be_json_and_an_operator_that_does_not_lead_is_alive_and_not_ready() {
    let campus = Campus::exclusive();
    campus.configure(r#"logFormat="json""#);
    kubectl("rollout status -n gleaner-system daemonset/gleaner-agent").ok();
    for part in ["operator", "agent"] {
        let log =
            kubectl(&format!("logs -n gleaner-system -l app.kubernetes.io/name=gleaner-{part}"))
                .ok();
        let lines: Vec<Value> =
            log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert!(
            lines.iter().any(|line| line["level"] == "INFO" && line["timestamp"].is_string()),
            "{log}"
        );
    }

    let operator_pods = objects("pods").with_labels("app.kubernetes.io/name=gleaner-operator");
    let leader = operator_pods.get()["metadata"]["name"].take();
    campus.afterwards(scale_operator(1));
    scale_operator(2).ok();
    let other =
        operator_pods.until_any("there is a second", |pod| pod["metadata"]["name"] != leader);
    let probe = |path| {
        kubectl(&format!(
            "get --raw /api/v1/namespaces/gleaner-system/pods/{}:9476/proxy/{path}",
            other["metadata"]["name"].as_str().unwrap()
        ))
    };
    eventually("it is alive", || probe("livez").outcome().1 == "alive");
    probe("readyz").fails_with("ServiceUnavailable");
}
