//! No metric that was released may disappear, and an agent serves its metrics only to callers with the token.

use gleaner_e2e::{Campus, eventually_some, kubectl, objects, released::assert_kept};

use super::installation::secret_value;

#[test]
fn no_metric_disappears_and_a_job_cannot_read_an_agents() {
    let campus = Campus::exclusive();
    let operator = objects("pods").with_labels("app.kubernetes.io/name=gleaner-operator").get();
    let operator = operator["metadata"]["name"].as_str().unwrap();
    let of_operator = kubectl(&format!(
        "get --raw /api/v1/namespaces/gleaner-system/pods/{operator}:9476/proxy/metrics"
    ))
    .ok();

    // A job cannot reach its own desktop at all, so it calls another.
    let [_, job] = ["desk-1", "desk-2"].map(|desk| campus.occupy(desk));
    let address =
        objects("nodes").named("desk-1").get()["status"]["addresses"][0]["address"].take();
    let scrape = |token: &str| {
        job.exec(&format!(
            "wget -qO- --header 'Authorization: Bearer {token}' http://{}:9476/metrics",
            address.as_str().unwrap()
        ))
    };
    scrape("guessed").fails_with("401");
    let token = secret_value("gleaner-metrics", "token");
    let of_agent = eventually_some("the kubelet has delivered the token", || {
        Some(scrape(&token).outcome()).filter(|it| it.0 == 0)
    })
    .1;

    let lines = of_operator.lines().chain(of_agent.lines());
    assert_kept("metrics", lines.filter_map(|it| Some(it.strip_prefix("# TYPE ")?.to_owned())));
}
