//! Which hosts a request holds, and for how long.

use gleaner_common::clock::instant;
use gleaner_crds::{HostsWanted, VirtualCluster, names::EXPIRED};
use gleaner_policies::rules::Rights;
use gleaner_units::{Duration, Instant};
use serde_json::{from_value, json};

use super::campus::{Campus, NOW, in_room, mixed_desktops};
use crate::{
    SavedPlans,
    pool::{EXTENSION, GRACE},
};

#[test]
fn a_promise_outlasts_a_restart_though_an_older_job_would_now_come_first() {
    for is_plan_kept in [true, false] {
        let mut campus = Campus::new(mixed_desktops());
        campus.submit("2", in_room("a"));
        campus.submit("3", in_room("a"));
        campus.cycle(NOW);
        campus.submit("1", in_room("a"));
        campus.cycle(NOW);

        let before = json!(campus.snapshot.clusters);
        let stored = from_value(json!(campus.allocator.saved_plans())).unwrap();
        campus.restart(if is_plan_kept { stored } else { SavedPlans::new() });
        campus.cycle(NOW);
        assert_eq!(json!(campus.snapshot.clusters) == before, is_plan_kept);
    }
}

#[test]
fn a_grant_that_has_run_out_is_extended_into_free_time_and_else_expires() {
    let mut campus = Campus::new(mixed_desktops());
    for (name, room) in [("1", "a"), ("2", "b"), ("3", "b")] {
        campus.submit(name, in_room(room));
    }
    let mut at = |now| {
        campus.cycle(now);
        ["1", "2"].map(|name| {
            let status = campus.status(name);
            (instant(&status.grant.unwrap().ends_at), status.summary.reason == EXPIRED)
        })
    };
    let end = NOW + Duration::from_mins(12);
    assert_eq!(at(NOW), [(end, false); 2]);
    assert_eq!(at(end), [(end + EXTENSION, false), (end, false)]);
    assert_eq!(at(end + GRACE), [(end + EXTENSION, false), (end, true)]);
}

#[test]
fn a_released_host_goes_to_the_next_job_only_when_the_last_pod_has_gone() {
    let mut campus = Campus::new(mixed_desktops());
    campus.submit("1", in_room("a"));
    campus.submit("2", in_room("a"));
    campus.cycle(NOW);
    let owner = json!({"apiVersion": "", "kind": "", "name": "1", "uid": ""});
    let metadata = json!({"namespace": "n", "ownerReferences": [owner]});
    let pod = json!({"metadata": metadata, "spec": {"nodeName": "a", "containers": []}});
    campus.snapshot.pods.push(from_value(pod).unwrap());

    campus.release("1", HostsWanted::Never);
    campus.cycle(NOW);
    assert!(campus.hosts_of("1").is_empty() && campus.hosts_of("2").is_empty());
    campus.snapshot.pods.clear();
    campus.cycle(NOW + Instant::TICK);
    assert_eq!(campus.hosts_of("2"), ["a"]);
}

#[test]
fn a_host_that_has_just_failed_to_start_a_job_is_passed_over() {
    for (excluded, granted) in [("a", "b"), ("b", "a")] {
        let mut campus = Campus::new(mixed_desktops());
        campus.snapshot.excluded_hosts.insert(excluded.into(), NOW + Duration::from_secs(30));
        campus.submit("1", json!({}));
        campus.cycle(NOW);
        assert_eq!(campus.hosts_of("1"), [granted]);
    }
}

#[test]
fn a_job_inside_a_standing_cluster_gets_its_hosts_and_loses_them_at_its_end() {
    let mut campus = Campus::new(mixed_desktops());
    campus.apply("home", in_room("a"));
    campus.submit("1", json!({"walltime": "5m", "job": {"inside": "home"}}));
    campus.cycle(NOW);
    assert_eq!(campus.status("1").summary.reason, "VirtualClusterNotActive");
    campus.cycle(NOW);
    assert_eq!(campus.hosts_of("1"), ["a"]);

    campus.cycle(NOW + Duration::from_mins(10));
    assert_eq!(campus.status("1").summary.reason, "VirtualClusterEnded");
    assert!(campus.hosts_of("1").is_empty() && campus.hosts_of("home").is_empty());
}

#[test]
fn a_sweep_gives_a_borrowed_host_to_a_job_and_never_gets_an_excluded_one() {
    let sweep = |excluded| json!({"minHosts": 1, "job": {"appetite": {"wanted": 9, "taskSeconds": 1, "shunned": excluded}}});
    let mut campus = Campus::new(mixed_desktops());
    campus.submit("1", sweep(json!([])));
    campus.cycle(NOW);
    assert_eq!(campus.hosts_of("1").len(), 2);
    campus.submit("2", json!({}));
    campus.cycle(NOW);
    campus.cycle(NOW + Instant::TICK);
    assert_eq!([campus.hosts_of("1").len(), campus.hosts_of("2").len()], [1, 1]);

    let mut campus = Campus::new(mixed_desktops());
    campus.submit("1", sweep(json!(["b"])));
    campus.cycle(NOW);
    assert_eq!(campus.hosts_of("1"), ["a"]);
}

#[test]
fn a_snapshot_answers_from_its_own_plan_and_a_quote_books_nothing() {
    let mut campus = Campus::new(mixed_desktops());
    campus.submit("1", in_room("a"));
    let plan = campus.cycle(NOW);
    let job = campus.snapshot.clusters[0].clone();
    campus.release("1", HostsWanted::Never);
    assert!(campus.cycle(NOW).explain(&job).is_empty());
    assert_eq!(plan.explain(&job)[0].verdict, "Granted");

    let mut wanted = VirtualCluster::new("x", from_value(in_room("a")).unwrap());
    wanted.spec.demand.walltime.0 = Duration::from_mins(5);
    let container = from_value(json!({"image": "i", "command": []})).unwrap();
    let start = || {
        let choices =
            plan.quote(wanted.clone(), &container, Duration::from_mins(5), &Rights::Unlimited);
        choices.unwrap().remove(0).start
    };
    assert!(start().as_str() >= "1970-01-01T00:13:40Z");
    assert_eq!(start(), start());
}

#[test]
fn a_standing_cluster_whose_only_node_is_deleted_gets_another_host_and_keeps_its_end() {
    let mut campus = Campus::new(mixed_desktops());
    campus.apply("home", json!({}));
    campus.cycle(NOW);
    let before = campus.status("home").grant.unwrap();
    campus.snapshot.desktops.retain(|desktop| desktop.name() != before.host_names[0]);
    campus.cycle(NOW + Instant::TICK);
    let after = campus.status("home").grant.unwrap();
    assert_eq!((after.ends_at, after.host_names.len()), (before.ends_at, 1));
    assert_ne!(after.host_names, before.host_names);
}
