//! A job in the lab, as its researcher sees it.

use serde_json::{Value, json};

use crate::{Campus, Run, eventually, eventually_some};

/// A placement, or the selector of a policy, for exactly these desktops.
pub fn only(desks: &[&str]) -> Value {
    let named = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": desks});
    json!({"hostSelector": {"matchExpressions": [named]}})
}

/// A sweep whose variable `N` counts from 1 to this.
pub fn count_to(tasks: u32) -> Value {
    json!({"parameters": [{"name": "N", "range": {"from": 1, "to": tasks}}]})
}

pub struct Job<'a> {
    pub(crate) campus: &'a Campus,
    pub name: String,
}

impl Job<'_> {
    /// A script's line that waits for [`Self::finish`].
    pub const WAIT: &'static str = "until [ -e ~/finish ]; do sleep 0.2; done";

    /// The same after it prints `worked`. By then the ledger, which counts whole seconds, has something to count.
    pub const WORK_AND_WAIT: &'static str =
        "sleep 1; echo worked; until [ -e ~/finish ]; do sleep 0.2; done";

    pub fn status(&self) -> Value {
        self.campus.kubectl(&format!("get harvestjob {}", self.name)).json()["status"].take()
    }

    /// Waits until the status has these fields, and gives all of it. A job that
    /// ends otherwise fails the test at once.
    #[track_caller]
    pub fn reaches(&self, fields: &Value) -> Value {
        let matches = |status: &Value| {
            fields.as_object().into_iter().flatten().all(|(field, value)| status[field] == *value)
        };
        let status = eventually_some(&format!("{} has {fields}", self.name), || {
            Some(self.status())
                .filter(|status| matches(status) || status["completionTime"].is_string())
        });
        assert!(matches(&status), "{} ended without {fields}: {status:#}", self.name);
        status
    }

    /// Waits until this attempt runs, and gives its hosts.
    #[track_caller]
    pub fn runs(&self, attempt: u32) -> Vec<String> {
        let status = self.reaches(&json!({"phase": "Running", "attempts": attempt}));
        serde_json::from_value(status["hostNames"].clone()).expect("a running job has hosts")
    }

    /// Waits for a checkpoint of this attempt that has at least this number, and gives it.
    #[track_caller]
    pub fn saves(&self, attempt: u32, number: u64) -> Value {
        eventually_some(
            &format!("{} has checkpoint {number} of attempt {attempt}", self.name),
            || {
                let mut status = self.status();
                assert!(status["completionTime"].is_null(), "{} has ended: {status:#}", self.name);
                Some(status["checkpoint"].take()).filter(|saved| {
                    saved["attempt"] == attempt && saved["number"].as_u64() >= Some(number)
                })
            },
        )
    }

    /// Waits for success, and gives the output.
    #[track_caller]
    pub fn succeeds(&self) -> String {
        self.reaches(&json!({"phase": "Succeeded"}));
        self.logs()
    }

    pub fn logs(&self) -> String {
        self.campus.gleaner(&format!("logs {}", self.name)).ok()
    }

    #[track_caller]
    pub fn prints(&self, text: &str) {
        eventually(&format!("{} prints {text:?}", self.name), || self.logs().contains(text));
    }

    /// The newest pod of one of its hosts, once the kubelet says that it runs.
    pub fn pod(&self, host: usize) -> Value {
        let labels = format!("gleaner.dev/job={},gleaner.dev/host-index={host}", self.name);
        let listing = format!("get pods -l {labels} --sort-by=.metadata.creationTimestamp");
        eventually_some(&format!("{} has a running pod", self.name), || {
            let newest = self.campus.kubectl(&listing).items().pop();
            newest.filter(|pod| pod["status"]["phase"] == "Running")
        })
    }

    pub fn pod_name(&self, host: usize) -> String {
        self.pod(host)["metadata"]["name"].as_str().unwrap_or_default().to_owned()
    }

    /// A shell script in the container of its first host.
    pub fn exec(&self, script: &str) -> Run {
        self.campus.kubectl(&format!("exec {} -c job -- sh -c", self.pod_name(0))).arg(script)
    }

    /// Ends the script's [`Self::WAIT`]. The end of the job may cut the touch short.
    pub fn finish(&self) {
        self.exec("touch ~/finish").output();
    }

    pub fn patch(&self, spec: &Value) -> Run {
        let patching = format!("patch harvestjob {} --type=merge -p", self.name);
        self.campus.kubectl(&patching).arg(&json!({"spec": spec}))
    }

    /// Returns when its place in the queue has gone too.
    pub fn delete(&self) {
        self.campus.kubectl(&format!("delete harvestjob {}", self.name)).ok();
        let own = format!("get virtualcluster {} --ignore-not-found", self.name);
        eventually("its VirtualCluster has gone", || self.campus.kubectl(&own).ok().is_empty());
    }

    /// The reasons of its events, in order.
    pub fn events(&self) -> Vec<String> {
        let own = format!("involvedObject.kind=HarvestJob,involvedObject.name={}", self.name);
        let events = self.campus.kubectl(&format!("get events --field-selector={own}")).items();
        events.iter().filter_map(|event| Some(event["reason"].as_str()?.to_owned())).collect()
    }

    /// An Event is written after the status that it tells of.
    #[track_caller]
    pub fn has_event(&self, reason: &str) {
        eventually(&format!("{} has the event {reason}", self.name), || {
            self.events().iter().any(|it| it == reason)
        });
    }

    pub fn describe(&self) -> String {
        self.campus.kubectl(&format!("describe harvestjob {}", self.name)).ok()
    }
}
