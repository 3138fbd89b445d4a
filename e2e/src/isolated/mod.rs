//! The cluster of one API test.
//!
//! `e2e/lab isolated` has put the test's process into namespaces of its own, beside etcd and an
//! API server that has Gleaner's chart. This module adds the operator and six stand-in desktops.

mod container;
mod operator;
mod pods;

use std::{fs, net::Ipv4Addr, sync::Arc};

use gleaner_crds::names;
use serde_json::{from_value, json};

pub use self::operator::{Operator, store};
use self::pods::Sandboxes;
use crate::{
    DESKS, Run,
    client::{block_on, client},
    cluster_path,
    layout::is_isolated,
    objects,
    stand_in::{Desktop, Identity, StandIns, Template},
};

const NAMESPACE: &str = "gleaner-system";

pub(crate) struct IsolatedCluster {
    pub operator: Operator,
    stand_ins: StandIns,
    sandboxes: Sandboxes,
}

impl IsolatedCluster {
    pub fn start() -> Self {
        assert!(is_isolated(), "this test needs a cluster of its own; run it with `e2e/test NAME`");
        let (operator, sandboxes) = (Operator::new(), Sandboxes::default());
        let template = template(&sandboxes).expect("the objects are valid");
        operator.start();
        let stand_ins = block_on(StandIns::join(&client(), template, (0..6).map(identity)));
        let stand_ins = stand_ins.unwrap_or_else(|cause| panic!("{cause:#}\n{}", operator.log()));
        Self { operator, stand_ins, sandboxes }
    }

    #[track_caller]
    pub fn desktop(&self, name: &str) -> &Arc<Desktop> {
        let found = self.stand_ins.desktops.iter().find(|desktop| desktop.name() == name);
        found.unwrap_or_else(|| panic!("there is no desktop {name}"))
    }

    pub fn cut_power(&self, desk: &str) {
        self.sandboxes.disconnect(desk);
        block_on(self.desktop(desk).switch_off()).expect("its node can be written");
    }

    /// The command that runs a shell script in a pod's container.
    pub fn exec(&self, pod: &str, script: &str) -> Run {
        self.sandboxes.exec(pod, script)
    }

    /// The last lines that the operator and each pod have printed.
    pub fn logs(&self) -> String {
        let tail = |log: String| {
            let lines: Vec<_> = log.lines().collect();
            lines[lines.len().saturating_sub(30)..].join("\n")
        };
        let pods = fs::read_dir(cluster_path(pods::FOLDER)).into_iter().flatten().flatten().map(
            |folder| {
                let log = fs::read_to_string(folder.path().join("log")).unwrap_or_default();
                format!("pod {}:\n{}", folder.file_name().display(), tail(log))
            },
        );
        pods.chain([tail(self.operator.log())]).collect::<Vec<_>>().join("\n")
    }
}

/// As in the lab, there are two desktops to a switch, and two switches to a room.
fn identity(index: u8) -> Identity {
    let room = char::from(b'a' + index / 4);
    Identity {
        name: DESKS[usize::from(index)].to_owned(),
        address: Ipv4Addr::new(10, 77, 0, 11 + index),
        place: [
            ("gleaner.dev/site", "campus".to_owned()),
            ("gleaner.dev/building", "main".to_owned()),
            ("gleaner.dev/room", room.to_string()),
            ("gleaner.dev/switch", format!("{room}{}", index / 2 % 2 + 1)),
        ],
    }
}

/// A desktop with two cores, whose agent's pod is the chart's.
fn template(sandboxes: &Sandboxes) -> serde_json::Result<Template> {
    let node = json!({
        "metadata": {"labels": {names::DESKTOP: "true", "kubernetes.io/os": "linux"}},
        "spec": {"taints": [{"key": names::DESKTOP, "value": "true", "effect": "NoSchedule"}]},
        "status": {"conditions": [{"type": "Ready", "status": "True"}]},
    });
    let mut agent = objects("daemonsets").within(NAMESPACE).get()["spec"]["template"].take();
    agent["metadata"]["namespace"] = json!(NAMESPACE);
    agent["status"] = json!({
        "phase": "Running",
        "containerStatuses": [{
            "name": agent["spec"]["containers"][0]["name"], "image": "", "imageID": "",
            "ready": true, "restartCount": 0, "state": {"running": {}},
        }],
    });
    let status = json!({
        "state": "Idle", "reason": "NobodyThere", "message": "Nobody is using the desktop.",
        "giveBackSeconds": 0.004,
        "card": {
            "architecture": "amd64", "cpus": 2, "gflops": 20.0, "memory": "8Gi", "freeDisk": "100Gi",
            "lends": {"cpu": "2", "memory": "4Gi", names::DISK: "20Gi"},
        },
    });
    Ok(Template {
        node: from_value(node)?,
        agent: from_value(agent)?,
        status: from_value(status)?,
        runtime: Arc::new(sandboxes.clone()),
    })
}
