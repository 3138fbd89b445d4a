//! Compares the shared directory with sshfs, between the same two desktops.

use gleaner_e2e::{Campus, Job, Run, eventually, kubectl, lab, median, only, verdict};
use serde_json::json;

const ROUNDS: usize = 3;
const IMAGE: &str = "lab.local/scipy:1";
/// They are in different rooms, and the second room's uplink is delayed.
const DESKS: [&str; 2] = ["desk-1", "desk-5"];
const MEBIBYTES: u32 = 512;
const LINK_BYTES_PER_SECOND: f64 = 125e6;

/// Runs on the host that keeps the files, in a new directory.
const PREPARE: &str =
    "cp -a /usr/lib/python3/dist-packages/numpy /usr/lib/python3/dist-packages/scipy .";
/// Each runs on the other host. The `fsync`s make the times include every write.
const WORKLOADS: [(&str, &str); 4] = [
    (
        "Writing a large file",
        "dd if=/dev/zero of=written bs=1M count=$MEBIBYTES conv=fsync status=none",
    ),
    ("Reading a large file", "dd if=large of=/dev/null bs=1M status=none"),
    (
        "Creating 2,000 files",
        r#"mkdir many; cd many; for name in $(seq 2000); do echo "$name" >"$name"; done; sync 2000"#,
    ),
    (
        "import scipy.stats",
        "python3 -B -c 'import os, scipy.stats; assert scipy.__file__.startswith(os.getcwd())'",
    ),
];

type Seconds = [f64; WORKLOADS.len()];

pub fn compare() {
    let campus = Campus::exclusive();
    lab(&format!("load scipy {}", DESKS.join(" "))).ok();
    campus.afterwards(lab("shape off"));
    campus.afterwards(lab("room b off"));
    lab("shape 1000").ok();
    lab("room b 1000 0.3").ok();

    let job = campus.script(
        "shared",
        json!({"image": IMAGE, "hosts": 2, "placement": only(&DESKS)}),
        Job::WAIT,
    );
    job.runs(1);
    let in_job = |host, script: &str| job.exec_in(&job.pod_name(host), &format!("cd; {script}"));
    let in_sshfs = start_sshfs(&campus);
    let rounds: Vec<_> =
        (0..ROUNDS).map(|round| [measure(round, in_job), measure(round, &in_sshfs)]).collect();

    println!(
        "\nOn the second of two hosts, at 1 Gbit/s with 0.3 ms of delay each way, the median of {ROUNDS}"
    );
    for (index, (name, _)) in WORKLOADS.iter().enumerate() {
        let [own, sshfs] =
            [0, 1].map(|system| median(rounds.iter().map(|it| it[system][index]).collect()));
        if name.contains("large") {
            let share =
                |seconds| 100.0 * f64::from(MEBIBYTES << 20) / seconds / LINK_BYTES_PER_SECOND;
            let (own, sshfs) = (share(own), share(sshfs));
            println!(
                "  {name:22}{own:3.0}% of the link, sshfs {sshfs:3.0}%  goal 90%: {}",
                verdict(own >= 90.0)
            );
        } else {
            let ratio = sshfs / own;
            println!(
                "  {name:22}{own:.2} s, sshfs {sshfs:.2} s, {ratio:.1} times as fast  goal 2: {}",
                verdict(ratio >= 2.0)
            );
        }
    }
}

/// `run` runs a script on the first or the second host, in the directory that they share.
fn measure(round: usize, run: impl Fn(usize, &str) -> Run) -> Seconds {
    let large = format!("dd if=/dev/zero of=large bs=1M count={MEBIBYTES} status=none");
    run(0, &format!("mkdir {round}; cd {round}; {PREPARE}; {large}; sync")).ok();
    let seconds = WORKLOADS.map(|(_, work)| {
        let timed = format!("MEBIBYTES={MEBIBYTES}; cd {round}; began=$(date +%s%N); {work}; echo $(($(date +%s%N) - began))");
        run(1, &format!("set -e; {timed}")).ok().parse::<f64>().expect("it prints nanoseconds") / 1e9
    });
    run(0, &format!("rm -r {round}")).ok();
    seconds
}

/// Starts sshfs in two privileged pods. It talks to `sftp-server` directly, which saves it ssh's encryption.
fn start_sshfs(campus: &Campus) -> impl Fn(usize, &str) -> Run {
    let start = |host: usize, script: &str| {
        let container = json!({
            "name": "sshfs", "image": IMAGE, "command": ["sh", "-ec", format!("mkdir /shared; {script}")],
            "securityContext": {"privileged": true},
        });
        let spec = json!({
            "nodeName": DESKS[host], "tolerations": [{"operator": "Exists"}], "terminationGracePeriodSeconds": 1,
            "containers": [container],
        });
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("sshfs-{host}")}, "spec": spec});
        campus.afterwards(kubectl(&format!("delete -n kube-system pod sshfs-{host}")));
        kubectl("apply -n kube-system -f -").input(&pod).ok();
        kubectl(&format!(
            "wait -n kube-system --for=condition=Ready --timeout=2m pod/sshfs-{host}"
        ))
        .ok();
    };
    start(
        0,
        "socat -b 262144 TCP-LISTEN:7000,fork,nodelay EXEC:/usr/lib/openssh/sftp-server,nofork",
    );
    let address = kubectl("get -n kube-system pod sshfs-0 -o jsonpath={.status.podIP}").ok();
    start(1, &format!("sshfs -f -o directport=7000 {address}:/shared /shared"));

    let run = |host: usize, script: &str| {
        kubectl(&format!("exec -n kube-system sshfs-{host} -- sh -c"))
            .arg(&format!("cd /shared; {script}"))
    };
    eventually("sshfs has mounted", || run(1, "mountpoint .").output().status.success());
    run
}
