//! Times the rendering of each dashboard page, for 10,000 desktops with a week of history and 10,000 waiting jobs.

use std::{sync::Arc, time::Instant};

use gleaner_calendar::Zone;
use gleaner_crds::{HarvestJob, IdleHost, VirtualCluster};
use gleaner_dashboard::{Census, Desktop, Scene, Spent, Viewer, render};
use gleaner_e2e::{median, verdict};
use gleaner_protocol::network::{Entry, Outline};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use serde_json::{Value, from_value, json};

const SIZE: i64 = 10_000;
const ROOMS: i64 = 250;
const NOW: i64 = 1_803_902_400;
const ROUNDS: usize = 11;
const GOAL_MS: f64 = 300.0;

fn time(minutes: i64) -> String {
    Timestamp::from_second(NOW + 60 * minutes).expect("it is a time").to_string()
}

/// Each room is closed twice a day for four weeks, at times that differ from room to room.
fn host(number: i64) -> Arc<IdleHost> {
    let shift = number % ROOMS;
    let opening = |half: i64| json!({"from": time(half * 720 + shift - 300), "until": time(half * 720 + shift + 300)});
    let spec = json!({"terms": {"policy": "p", "mode": "Lend"}, "open": (0..56).map(opening).collect::<Vec<_>>()});
    let card = json!({"architecture": "amd64", "cpus": 8, "memory": "16Gi", "lends": {}});
    let status = json!({"state": if number % 7 == 0 { "InUse" } else { "Idle" }, "since": time(-5), "card": card});
    let host =
        json!({"metadata": {"name": format!("desk-{number}")}, "spec": spec, "status": status});
    Arc::new(from_value(host).expect("it is an IdleHost"))
}

/// The first 1,000 jobs run, on eight hosts each. The others wait.
fn job(number: i64) -> (Arc<HarvestJob>, Arc<VirtualCluster>) {
    let metadata =
        json!({"namespace": format!("group-{}", number % 100), "name": format!("job-{number}")});
    let hosts: Vec<_> = (0..8).map(|host| format!("desk-{}", number * 8 + host)).collect();
    let (mut status, answer) = if number < 1000 {
        let grant = json!({"serial": 1, "hostNames": hosts, "endsAt": time(number)});
        (
            json!({"phase": "Running", "hostNames": hosts, "startTime": time(-9)}),
            json!({"phase": "Active", "grant": grant}),
        )
    } else {
        let waiting = json!({"phase": "Pending", "plannedStart": time(number * 7 % 9001), "message": "It waits for 8 hosts."});
        (waiting.clone(), waiting)
    };
    for count in ["attempts", "interruptions", "failures", "refusals"] {
        status[count] = 0.into();
    }
    let claim =
        json!({"submittedAt": time(-60), "sequence": number, "wants": "Now", "released": 0});
    let job = json!({"metadata": metadata, "spec": {"image": "i", "command": ["c"], "hosts": 8}, "status": status});
    let cluster =
        json!({"metadata": metadata, "spec": {"hosts": 8, "job": claim}, "status": answer});
    (
        Arc::new(from_value(job).expect("it is a HarvestJob")),
        Arc::new(from_value(cluster).expect("it is a VirtualCluster")),
    )
}

fn main() {
    let hosts: Vec<_> = (0..SIZE).map(host).collect();
    let (jobs, clusters): (Vec<_>, Vec<_>) = (0..SIZE + 1000).map(job).unzip();
    let labels = ["gleaner.dev/building", "gleaner.dev/room"];
    let node = |number: i64| {
        let place = json!({labels[0]: "main", labels[1]: (number % ROOMS).to_string()});
        from_value::<Node>(json!({"metadata": {"labels": place}})).expect("it is a Node")
    };
    let nodes: Vec<_> = (0..SIZE).map(node).collect();
    let desktops = || {
        let desktop = |(host, node): (&Arc<IdleHost>, _)| Desktop::new(host.clone(), node, &labels);
        hosts.iter().zip(&nodes).map(desktop).collect::<Vec<_>>()
    };
    let (mut census, now) = (Census::default(), gleaner_units::Instant::from_unix(NOW));
    for hour in -168..0 {
        for second in [0, 60] {
            census.count(
                &desktops(),
                &clusters,
                gleaner_units::Instant::from_unix(NOW + hour * 3600 + second),
            );
        }
    }
    let spent = |group| Spent {
        namespace: format!("group-{group}"),
        cpu_hours: 900.0,
        lost_cpu_hours: 9.0,
    };
    let entry = |number| Entry {
        name: format!("desk-{number}"),
        latency: Some("210us".into()),
        bandwidth: Some("940M".into()),
        ..Entry::default()
    };
    let network = Outline { entries: (0..SIZE).map(entry).collect(), ..Outline::default() };
    let make = |address: &Value| {
        let began = Instant::now();
        let (jobs, clusters, spent) =
            (jobs.clone(), clusters.clone(), Some((0..100).map(spent).collect()));
        let (zone, viewer, attempts) = (&Zone::UTC, Viewer::Everybody, Vec::new());
        let scene = Scene {
            now,
            zone,
            viewer,
            desktops: desktops(),
            jobs,
            clusters,
            census: &census,
            network: &network,
            spent,
            attempts,
        };
        let page = render(&scene, &from_value(address.clone()).expect("it is an address"))
            .expect("it renders");
        (began.elapsed().as_secs_f64() * 1000.0, page.len() >> 10)
    };
    let addresses = [
        json!({"page": "campus"}),
        json!({"page": "room", "name": "main/7"}),
        json!({"page": "plan", "week": true}),
        json!({"page": "jobs"}),
        json!({"page": "job", "namespace": "group-99", "name": "job-9999"}),
        json!({"page": "network"}),
        json!({"page": "totals"}),
    ];
    for address in addresses {
        let (took, size) = median((0..ROUNDS).map(|_| make(&address)).collect());
        println!(
            "{}: {took:.1} ms and {size} KiB; the goal of {GOAL_MS} ms is {}.",
            address["page"],
            verdict(took < GOAL_MS)
        );
    }
}
