//! The pages, of a campus that has been watched for over a week.

#![cfg(test)]

use std::sync::Arc;

use gleaner_calendar::Zone;
use gleaner_dashboard::{Census, Desktop, Scene, Spent, Viewer, render};
use gleaner_protocol::network::{Entry, Outline};
use gleaner_units::Instant;
use serde_json::{Value, from_value, json};

/// Noon on Monday, 1 March 2027.
const NOW: i64 = 1_803_902_400;
const PAGES: [&str; 7] = ["campus", "room", "plan", "jobs", "job", "network", "totals"];

fn desktop(name: &str, mode: &str, status: Value, open: &Value) -> Desktop {
    let mut host = json!({"metadata": {"name": name}, "spec": {"terms": {"policy": "p", "mode": mode}, "open": open}});
    host["status"] = status;
    host["status"]["card"] =
        json!({"architecture": "amd64", "cpus": 4, "memory": "1Gi", "lends": {}});
    Desktop { host: Arc::new(from_value(host).unwrap()), room: "a".into() }
}

fn in_state(state: &str, mode: &str) -> Desktop {
    desktop("desk", mode, json!({"state": state}), &json!([{}]))
}

fn scene(census: &Census) -> Scene<'_> {
    static ZONE: Zone = Zone::UTC;
    static NETWORK: Outline =
        Outline { is_measuring: true, entries: Vec::new(), strays: Vec::new() };
    let ((desktops, jobs, clusters, attempts), spent) = (Default::default(), Some(Vec::new()));
    let (now, viewer) = (Instant::from_unix(NOW), Viewer::Everybody);
    Scene {
        now,
        zone: &ZONE,
        viewer,
        desktops,
        jobs,
        clusters,
        census,
        network: &NETWORK,
        spent,
        attempts,
    }
}

fn page(scene: &Scene<'_>, page: &str) -> String {
    let address = match page {
        "room" => json!({"page": page, "name": "a"}),
        "job" => json!({"page": page, "namespace": "physics", "name": "wing"}),
        _ => json!({"page": page}),
    };
    render(scene, &from_value(address).unwrap()).unwrap()
}

/// A job `wing` of the namespace `physics`.
fn add_job(scene: &mut Scene<'_>, mut status: Value, answer: &Value) {
    let metadata = json!({"namespace": "physics", "name": "wing"});
    for count in ["attempts", "interruptions", "failures", "refusals"] {
        status[count] = status[count].as_u64().unwrap_or(0).into();
    }
    let spec = json!({"image": "secret", "command": ["secret"], "env": [{"name": "secret", "value": "secret"}]});
    scene.jobs.push(Arc::new(
        from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap(),
    ));
    let claim = json!({"submittedAt": "2027-03-01T11:00:00Z", "sequence": 1, "wants": "Now", "released": 0});
    let cluster = json!({"metadata": metadata, "spec": {"hosts": 2, "walltime": "6h", "job": claim}, "status": answer});
    scene.clusters.push(Arc::new(from_value(cluster).unwrap()));
}

#[test]
fn after_a_week_of_observing_it_shows_what_would_have_been_gained() {
    // Four CPUs are in use from 08:00 to 18:00, and free for the other 14 hours of each of eight days.
    let (mut census, [free, used]) =
        (Census::default(), ["Idle", "InUse"].map(|it| [in_state(it, "Observe")]));
    for time in (NOW - 8 * 86_400..=NOW).step_by(60) {
        let is_used = (8..18).contains(&((time - 1) / 3600 % 24));
        census.count(if is_used { &used } else { &free }, &[], Instant::from_unix(time));
    }
    let census = from_value(json!(census)).unwrap();
    assert!(
        page(&scene(&census), "campus")
            .contains("<b>392</b> core-hours that observed desktops could have lent")
    );
    let room = page(&scene(&census), "room");
    assert!(
        room.contains("Sun 28, 7:00: 100% free, 0% working")
            && room.contains("Sun 28, 8:00: 0% free")
            && room.contains(r#"Sun 28</th><td class="number">58%"#)
    );
}

#[test]
fn nothing_is_counted_for_a_time_with_no_operator_and_each_give_back_counts_once() {
    let mut census = Census::default();
    let mut count = |time, seconds: f64| {
        let status = json!({"state": "Idle", "giveBackSeconds": seconds});
        census.count(
            &[desktop("desk", "Observe", status, &json!([]))],
            &[],
            Instant::from_unix(NOW + time),
        )
    };
    assert_eq!([count(0, 9.0), count(600, 0.02), count(1200, 0.02)], [vec![], vec![0.02], vec![]]);
    let totals = page(&scene(&census), "totals");
    assert!(
        totals.contains("<b>≤ 30 ms</b> for 100% of 1 give-back<") && !totals.contains("observed")
    );
}

#[test]
fn with_nothing_to_show_each_page_says_so() {
    for name in PAGES {
        assert!(page(&scene(&Census::default()), name).contains(r#"class="empty""#), "{name}");
    }
}

#[test]
fn without_the_ledger_the_desktops_are_still_shown_and_one_just_left_is_not_in_use() {
    let census = Census::default();
    let status = json!({"state": "InUse", "reason": "RecentlyUsed"});
    let desktops = vec![desktop("desk", "Observe", status, &json!([]))];
    let scene = Scene { spent: None, desktops, ..scene(&census) };
    let campus = page(&scene, "campus");
    for words in ["1 just left", "1 only observed", "the store cannot be read"] {
        assert!(campus.contains(words), "{words}");
    }
    assert!(page(&scene, "totals").contains("The store cannot be read."));
}

#[test]
fn the_network_page_leads_with_what_is_wrong() {
    let (census, notes) = (Census::default(), vec!["Slow port: <9M>.".to_owned()]);
    let entries = vec![Entry { name: "desk".into(), notes, ..Entry::default() }];
    let network = Outline { entries, strays: vec!["north/typo".into()], ..Outline::default() };
    let shown = page(&Scene { network: &network, ..scene(&census) }, "network");
    for words in ["<b>desk</b> Slow port: &#60;9M&#62;.", "<b>north/typo</b>", "is not measured"] {
        assert!(shown.contains(words), "{words}");
    }
}

#[test]
fn the_hours_slept_and_those_woken_for_jobs_are_summed() {
    let (mut census, empty) = (Census::default(), Census::default());
    let mut held = scene(&empty);
    let grant = json!({"serial": 1, "hostNames": ["desk"], "endsAt": "2027-03-01T13:00:00Z"});
    add_job(&mut held, json!({"phase": "Running"}), &json!({"phase": "Active", "grant": grant}));
    let woken = |name| {
        desktop(name, "Lend", json!({"state": "Idle", "assessment": {"woken": true}}), &json!([]))
    };
    let asleep = || desktop("other", "Lend", json!({"state": "Asleep"}), &json!([]));
    for minute in 0..=60 {
        census.count(
            &[woken("desk"), woken("spare"), asleep(), asleep()],
            &held.clusters,
            Instant::from_unix(NOW + 60 * minute),
        );
    }
    let totals = page(&scene(&census), "totals");
    assert!(
        totals.contains("<b>2.00</b> host-hours slept")
            && totals.contains("<b>1.00</b> host-hours woken")
    );
}

#[test]
fn the_plan_has_closings_and_starts_in_their_places() {
    let census = Census::default();
    let mut scene = scene(&census);
    let open = json!([{"until": "2027-03-01T15:00:00Z"}, {"from": "2027-03-01T18:00:00Z"}]);
    scene.desktops.push(desktop("desk", "Lend", json!({"state": "Idle"}), &open));
    add_job(
        &mut scene,
        json!({"phase": "Pending"}),
        &json!({"phase": "Pending", "plannedStart": "2027-03-01T18:00:00Z", "message": "2 more at 2027-03-01T18:00:00Z."}),
    );
    assert!(page(&scene, "jobs").contains("2 more at 18:00."));
    let plan = page(&scene, "plan");
    for words in [
        "1 desktop, closed from 15:00 to 18:00",
        "left:12.50%;width:12.50%",
        "2 hosts, planned from 18:00 to Tue 2 Mar 00:00",
        "left:25.00%;width:25.00%",
    ] {
        assert!(plan.contains(words), "{words}");
    }
}

#[test]
fn no_page_has_a_command_markup_from_outside_or_another_namespaces_names() {
    let census = Census::default();
    for phase in ["Pending", "Starting", "Running", "Failed"] {
        let mut scene = scene(&census);
        scene.desktops.push(desktop(
            "desk",
            "Lend",
            json!({"state": "Idle", "message": "<script>"}),
            &json!([]),
        ));
        scene.spent =
            Some(vec![Spent { namespace: "physics".into(), cpu_hours: 1.0, lost_cpu_hours: 0.0 }]);
        let status = json!({"phase": phase, "attempts": 1, "reason": "<script>", "message": "secret", "logTail": "secret"});
        let grant = json!({"serial": 1, "hostNames": ["desk"], "endsAt": "2027-03-01T13:00:00Z"});
        add_job(&mut scene, status, &json!({"phase": "Active", "grant": grant}));
        let all = |scene: &Scene<'_>, pages: &[&str]| {
            pages.iter().map(|name| page(scene, name)).collect::<String>()
        };
        let shown = all(&scene, &PAGES);
        assert!(shown.contains(">physics/wing<") && shown.contains("&#60;script"), "{phase}");
        assert!(!shown.contains("secret") && !shown.contains("<script"), "{phase}");

        scene.viewer = Viewer::Namespace("biology");
        assert!(page(&scene, "job").contains("There is no such job"));
        let shown = all(&scene, &["campus", "room", "plan", "jobs", "totals"]);
        assert!(
            shown.contains("Another namespace&#39;s job") && !shown.contains("physics"),
            "{phase}"
        );
    }
}
