//! What a job finds inside its containers.

use gleaner_e2e::Campus;
use serde_json::json;

use crate::{lines, only};

#[test]
fn a_bare_image_gets_a_user_a_home_shared_memory_and_its_counts() {
    let campus = Campus::enter();
    let spec = json!({"hosts": 2, "resources": {"cpu": 2, "memory": "300Mi"}, "runAsGroup": 77, "workingDir": "/home/gleaner/a/$(USER)"});
    let script = r#"
        echo "$(id -u):$(id -g) $USER $PWD"
        touch file ~/file "${TMPDIR:-/tmp}/file"
        df -m /dev/shm | awk 'NR == 2 {print $2}'
        ls /var/run/secrets 2>/dev/null || echo no token
        for host in $(uniq $GLEANER_HOSTFILE); do
          gleaner-rsh $host echo '$GLEANER_HOST_INDEX $GLEANER_HOSTS $GLEANER_SLOTS $GLEANER_ATTEMPT'
        done
        wc -l <$GLEANER_HOSTFILE"#;
    let expected = "4242:77 gleaner /home/gleaner/a/$(USER)\n300\nno token\n0 2 4 1\n1 2 4 1\n4";
    assert_eq!(campus.script("bare", spec, script).succeeds(), expected);
}

#[test]
fn the_fields_about_the_container_work_as_in_a_pod() {
    let campus = Campus::enter();
    campus.kubectl("create secret generic keys --from-literal=key=sesame").ok();
    let class = json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass",
        "metadata": {"name": campus.namespace}, "handler": "runc",
    });
    campus.afterwards(campus.kubectl("delete -f -").input(&class));
    campus.kubectl("apply -f -").input(&class).ok();

    let script = format!("echo \"$0 $1 $2 $3 $WRAPPED $PWD\"; {}", gleaner_e2e::Job::WAIT);
    let spec = json!({
        "entrypoint": ["env", "WRAPPED=$(SIZE)"],
        "command": ["sh", "-c", script, "$(KEY)", "$$(KEY)", "$(GLEANER_SLOTS)", "a  'b'"],
        "env": [
            {"name": "SIZE", "value": "2000"},
            {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "key"}}},
        ],
        "workingDir": "/bin",
        "imagePullPolicy": "Never",
        "imagePullSecrets": [{"name": "registry"}],
        "runtimeClassName": campus.namespace,
    });
    let job = campus.apply("fields", &spec);
    job.prints("sesame $(KEY) 1 a  'b' 2000 /bin");
    let pod = job.pod(0)["spec"].take();
    assert_eq!(pod["containers"][0]["imagePullPolicy"], "Never");
    for field in ["imagePullSecrets", "runtimeClassName"] {
        assert_eq!(pod[field], spec[field]);
    }
}

#[test]
fn the_remote_shell_works_between_all_hosts_as_ssh_would() {
    let campus = Campus::enter();
    let desks = ["desk-1", "desk-2", "desk-5"];
    let entrypoint = json!(["sh", "-c", "export DEPTH=$DEPTH+; exec \"$@\"", "-"]);
    let spec = json!({"hosts": 3, "placement": only(&desks), "entrypoint": entrypoint});
    let script = r#"
        for a in desk-1 desk-2 desk-5; do for b in desk-1 desk-2 desk-5; do
          gleaner-rsh $a "gleaner-rsh $b 'echo hop $a \$HOSTNAME \$DEPTH'"
        done; done
        head -c 20000000 /dev/urandom >big
        gleaner-rsh desk-2 cat <big | cmp - big && echo check whole
        gleaner-rsh desk-2 'echo check stderr >&2; exit 7' <big >/dev/null || echo check code $?
        gleaner-rsh desk-3 true || echo check stranger $?"#;
    let output = campus.script("shell", spec, script).succeeds();

    let hops: Vec<_> =
        desks.iter().flat_map(|a| desks.map(|b| format!("hop {a} {b} +++"))).collect();
    assert_eq!(lines(&output, "hop"), hops, "{output}");
    let checks = ["check code 7", "check stderr", "check stranger 255", "check whole"];
    assert_eq!(lines(&output, "check"), checks, "{output}");
    assert!(output.contains(r#""desk-3" is not a host of this job"#), "{output}");
}

#[test]
fn a_host_runs_256_remote_shells_at_once_and_the_next_waits_its_turn() {
    let campus = Campus::enter();
    let script = r#"
        count() { ls | grep -c '^began'; }
        call() { gleaner-rsh $HOSTNAME "touch $PWD/began.$1; exec sleep $2" & }
        for number in $(seq 256); do call $number 1000; done
        until [ $(count) = 256 ]; do sleep 0.1; done
        last=$!
        call extra 0
        sleep 2
        echo check $(count)
        kill $last
        wait $!
        echo check $? $(count)"#;
    let output = campus.script("crowd", json!({}), script).succeeds();
    assert_eq!(lines(&output, "check"), ["check 0 257", "check 256"], "{output}");
}

#[test]
fn any_valid_name_works_and_nothing_is_left_afterwards() {
    let campus = Campus::enter();
    let name = format!("1.{}.{}", "a".repeat(59), "b".repeat(191));
    let job = campus.apply(&name, &json!({"hosts": 2, "command": ["echo", "ran"]}));
    assert_eq!(job.succeeds(), "ran");
    gleaner_e2e::eventually("the pods and the credentials are gone, and the events are in", || {
        campus.kubectl("get pods,secrets").items().is_empty()
            && job.events().ends_with(&["Granted", "Started", "Succeeded"].map(String::from))
    });
    campus.kubectl(&format!("wait --for=condition=Complete harvestjob/{name}")).ok();
}
