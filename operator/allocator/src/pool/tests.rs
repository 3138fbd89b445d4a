use gleaner_crds::VirtualClusterStatus;
use gleaner_forecast::Presence;
use serde_json::{Value, from_value, json};

use super::*;
use crate::host_view::tests::{desktop, levels};

const NOW: Instant = Instant::from_unix(100);

/// Desktops a and b are idle in rooms of their names, c is in use, and d is offline.
fn desktops() -> Vec<HostView> {
    let desktop = |(name, state, gflops, feature)| {
        desktop(name, |_, host| {
            host["status"]["state"] = json!(state);
            (host["status"]["card"]["gflops"], host["status"]["card"]["cpuFeatures"]) =
                (json!(gflops), json!([feature]));
        })
    };
    [
        ("a", "Idle", 10, "avx"),
        ("b", "Idle", 20, "sse4_2"),
        ("c", "InUse", 1, ""),
        ("d", "Offline", 1, ""),
    ]
    .map(desktop)
    .into()
}

fn cluster(sequence: u32, mut spec: Value) -> VirtualCluster {
    spec.as_object_mut().unwrap().entry("walltime").or_insert(json!("10m"));
    spec["job"] = json!({"submittedAt": "1970-01-01T00:00:00Z", "sequence": sequence, "wants": "Now", "released": 0});
    VirtualCluster::new("x", from_value(spec).unwrap())
}

/// Plans, and writes the decisions into the statuses.
fn settle(pool: &mut Pool, clusters: &mut [VirtualCluster], now: Instant) {
    let (desktops, copies) = (desktops(), clusters.to_vec());
    let claims: Vec<_> = copies.iter().map(|cluster| (cluster, cluster.grant())).collect();
    pool.plan(
        |name| desktops.iter().find(|desktop| desktop.name() == name)?.absence(None, now),
        |_| [Percent::ALL; 5],
        |_, _| false,
        &claims,
        now,
    );
    let mut prospects = pool.prospects(copies.iter()).into_iter().flatten();
    for (cluster, &claim) in clusters.iter_mut().zip(&claims) {
        let decision = pool.grant(claim, NOW, now).unwrap_or_else(|| prospects.next().unwrap());
        cluster.status = decision.changed_status(cluster).or(cluster.status.take());
    }
}

fn pool(saved_plan: SavedPlan) -> Pool {
    Pool::new(Rules::DEFAULT, &levels(), desktops(), saved_plan, NOW)
}

fn message(cluster: &VirtualCluster) -> &str {
    &cluster.status.as_ref().unwrap().summary.message
}

fn in_room(room: &str) -> Value {
    json!({"placement": {"hostSelector": {"matchLabels": {"room": room}}}})
}

#[test]
fn a_decision_says_what_is_held_awaited_or_missing() {
    let placed = |placement: Value| json!({"placement": placement});
    let cases = [
        (placed(json!({"minGflops": 20})), "It holds b."),
        (placed(json!({"cpuFeatures": ["SSE4.2"]})), "It holds b."),
        (json!({"hosts": 3, "minHosts": 2}), "It holds a, b."),
        (
            json!({"hosts": 3}),
            "Needs 3 hosts; the pool has 2 idle that would do, and 1 more at 1970-01-01T01:00:10Z.",
        ),
        (
            placed(json!({"within": "room", "hostSelector": {"matchLabels": {"room": "c"}}})),
            "Needs 1 host in one room; room c has 0 idle, and 1 more at 1970-01-01T01:00:10Z.",
        ),
        (
            json!({"hosts": 4}),
            "Needs 4 hosts, but the pool lends only 3 desktops. Not lent: 1 offline.",
        ),
        (
            json!({"walltime": "3h"}),
            "Needs 1 host, but too few are ever open and free for long enough. Not lent: 1 offline.",
        ),
        (
            placed(json!({"minGflops": 10.5, "cpuFeatures": ["avx"]})),
            "Needs 1 host, but its cpuFeatures and minGflops match no lent desktop.",
        ),
        (
            in_room("d"),
            "Needs 1 host, but its hostSelector matches no lent desktop. Not lent: 1 offline.",
        ),
        (
            json!({"resources": {"cpu": 9}}),
            "Needs 1 host with cpu: 9, but no lent desktop has that; the most is 8. Not lent: 1 offline.",
        ),
        (
            json!({"hosts": 2, "placement": {"within": "room"}}),
            "Needs 2 hosts within one room, but no room has more than 1 that would do. Not lent: 1 offline.",
        ),
        (
            placed(json!({"within": "switch"})),
            "Needs 1 host within one switch, but no suitable desktop has the label switch. Not lent: 1 offline.",
        ),
    ];
    for (spec, expected) in cases {
        let mut clusters = [cluster(1, spec)];
        settle(&mut pool(SavedPlan::default()), &mut clusters, NOW);
        assert_eq!(message(&clusters[0]), expected);
    }
}

#[test]
fn a_promise_outlasts_a_restart_though_an_older_job_would_now_come_first() {
    let (mut first, mut clusters) =
        (pool(SavedPlan::default()), vec![cluster(2, in_room("a")), cluster(3, in_room("a"))]);
    settle(&mut first, &mut clusters, NOW);
    clusters.push(cluster(1, in_room("a")));
    settle(&mut first, &mut clusters, NOW);

    let stored = from_value(json!(first.saved_plan())).unwrap();
    for (saved_plan, is_kept) in [(stored, true), (SavedPlan::default(), false)] {
        let mut after = clusters.clone();
        settle(&mut pool(saved_plan), &mut after, NOW);
        assert_eq!(json!(after) == json!(clusters), is_kept);
    }
}

#[test]
fn a_grant_that_has_run_out_is_extended_into_free_time_and_else_expires() {
    let mut clusters =
        [cluster(1, in_room("a")), cluster(2, in_room("b")), cluster(3, in_room("b"))];
    let (mut pool, end) = (pool(SavedPlan::default()), NOW + Duration::from_mins(12));
    let mut at = |now| {
        settle(&mut pool, &mut clusters, now);
        [0, 1].map(|index| {
            let status = clusters[index].status.clone().unwrap();
            (instant(&status.grant.unwrap().ends_at), status.summary.reason == EXPIRED)
        })
    };
    assert_eq!(at(NOW), [(end, false); 2]);
    assert_eq!(at(end), [(end + EXTENSION, false), (end, false)]);
    assert_eq!(at(end + GRACE), [(end + EXTENSION, false), (end, true)]);
}

/// A week in which desktops a and b were taken every hour, or only in the first three after midnight.
fn history(is_always_busy: bool) -> History {
    let mut history = History::default();
    for half in -7 * 48..=0_i64 {
        history.advance(Instant::from_unix(half * 1800), 0);
        let is_busy = half % 2 != 0 && (is_always_busy || half.rem_euclid(48) < 6);
        for name in ["a", "b"] {
            history.observe(name, name, if is_busy { Presence::InUse } else { Presence::Free });
        }
    }
    history
}

fn wary(spec: &Value, history: &History) -> VirtualClusterStatus {
    let open = |name| desktop(name, |_, host| host["spec"]["open"] = json!([{}]));
    let mut pool = Pool::new(
        Rules::DEFAULT,
        &levels(),
        ["a", "b"].map(open).into(),
        SavedPlan::default(),
        NOW,
    );
    pool.max_risk = Percent::from_whole(20);
    pool.update_forecast(history);
    let mut clusters = [cluster(1, spec.clone())];
    clusters[0].spec.job.take_if(|_| spec["job"] == false);
    settle(&mut pool, &mut clusters, NOW);
    clusters[0].status.take().unwrap()
}

#[test]
fn a_decision_gives_the_risks_plainly() {
    let (nights, always) = (history(false), history(true));
    let cases = [
        (
            json!({"walltime": "1h"}),
            &nights,
            "Starting now has a 61% chance of interruption; planned for 1970-01-01T03:00:00Z, at 1%.",
        ),
        (json!({"walltime": "1h", "maxRisk": "90%"}), &nights, "It holds a."),
        (json!({"walltime": "1h", "job": false}), &nights, "It holds a."),
        (
            json!({"walltime": "1h"}),
            &always,
            "It holds a. No free time soon enough is as safe as its maxRisk of 20%, so it takes the best there is, with an 80% chance of interruption.",
        ),
        (
            json!({"startAt": "1970-01-01T01:00:00Z", "maxRisk": "10%", "job": false}),
            &nights,
            "That time has an 18% chance of interruption, and its maxRisk is 10%. The earliest startAt that would work is 1970-01-01T03:00:00Z.",
        ),
    ];
    let messages = cases.clone().map(|(spec, history, _)| wary(&spec, history).summary.message);
    assert_eq!(messages, cases.map(|case| case.2));
}

#[test]
fn a_bisection_takes_as_many_hosts_as_their_ports_need_and_what_is_not_measured_is_told_apart() {
    let ask = |port: Option<&str>, spec: Value| {
        let mut desktops: Vec<_> = ["a", "b", "c", "d"].map(|name| desktop(name, |_, _| {})).into();
        for desktop in &mut desktops {
            desktop.port.bandwidth = port.map(|it| it.parse().unwrap());
        }
        let (mut pool, cluster) = (
            Pool::new(Rules::DEFAULT, &levels(), desktops, SavedPlan::default(), NOW),
            cluster(1, spec),
        );
        pool.plan(|_| None, |_| [Percent::ALL; 5], |_, _| false, &[(&cluster, None)], NOW);
        let decision = pool
            .grant((&cluster, None), NOW, NOW)
            .unwrap_or_else(|| pool.prospects([&cluster].into_iter()).remove(0).unwrap());
        decision.changed_status(&cluster).unwrap().summary.reason
    };
    let split = |hosts| json!({"hosts": hosts, "minHosts": 2, "placement": {"minBisection": "2G"}});
    let reasons = [ask(Some("1G"), split(4)), ask(Some("1G"), split(3)), ask(None, split(4))];
    assert_eq!(reasons, ["Granted", "NetworkTooSlow", "NetworkNotMeasured"]);
}
