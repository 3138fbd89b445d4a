//! `gleaner topology`, and `gleaner queue`, `hosts`, `limits` and `cancel` for a user who may only edit one namespace.

use gleaner_e2e::{Campus, Job, Laptop, await_host, eventually, kubectl, lab};
use serde_json::{Value, json};

#[test]
fn the_queue_shows_starts_and_reasons_in_a_table_that_fits_and_a_selector_cancels() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of_user(&campus, "edit");
    let submit = |flags: &str| {
        laptop.run(&format!("gleaner submit --image lab.local/busybox:1 {flags}")).ok()
    };
    submit(&format!("--name first --hosts 2 -- sh -c '{}'", Job::WAIT));
    campus.job("first").runs(1);
    let told = submit("--name second --hosts 6 -l batch=a -- true");
    let planned = campus.job("second").status()["plannedStart"].as_str().unwrap().to_owned();
    assert!(told.contains("Its planned start is 2"), "{told}");
    submit("--name third --hosts 7 -l batch=a -- true");
    campus.job("third").reaches(&json!({"reason": "PoolTooSmall"}));
    campus
        .apply("rogue", &json!({"after": [{"job": "\x1b[2J\x1b]0;title\x07"}]}))
        .reaches(&json!({"reason": "DependencyMissing"}));

    let sheet = laptop.run("gleaner queue -o csv").ok();
    let rows: Vec<_> = sheet.lines().skip(1).map(|row| row.split_once(',').unwrap().1).collect();
    assert!(rows[0].starts_with("first,Running,2,1h,"), "{sheet}");
    assert!(rows[1].starts_with(&format!("second,Pending,6,1h,,{planned},Queued,")), "{sheet}");
    assert!(sheet.contains("third,Pending,7,1h,,,PoolTooSmall,\"Needs 7 hosts"), "{sheet}");
    let on_terminal =
        |command: &str| laptop.run(&format!("stty cols 70 rows 24; {command}")).on_terminal().ok();
    let plain = on_terminal("NO_COLOR=1 gleaner queue");
    assert!(
        plain.lines().count() == 5
            && plain.lines().all(|line| line.trim_end().chars().count() <= 70),
        "{plain}"
    );
    assert!(
        !plain.contains('\x1b')
            && !on_terminal("NO_COLOR=1 gleaner queue -o wide").contains(['\x1b', '\x07'])
    );
    assert!(on_terminal("gleaner queue").contains("\x1b[32mRunning"));
    laptop.run("gleaner queue -A").fails_with("no rights");
    assert!(campus.gleaner("queue -A").ok().contains(&campus.namespace));

    assert_eq!(laptop.run("gleaner cancel -l batch=a").ok(), "Cancelled second.\nCancelled third.");
    let (code, output, notes) = laptop.run("gleaner cancel none first rogue").outcome();
    assert_eq!((code, output.lines().count()), (1, 2));
    assert!(notes.ends_with("has no job or reservation none"), "{notes}");
    for name in ["first", "second", "third", "rogue"] {
        campus.job(name).reaches(&json!({"phase": "Cancelled"}));
    }
    assert_eq!(laptop.run("gleaner queue").ok(), "");
    assert_eq!(laptop.run("gleaner queue --all").ok().matches("Cancelled").count(), 4);
}

#[test]
fn a_user_sees_the_pool_by_room_and_the_namespaces_limits() {
    let campus = Campus::with_stand_ins();
    let laptop = Laptop::of_user(&campus, "edit");
    campus.login("desk-1");
    await_host("desk-1", "LoggedIn");
    eventually("the rooms are summed", || {
        let rooms: Vec<Value> =
            serde_json::from_str(&laptop.run("gleaner hosts --by room -o json").ok()).unwrap();
        let sum = |field: &str| rooms.iter().map(|room| room[field].as_u64().unwrap()).sum::<u64>();
        rooms.len() == 2
            && [sum("hosts"), sum("idle"), sum("inUse")] == [6, 5, 1]
            && sum("idleCpus") >= 5
    });
    let table = laptop.run("gleaner hosts").ok();
    assert!(
        table.contains("desk-6") && table.lines().last().unwrap().starts_with("(all)"),
        "{table}"
    );

    assert!(laptop.run("gleaner limits -o csv").ok().contains("hostsPerJob,unlimited,"));
    let weekend = json!({"hours": [{"days": "Sat-Sun"}], "limits": {"hostsPerJob": 5}});
    campus.access(&json!({"limits": {"hostsPerJob": 2}, "timeZone": "UTC", "periods": [weekend], "allowance": {"credits": 50}}));
    campus.objects("accounts").until_any("it has an Account", |it| it["status"]["balance"] == "50");
    let limits = laptop.run("gleaner limits -o csv").ok();
    for row in [
        &format!("policy,{},", campus.namespace),
        "hostsPerJob,2,at other times",
        "hostsPerJob,5,Sat-Sun (UTC)",
        "balance,50,until",
    ] {
        assert!(limits.contains(row), "{limits}");
    }
}

#[test]
fn a_topology_labels_the_nodes_and_lists_the_hosts_that_are_none() {
    let _campus = Campus::with_stand_ins();
    kubectl("label node desk-2 example.org/core=mine example.org/edge=old").ok();
    let conf = "SwitchName=e1 Nodes=desk-[1-2]\nSwitchName=e2 Nodes=DESK-3,gone\nSwitchName=c Switches=e[1-2]\n";
    let apply = |flag| {
        lab(&format!(
            "run gleaner topology - --apply --labels example.org/core,example.org/edge {flag}"
        ))
        .input(conf)
        .ok()
    };
    assert_eq!(
        apply(""),
        "host,path,result\nDESK-3,c/e2,labelled\ndesk-1,c/e1,labelled\ndesk-2,c/e1,labelled\ngone,c/e2,not found"
    );
    let labels = |desk| {
        let labels = kubectl(&format!("get node {desk}")).json()["metadata"]["labels"].take();
        json!([labels["example.org/core"], labels["example.org/edge"]])
    };
    assert_eq!(["desk-2", "desk-3"].map(labels), [json!(["mine", "e1"]), json!(["c", "e2"])]);
    assert_eq!(apply("--overwrite").matches("unchanged").count(), 2);
    assert_eq!(labels("desk-2"), json!(["c", "e1"]));
}
