//! How inputs and images reach the desktops.

use std::{fs, os::unix::fs::PermissionsExt};

use gleaner_e2e::{
    Campus, Job, Laptop, await_node, eventually, lab, noise, on, on_every_host, only,
};
use serde_json::json;

#[test]
fn a_program_and_its_data_reach_six_hosts_from_one_copy_and_nothing_stays_on_them() {
    let campus = Campus::exclusive();
    let laptop = Laptop::of(&campus);
    laptop.write("un cas/données 1", noise(24));
    laptop.write(
        "un cas/run",
        "#!/bin/sh\ncp case/donn* résultat.$GLEANER_HOST_INDEX; echo $GLEANER_DESKTOP >who; echo same >same\n",
    );
    fs::set_permissions(laptop.path("un cas/run"), fs::Permissions::from_mode(0o755)).unwrap();
    laptop.put("un cas").ok();

    // The bytes that the store has sent, and the bytes that have entered each room.
    let carried = || {
        let store = on("server", "cat /sys/class/net/eth0/statistics/tx_bytes");
        [store, lab("uplink a"), lab("uplink b")]
            .map(|link| link.ok().split(' ').next().unwrap().parse::<u64>().unwrap())
    };
    let before = carried();
    let spec = json!({"hosts": 6, "workspace": "PerHost", "inputs": [{"from": "un cas", "to": "case"}], "outputs": {"exclude": ["*.[1-4]"]}});
    let job = campus.script("all", spec, &on_every_host("case/run"));
    let status = job.reaches(&json!({"phase": "Failed", "reason": "OutputsDiffer"}));
    let mebibytes: Vec<_> =
        carried().iter().zip(before).map(|(now, then)| (now - then) >> 20).collect();
    assert!(mebibytes.iter().all(|amount| (24..30).contains(amount)), "{mebibytes:?}");
    assert!(
        status["message"]
            .as_str()
            .unwrap()
            .contains("different versions of 1 path, such as \"who\""),
        "{status}"
    );

    laptop.fetch(&job).ok();
    assert!(
        laptop.read("all/résultat.0") == noise(24) && laptop.read("all/résultat.5") == noise(24)
    );
    assert_eq!(
        ["who", "gleaner-host-5/who"].map(|name| laptop.text(&format!("all/{name}"))),
        ["desk-1", "desk-6"]
    );
    assert_eq!(status["outputs"]["files"], 2 + 6 + 1);
    for desk in 1..=6 {
        let search = "find /var /run /tmp /home /dev/shm -name 'résultat.*' -o -name 'données*' -o -name '.gleaner-*' || true";
        eventually("no file of the job is left", || {
            on(&format!("desk-{desk}"), search).ok().is_empty()
        });
    }
}

#[test]
#[ignore = "long"]
fn a_host_that_holds_the_image_is_preferred_and_later_attempts_keep_to_its_digest() {
    let campus = Campus::exclusive();
    let images = "ctr -n k8s.io images";
    let digest = on(
        "desk-4",
        &format!("{images} ls name==lab.local/busybox:1 | grep -o 'sha256:[0-9a-f]*'"),
    )
    .ok();
    let pinned = format!("lab.local/rare@{digest}");
    campus.afterwards(on("desk-4", &format!("{images} rm lab.local/rare:1 {pinned}")));
    on("desk-4", &format!("{images} tag lab.local/busybox:1 lab.local/rare:1 {pinned}")).ok();
    await_node("desk-4", "lists the image", |node| node.to_string().contains(&pinned));

    let job =
        campus.script("rare", json!({"image": "lab.local/rare:1", "checkpoint": {}}), Job::WAIT);
    assert_eq!(job.runs(1), ["desk-4"]);
    job.reaches(&json!({"pinnedImage": pinned}));
    on("desk-4", &format!("{images} tag --force lab.local/mpich:1 lab.local/rare:1")).ok();
    job.patch(&json!({"suspend": true})).ok();
    job.reaches(&json!({"phase": "Suspended"}));
    campus.await_idle();
    job.patch(&json!({"suspend": false})).ok();
    job.runs(2);
    assert_eq!(job.pod(0)["spec"]["containers"][0]["image"], pinned);
}

#[test]
#[ignore = "long"]
fn a_host_that_is_lost_while_it_relays_stalls_nobody() {
    let campus = Campus::exclusive();
    let laptop = Laptop::of(&campus);
    laptop.write("data", noise(40));
    laptop.put("data").ok();
    campus.afterwards(lab("shape off"));
    lab("shape 50").ok();
    let spec = json!({"hosts": 3, "inputs": [{"from": "data"}], "placement": only(&["desk-1", "desk-2", "desk-3", "desk-4"])});
    let job = campus.script("relayed", spec, &on_every_host("wc -c <data"));
    let lost =
        job.reaches(&json!({"phase": "Starting"}))["hostNames"][1].as_str().unwrap().to_owned();
    eventually("the input is on its way", || {
        !on(&lost, "find /var/lib/kubelet -name '.gleaner-*' -size +1").ok().is_empty()
    });
    campus.afterwards(lab(&format!("plug {lost}")));
    lab(&format!("unplug {lost}")).ok();
    assert_eq!(job.succeeds(), ["41943040"; 3].join("\n"));
    job.reaches(&json!({"attempts": 2, "failures": 0}));
}
