//! Waiting until the desktops have recovered from an earlier test.

use serde_json::{Value, json};

use super::{Campus, gleaner_object};
use crate::{eventually, kubectl, objects};

impl Campus {
    /// Waits until Gleaner is ready, and the test's desktops are idle, empty and under the lab's own policy.
    pub fn await_idle(&self) {
        let is_ours = |name: &Value| self.desks.iter().any(|desk| name == desk);
        objects("pods").until_all("only Gleaner's pods are left, and are ready", |pod| {
            let node = &pod["spec"]["nodeName"];
            let is_on_another_tests_desktop =
                !is_ours(node) && node.is_string() && node != "server";
            is_on_another_tests_desktop
                || pod["metadata"]["namespace"] == "gleaner-system"
                    && pod["metadata"]["deletionTimestamp"].is_null()
                    && pod["status"]["containerStatuses"][0]["ready"] == true
        });
        self.await_each_desktop("idlehosts", "the desktops are idle", |host| {
            host["status"]["state"] == "Idle" && host["spec"]["terms"]["policy"] == "lab"
        });
        self.await_each_desktop("nodes", "the nodes are uncordoned and have one taint", |node| {
            node["spec"]["unschedulable"].is_null() && node["spec"]["taints"][1].is_null()
        });
    }

    /// Waits until the broker answers, which it does a little after its pod is ready.
    pub fn await_operator(&self) {
        eventually("the operator answers", || self.gleaner("hosts").output().status.success());
    }

    /// Waits until all the test's desktops can be granted. After a failed start the operator sets a host aside, and only a
    /// request for that host reveals it.
    pub(super) fn await_grantable(&self, namespace: &str) {
        let name = &format!("all-desktops-of-{}", self.namespace);
        let spec = json!({"hosts": self.desks.len()});
        self.afterwards(kubectl(&format!(
            "delete -n {namespace} virtualcluster {name} --ignore-not-found"
        )));
        let request = objects("virtualclusters").within(namespace).named(name);
        request.create(gleaner_object("VirtualCluster", name, &spec));
        request.until_any("every desktop can be granted", |it| it["status"]["phase"] == "Active");
        request.delete(name);
        request.until_gone();
    }

    /// Waits until each of the test's desktops has an object of this resource for which `holds` is true.
    #[track_caller]
    pub(super) fn await_each_desktop(
        &self,
        resource: &str,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) {
        objects(resource).until(what, |all| {
            let is_satisfied =
                |desk| all.iter().any(|it| it["metadata"]["name"] == desk && holds(it));
            self.desks.iter().copied().all(is_satisfied).then_some(())
        });
    }
}
