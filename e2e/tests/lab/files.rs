//! Files into a job, between its hosts, and out of it.

use std::{fs, os::unix::fs::PermissionsExt};

use gleaner_e2e::{Campus, Job, Laptop, eventually, kubectl, lab, on, only};
use serde_json::json;

use crate::{damage, noise};

/// Runs a line on every host of a job, one by one.
fn everywhere(line: &str) -> String {
    format!("for host in $(cat $GLEANER_HOSTFILE); do gleaner-rsh $host '{line}'; done")
}

#[test]
fn a_program_and_its_data_reach_six_hosts_from_one_copy_and_nothing_stays_on_them() {
    let campus = Campus::enter();
    let laptop = Laptop::of(&campus);
    laptop.write("un cas/données 1", noise(24));
    laptop.write(
        "un cas/run",
        "#!/bin/sh\ncp case/donn* résultat.$GLEANER_HOST_INDEX; hostname >who; echo same >same\n",
    );
    fs::set_permissions(laptop.path("un cas/run"), fs::Permissions::from_mode(0o755)).unwrap();
    laptop.put("un cas").ok();

    // By the store, and into each room.
    let carried = || {
        let store = on("server", "cat /sys/class/net/eth0/statistics/tx_bytes");
        [store, lab("uplink a"), lab("uplink b")]
            .map(|link| link.ok().split(' ').next().unwrap().parse::<u64>().unwrap())
    };
    let before = carried();
    let spec = json!({"hosts": 6, "inputs": [{"from": "un cas", "to": "case"}], "outputs": {"exclude": ["*.[1-4]"]}});
    let job = campus.script("all", spec, &everywhere("case/run"));
    let status = job.reaches(&json!({"phase": "Succeeded"}));
    let mebibytes: Vec<_> =
        carried().iter().zip(before).map(|(now, then)| (now - then) >> 20).collect();
    assert!(mebibytes.iter().all(|amount| (24..30).contains(amount)), "{mebibytes:?}");
    assert!(
        status["message"].as_str().unwrap().contains("differently, such as \"who\""),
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
fn one_jobs_outputs_feed_the_next_and_never_replace_anothers() {
    let campus = Campus::enter();
    let (laptop, outputs) = (Laptop::of(&campus), json!({"paths": ["out"], "to": "results"}));
    let spec =
        json!({"inputs": [{"job": "mesh", "from": "out", "to": "grid"}], "outputs": outputs});
    let solve = campus.script("solve", spec, "mkdir out; echo solved $(cat grid/a) >out/a; exit 3");
    let mesh = campus.script(
        "mesh",
        json!({"outputs": outputs}),
        "mkdir out; echo meshed >out/a; ln -s /etc out/etc",
    );
    let message = mesh.reaches(&json!({"phase": "Succeeded"}))["message"].to_string();
    assert!(message.contains("1 of its outputs had to be left out: the link"), "{message}");

    let status = solve.reaches(&json!({"phase": "Failed", "exitCode": 3}));
    assert!(status["outputs"]["path"].as_str().unwrap().starts_with("outputs/solve-"), "{status}");
    laptop.fetch(&solve).ok();
    mesh.delete();
    laptop.get("results/out/a", "a").ok();
    assert_eq!([laptop.text("a"), laptop.text("solve/out/a")], ["meshed", "solved meshed"]);
}

#[test]
fn hosts_copy_files_to_and_from_each_other_and_a_cancelled_job_keeps_its_outputs() {
    let campus = Campus::enter();
    let script = format!(
        "mkdir -p case/p0 case/p1 case/p2; cd case; for p in p*; do echo split >$p/u; done; gleaner-sync push . ../case/p0
         sleep 0.1; {}; gleaner-sync pull 'p*'; cat p*/u >../all
         ! gleaner-sync push /etc; ! gleaner-sync pull none; echo synced; sleep 1000",
        everywhere("echo solved $GLEANER_HOST_INDEX >>p$GLEANER_HOST_INDEX/u")
    );
    let job = campus.script("sync", json!({"hosts": 3, "outputs": {"paths": ["all"]}}), &script);
    job.prints("synced");
    job.patch(&json!({"cancel": true})).ok();
    job.reaches(&json!({"phase": "Cancelled", "interruptions": 0}));
    let (laptop, logs) = (Laptop::of(&campus), job.logs());
    laptop.fetch(&job).ok();
    assert_eq!(laptop.text("sync/all"), "split\nsolved 0\nsplit\nsolved 1\nsplit\nsolved 2");
    assert!(
        logs.contains("/etc is outside the working directory")
            && logs.contains("nothing matches \"case/none\""),
        "{logs}"
    );
}

#[test]
fn bad_paths_and_missing_or_damaged_inputs_are_named() {
    let campus = Campus::enter();
    let refused = [
        (json!({"inputs": [{"from": "../other/secret"}]}), "spec.inputs[0].from"),
        (json!({"inputs": [{"from": "a", "to": "/etc/a"}]}), "must be a relative path"),
        (json!({"inputs": [{"to": "a"}]}), "must have from, job or both"),
        (json!({"outputs": {"paths": ["a/../../b"]}}), "spec.outputs.paths[0]"),
        (json!({"checkpoint": {"every": "0s"}}), "must not be zero"),
        (json!({"mounts": [{"secret": "a", "path": "/.gleaner/bin"}]}), "outside /.gleaner"),
        (json!({"mounts": [{"secret": "a", "claim": "b", "path": "/a"}]}), "must have one of"),
    ];
    for (spec, words) in refused {
        campus.kubectl("apply -f -").input(&Campus::manifest("bad", &spec)).fails_with(words);
    }
    let laptop = Laptop::of(&campus);
    laptop.write("data", "precious");
    laptop.put("data").ok();
    damage(&campus, b"precious");
    let failing = [
        (json!({"inputs": [{"from": "meshes/wing"}]}), "InputMissing", 0, "meshes/wing"),
        (json!({"outputs": {"paths": ["[a"]}}), "InvalidSpec", 0, "outputs.paths"),
        (
            json!({"inputs": [{"from": "data"}], "workingDir": "/bin"}),
            "StagingFailed",
            1,
            "Permission denied",
        ),
        (
            json!({"inputs": [{"from": "data", "to": "own name"}], "hosts": 2}),
            "InputDamaged",
            1,
            "own name",
        ),
    ];
    let jobs =
        failing.each_ref().map(|(spec, reason, ..)| campus.apply(&reason.to_lowercase(), spec));
    for (job, (_, reason, attempts, words)) in jobs.iter().zip(failing) {
        let status =
            job.reaches(&json!({"phase": "Failed", "reason": reason, "attempts": attempts}));
        assert!(status["message"].as_str().unwrap().contains(words), "{status}");
    }
}

#[test]
fn volumes_config_maps_and_secrets_are_mounted_and_are_no_outputs() {
    let campus = Campus::enter();
    let (name, size) = (&campus.namespace, json!({"storage": "1Gi"}));
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {"capacity": size, "accessModes": ["ReadOnlyMany"], "hostPath": {"path": "/etc"}, "claimRef": {"namespace": name, "name": "etc"}},
    });
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "etc"},
        "spec": {"accessModes": ["ReadOnlyMany"], "resources": {"requests": size}, "volumeName": name},
    });
    campus.afterwards(kubectl(&format!("delete persistentvolume {name} --wait=false")));
    campus.kubectl("create -f -").input(&format!("{volume}{claim}")).ok();
    campus.kubectl("create configmap words --from-literal=a=plain").ok();
    campus.kubectl("create secret generic words --from-literal=a=hidden").ok();
    campus
        .kubectl("wait persistentvolumeclaim/etc --for=jsonpath={.status.phase}=Bound --timeout=1m")
        .ok();
    let mounts = json!([
        {"claim": "etc", "path": "/data", "readOnly": true},
        {"claim": "etc", "path": "/passwords", "subPath": "passwd", "readOnly": true},
        {"configMap": "words", "path": "/words"},
        {"secret": "words", "path": "/home/gleaner/secret"},
    ]);
    let script = "cmp /data/passwd /passwords; echo $(cat /words/a) $(cat secret/a) | tee out";
    let job =
        campus.script("mounted", json!({"mounts": mounts, "outputs": {"paths": ["."]}}), script);
    assert_eq!(job.succeeds(), "plain hidden");
    assert_eq!(job.status()["outputs"]["files"], 1);
}

#[test]
#[ignore = "long"]
fn a_volume_that_does_not_exist_fails_the_job_and_is_named() {
    let campus = Campus::enter();
    let job = |kind: &str| {
        campus.apply(
            &kind.to_lowercase(),
            &json!({"hosts": 2, "mounts": [{kind: "absent", "path": "/a"}]}),
        )
    };
    for job in ["claim", "configMap", "secret"].map(job) {
        let status = job.reaches(&json!({"phase": "Failed", "reason": "MountFailed"}));
        assert!(status["message"].as_str().unwrap().contains("absent"), "{status}");
    }
}

#[test]
#[ignore = "long"]
fn a_host_that_holds_the_image_is_preferred_and_later_attempts_keep_to_its_digest() {
    let campus = Campus::enter();
    let images = "ctr -n k8s.io images";
    let digest = on(
        "desk-4",
        &format!("{images} ls name==lab.local/busybox:1 | grep -o 'sha256:[0-9a-f]*'"),
    )
    .ok();
    let pinned = format!("lab.local/rare@{digest}");
    campus.afterwards(on("desk-4", &format!("{images} rm lab.local/rare:1 {pinned}")));
    on("desk-4", &format!("{images} tag lab.local/busybox:1 lab.local/rare:1 {pinned}")).ok();
    eventually("the kubelet lists the image", || {
        kubectl("get node desk-4").json().to_string().contains(&pinned)
    });

    let job =
        campus.script("rare", json!({"image": "lab.local/rare:1", "checkpoint": {}}), Job::WAIT);
    assert_eq!(job.runs(1), ["desk-4"]);
    job.reaches(&json!({"pinnedImage": pinned}));
    on("desk-4", &format!("{images} tag --force lab.local/mpich:1 lab.local/rare:1")).ok();
    job.patch(&json!({"suspend": true})).ok();
    job.reaches(&json!({"phase": "Suspended"}));
    campus.await_calm();
    job.patch(&json!({"suspend": false})).ok();
    job.runs(2);
    assert_eq!(job.pod(0)["spec"]["containers"][0]["image"], pinned);
}

#[test]
#[ignore = "long"]
fn a_host_that_is_lost_while_it_relays_stalls_nobody() {
    let campus = Campus::enter();
    let laptop = Laptop::of(&campus);
    laptop.write("data", noise(40));
    laptop.put("data").ok();
    campus.afterwards(lab("shape off"));
    lab("shape 50").ok();
    let spec = json!({"hosts": 3, "inputs": [{"from": "data"}], "placement": only(&["desk-1", "desk-2", "desk-3", "desk-4"])});
    let job = campus.script("relayed", spec, &everywhere("wc -c <data"));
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
