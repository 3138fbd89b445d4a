//! What tests do to the lab's release, its operator and its store.

use gleaner_e2e::{Campus, Run, eventually, kubectl, lab, on};

pub fn operators() -> usize {
    on("server", "pidof gleaner-operator || true").ok().split_whitespace().count()
}

pub fn scale_operator(replicas: u32) -> Run {
    kubectl(&format!("scale -n gleaner-system deployment/gleaner-operator --replicas={replicas}"))
}

/// Scales the operator to zero, and returns once its process has exited.
#[track_caller]
pub fn stop_operator() {
    scale_operator(0).ok();
    eventually("no operator is left", || operators() == 0);
}

/// Deletes the operator's pod. A new pod starts at once, whereas a container that has often died is restarted with a backoff.
pub fn replace_operator() -> Run {
    kubectl("delete pod -n gleaner-system -l app.kubernetes.io/name=gleaner-operator")
}

/// Runs a script on the server while there is no operator, and so no mount of its volume.
pub fn without_operator(script: &str) -> Run {
    let steps = r#"deployment='--namespace=gleaner-system deployment/gleaner-operator'
        kubectl scale $deployment --replicas=0
        e2e/lab on server timeout 60 sh -c 'while grep -q local-volume/store /proc/mounts; do sleep 0.2; done'
        e2e/lab on server sh -ec "$0"
        kubectl scale $deployment --replicas=1
        kubectl rollout status $deployment"#;
    lab("run sh -ec").arg(steps).arg(script)
}

/// Gives the store a volume of this size until the test is over.
pub fn shrink_store(campus: &Campus, mebibytes: u32) {
    campus.afterwards(without_operator("umount /srv/store || true"));
    // The new volume gets the same id, so that the operator accepts it as its store.
    let mount = format!(
        "id=$(cat /srv/store/ID); mount -t tmpfs -o size={mebibytes}m,mode=777 small /srv/store; echo $id >/srv/store/ID"
    );
    without_operator(&mount).ok();
}

/// Fills the store with the file `filler`. The command fails unless the store has been shrunk, and never fills the machine's
/// disk.
pub fn fill_store() -> Run {
    on("server", "! head --bytes=100M /dev/zero >/srv/store/filler")
}

/// One value of a Secret in Gleaner's namespace.
pub fn secret_value(name: &str, key: &str) -> String {
    let template = format!("go-template={{{{.data.{key}|base64decode}}}}");
    kubectl(&format!("get secret -n gleaner-system {name} -o {template}")).ok()
}
