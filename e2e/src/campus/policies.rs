//! The HostPolicies and the AccessPolicy of a test.

use std::sync::LazyLock;

use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};

use super::{Campus, Level, gleaner_object};
use crate::{kubectl, merged, objects, only};

impl Campus {
    /// The lab's own HostPolicy at a higher priority, with `spec` merged in.
    pub fn policy_manifest(name: &str, spec: &Value) -> Value {
        let base = json!({"mode": "Lend", "priority": 10, "idleAfter": "2s"});
        gleaner_object("HostPolicy", name, &merged(base, spec))
    }

    /// Applies a [`Self::policy_manifest`] until the test is over, and returns its status once the agents have seen it.
    ///
    /// In a shared lab the policy's name begins with the test's namespace, and by default it selects the test's desktops.
    pub fn policy(&self, name: &str, spec: &Value) -> Value {
        let (name, spec) = match self.level {
            Level::Shared { .. } => {
                (format!("{}-{name}", self.namespace), merged(only(&self.desks), spec))
            }
            Level::Api(_) | Level::Exclusive { .. } => (name.to_owned(), spec.clone()),
        };
        let status = self.apply_policy("hostpolicies", &name, &Self::policy_manifest(&name, &spec));
        self.await_each_desktop("idlehosts", "the agents have seen their terms", is_observed);
        status
    }

    /// Applies an AccessPolicy for the test's namespace alone until the test is over, and returns its status.
    ///
    /// In a shared lab the policy allows only the test's desktops.
    pub fn access(&self, spec: &Value) -> Value {
        let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": self.namespace}});
        let mut base = json!({"namespaceSelector": selector, "timeZone": zone_in_daytime()});
        if let Level::Shared { .. } = self.level {
            base = merged(base, &only(&self.desks));
        }
        let policy = gleaner_object("AccessPolicy", &self.namespace, &merged(base, spec));
        self.apply_policy("accesspolicies", &self.namespace, &policy)
    }

    fn apply_policy(&self, resource: &str, name: &str, policy: &Value) -> Value {
        self.afterwards(kubectl(&format!("delete {resource} {name} --ignore-not-found")));
        kubectl("apply -f -").input(policy).ok();
        objects(resource).named(name).until_any("the policy has a status", is_observed)["status"]
            .take()
    }
}

fn is_observed(object: &Value) -> bool {
    object["status"]["observedGeneration"] == object["metadata"]["generation"]
}

/// A time zone in which midnight is hours away, because allowances are renewed then. The zone stays the same during a test.
fn zone_in_daytime() -> &'static str {
    static HOUR: LazyLock<i8> = LazyLock::new(|| Timestamp::now().to_zoned(TimeZone::UTC).hour());
    if (6..18).contains(&*HOUR) { "UTC" } else { "Etc/GMT+12" }
}
