//! No metric or route that was released may disappear.

use std::fs;

use gleaner_e2e::{Campus, checkout, kubectl, released::assert_kept};

#[test]
fn no_route_or_metric_disappears() {
    let _campus = Campus::exclusive();
    let (own, mut metrics) = ("/api/v1/namespaces/gleaner-system", Vec::new());
    for part in ["operator", "agent"] {
        let first = "-o jsonpath={.items[0].metadata.name}";
        let pod = format!("get pods -n gleaner-system -l app.kubernetes.io/name=gleaner-{part}");
        let pod = kubectl(&format!("{pod} {first}")).ok();
        let [text, ..] = ["metrics", "livez", "readyz"]
            .map(|route| kubectl(&format!("get --raw {own}/pods/{pod}:9476/proxy/{route}")).ok());
        metrics.extend(text.lines().filter_map(|it| Some(it.strip_prefix("# TYPE ")?.to_owned())));
    }
    assert_kept("metrics", metrics);

    let broker = format!("{own}/services/https:gleaner:api/proxy/v1/namespaces/a");
    let (routes, router) = (
        include_str!("../../../released/routes.txt"),
        checkout().join("operator/src/broker/api.rs"),
    );
    let served = fs::read_to_string(router).unwrap().matches(".route(").count();
    assert_eq!(served, routes.lines().count(), "add a request for each new route to routes.txt");
    for route in routes.lines() {
        let line = match route.split_once(' ').unwrap() {
            ("GET", path) => format!("get --raw {broker}{path}"),
            (_, path) => format!("create --raw {broker}{path} -f -"),
        };
        kubectl(&line).fails_with("no valid token");
    }
    kubectl(&format!("get --raw {broker}/absent")).fails_with("(NotFound)");
}
