//! What a job can reach, and what can reach it, on real desktops whose network enforces no policy.

use gleaner_e2e::{Campus, Job, eventually, on};
use serde_json::json;

/// Answers every connection to port 9000 with the host's name.
fn server<'a>(campus: &'a Campus, name: &str, hosts: usize) -> Job<'a> {
    let job = campus.script(name, json!({"hosts": hosts}), "nc -ll -p 9000 -e hostname");
    job.runs(1);
    eventually("the job listens", || call(&job, "host-0 9000").is_some());
    job
}

/// Connects from the job's first host, and returns the answer.
fn call(job: &Job<'_>, address_and_port: &str) -> Option<String> {
    let (code, answer, _) = job.exec(&format!("nc -w 5 {address_and_port} </dev/null")).outcome();
    (code == 0).then_some(answer)
}

fn pod_address(job: &Job<'_>) -> String {
    job.pod(0)["status"]["podIP"].as_str().unwrap().to_owned()
}

#[test]
fn a_job_reaches_neither_another_job_nor_its_desktop_but_services_work_both_ways() {
    let campus = Campus::shared(3);
    let (own, other) = (server(&campus, "own", 2), server(&campus, "other", 1));
    let second_host = own.pod_name(1);
    let by_pod_address = format!("nc {} 9000 </dev/null", pod_address(&own));
    assert_eq!(own.exec_in(&second_host, &by_pod_address).ok(), "host-0");
    assert_eq!(call(&own, &format!("{} 9000", pod_address(&other))), None);

    // The kubelet listens on every address of each desktop.
    let kubelet_of =
        |job: &Job<'_>| format!("{} 10250", job.pod(0)["status"]["hostIP"].as_str().unwrap());
    let gateway = "$(ip route | awk '/^default/ {print $3}') 10250";
    assert_eq!([call(&own, &kubelet_of(&own)), call(&own, gateway)], [None, None]);
    assert!(call(&own, &kubelet_of(&other)).is_some());
    assert!(call(&own, "kubernetes.default 443").is_some());

    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "other"},
        "spec": {"selector": {"gleaner.dev/job": "other"}, "ports": [{"port": 9000}]},
    });
    campus.kubectl("apply -f -").input(&service).ok();
    let address = campus.kubectl("get service other -o jsonpath={.spec.clusterIP}").ok();
    let desk = &own.runs(1)[0];
    let from_desktop = format!("bash -c 'cat </dev/tcp/{address}/9000'");
    eventually("the Service answers", || on(desk, &from_desktop).outcome().1 == "host-0");
    assert_eq!(call(&own, &format!("{address} 9000")), None);

    let forward = format!(
        "kubectl -n {} port-forward {} :9000 | {{ IFS=': ' read -r _ _ _ port _; cat </dev/tcp/127.0.0.1/$port; pkill -P $$ kubectl; }}",
        campus.namespace,
        other.pod_name(0)
    );
    assert_eq!(gleaner_e2e::lab("run bash -c").arg(&forward).outcome().1, "host-0");
}
