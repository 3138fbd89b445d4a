//! `gleaner doctor`, on a healthy installation and on a broken installation.

use gleaner_e2e::{Campus, Laptop, eventually, eventually_some, kubectl, lab, on};
use serde_json::json;

use super::installation::{scale_operator, stop_operator};

/// Waits until `gleaner doctor` reports all of these findings, and returns its exit code.
fn finds(laptop: &Laptop<'_>, findings: &[&str]) -> i32 {
    eventually_some(&format!("the doctor finds {findings:?}"), || {
        let (code, report, _) = laptop.run("gleaner doctor").outcome();
        findings.iter().all(|finding| report.contains(finding)).then_some(code)
    })
}

#[test]
fn it_finds_each_fault_and_says_how_to_mend_it() {
    let campus = Campus::exclusive();
    let [editor, viewer] = ["edit", "view"].map(|role| Laptop::of_user(&campus, role));
    let report = editor.run("gleaner doctor").ok();
    assert!(
        report.lines().count() == 9 && report.lines().all(|line| line.starts_with("ok")),
        "{report}"
    );
    assert_eq!(finds(&viewer, &["you may not submit jobs", "--clusterrole=edit"]), 1);
    viewer.run("gleaner submit --image any -- true").fails_with("no rights");
    editor.run("sed -i 's/\"token\":\"/&x/' .kube/config; gleaner queue || code=$?; sed -i 's/\"token\":\"x/\"token\":\"/' .kube/config; exit $code").fails_with("does not accept your credentials");

    let labels = kubectl("get node desk-6").json()["metadata"]["labels"].take();
    campus
        .afterwards(kubectl("patch node desk-6 -p").arg(&json!({"metadata": {"labels": labels}})));
    kubectl("label node desk-6 gleaner.dev/site- gleaner.dev/building- gleaner.dev/room- gleaner.dev/switch-").ok();
    assert_eq!(
        finds(
            &editor,
            &["There is no topology label on 1 desktop: desk-6", "gleaner.dev/room=ROOM"]
        ),
        0
    );

    // With the kubelet stopped, nothing replaces the deleted agent.
    campus.afterwards(on("desk-5", "systemctl start kubelet"));
    on("desk-5", "systemctl stop kubelet").ok();
    kubectl("delete pod -n gleaner-system --field-selector=spec.nodeName=desk-5 --force").ok();
    assert_eq!(finds(&editor, &["No agent runs on 1 desktop (desk-5)"]), 1);

    campus.afterwards(on("server", "rmdir /srv/store/probe/in-the-way /srv/store/probe"));
    on("server", "rm /srv/store/probe && mkdir -p /srv/store/probe/in-the-way").ok();
    assert_eq!(finds(&editor, &["FAULT    store", "Free some space on the store's volume"]), 1);

    campus.afterwards(scale_operator(1));
    stop_operator();
    assert_eq!(
        finds(
            &editor,
            &[
                "FAULT    operator  The operator does not answer",
                "logs deployment/gleaner-operator"
            ]
        ),
        1
    );
    eventually("an administrator is told why", || {
        campus.gleaner("doctor").outcome().1.contains("there is no operator pod")
    });

    campus.afterwards(lab("api resume"));
    lab("api pause").ok();
    editor.run("gleaner queue").fails_with("no cluster answers at https://");
}
