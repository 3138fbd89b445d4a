//! A job, as its researcher sees it.

use serde_json::{Value, json};

use crate::{
    Objects, Run, eventually, isolated::IsolatedCluster, job_processes, kubectl, lab, objects,
};

/// A placement, or the selector of a policy, for exactly these desktops.
pub fn only(desks: &[&str]) -> Value {
    let named = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": desks});
    json!({"hostSelector": {"matchExpressions": [named]}})
}

/// A sweep whose variable `N` counts from 1 to `tasks`.
pub fn count_to(tasks: u32) -> Value {
    json!({"parameters": [{"name": "N", "range": {"from": 1, "to": tasks}}]})
}

/// A script that runs a line on every host of its job, one by one.
pub fn on_every_host(line: &str) -> String {
    format!("for host in $(cat $GLEANER_HOSTFILE); do gleaner-rsh $host '{line}'; done")
}

pub struct Job<'a> {
    pub(crate) namespace: &'a str,
    /// In an API test, the cluster whose sandboxes run the job's pods.
    pub(crate) cluster: Option<&'a IsolatedCluster>,
    pub name: String,
}

impl Job<'_> {
    /// A script's line that waits for [`Self::finish`].
    pub const WAIT: &'static str = "until [ -e ~/finish ]; do sleep 0.2; done";

    /// Like [`Self::WAIT`], but first sleeps for a second and prints `worked`. The ledger counts only whole seconds.
    pub const WORK_AND_WAIT: &'static str =
        "sleep 1; echo worked; until [ -e ~/finish ]; do sleep 0.2; done";

    fn kubectl(&self, line: &str) -> Run {
        kubectl(&format!("-n {} {line}", self.namespace))
    }

    fn gleaner(&self, line: &str) -> Run {
        lab(&format!("run gleaner -n {} {line}", self.namespace))
    }

    fn objects(&self, resource: &str) -> Objects {
        objects(resource).within(self.namespace)
    }

    fn object(&self) -> Objects {
        self.objects("harvestjobs").named(&self.name)
    }

    pub fn status(&self) -> Value {
        self.object().get()["status"].take()
    }

    /// Waits until `holds` is true of the status, and returns the status.
    /// A job that ends before that fails the test at once.
    #[track_caller]
    pub fn until(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let what = format!("{} {what}", self.name);
        let is_decided =
            |job: &Value| holds(&job["status"]) || job["status"]["completionTime"].is_string();
        let status = self.object().until_any(&what, is_decided)["status"].take();
        assert!(holds(&status), "waited until {what}, but it has ended: {status:#}");
        status
    }

    /// Like [`Self::until`], for what is written even after the job has ended, such as its cost.
    #[track_caller]
    pub fn until_even_if_ended(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let what = format!("{} {what}", self.name);
        self.object().until_any(&what, |job| holds(&job["status"]))["status"].take()
    }

    /// Waits until the status has these fields, and returns all of it.
    #[track_caller]
    pub fn reaches(&self, fields: &Value) -> Value {
        self.until(&format!("has {fields}"), |status| {
            fields.as_object().into_iter().flatten().all(|(field, value)| status[field] == *value)
        })
    }

    /// Waits until the status's message has these words, and returns the status.
    #[track_caller]
    pub fn says(&self, words: &str) -> Value {
        self.until(&format!("says {words:?}"), |status| {
            status["message"].as_str().is_some_and(|message| message.contains(words))
        })
    }

    /// Waits until this attempt runs, and returns its hosts.
    #[track_caller]
    pub fn runs(&self, attempt: u32) -> Vec<String> {
        let status = self.reaches(&json!({"phase": "Running", "attempts": attempt}));
        serde_json::from_value(status["hostNames"].clone()).expect("a running job has hosts")
    }

    /// Waits for a checkpoint of this attempt that has at least this number, and returns the checkpoint's status.
    #[track_caller]
    pub fn saves(&self, attempt: u32, number: u64) -> Value {
        let is_saved = |status: &Value| {
            let saved = &status["checkpoint"];
            saved["attempt"] == attempt && saved["number"].as_u64() >= Some(number)
        };
        self.until(&format!("has checkpoint {number} of attempt {attempt}"), is_saved)["checkpoint"]
            .take()
    }

    /// Waits until a sweep runs on exactly `count` hosts, and returns them.
    #[track_caller]
    pub fn await_host_count(&self, count: usize) -> Vec<String> {
        let status = self.until(&format!("runs on {count} hosts"), |status| {
            status["phase"] == "Running"
                && status["hostNames"].as_array().map(Vec::len) == Some(count)
        });
        serde_json::from_value(status["hostNames"].clone()).expect("a running job has hosts")
    }

    /// Waits until the first attempt has been interrupted for this reason, and has left a real desktop.
    #[track_caller]
    pub fn await_eviction(&self, desk: &str, reason: &str) {
        self.has_event(reason);
        self.reaches(&json!({"interruptions": 1, "failures": 0}));
        eventually("the job is gone", || job_processes(desk).is_empty());
    }

    /// Waits for success, and returns the job's output.
    #[track_caller]
    pub fn succeeds(&self) -> String {
        self.reaches(&json!({"phase": "Succeeded"}));
        self.logs()
    }

    /// Waits for a failure with this reason, which `kubectl describe` must show with these words.
    #[track_caller]
    pub fn fails(&self, reason: &str, words: &str) {
        self.reaches(&json!({"phase": "Failed", "reason": reason, "interruptions": 0}));
        let described = self.describe().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(described.contains(reason) && described.contains(words), "{described}");
    }

    pub fn logs(&self) -> String {
        self.gleaner(&format!("logs {}", self.name)).ok()
    }

    /// Follows the output until it has this text.
    #[track_caller]
    pub fn prints(&self, text: &str) {
        self.gleaner(&format!("logs --follow {}", self.name)).until_it_prints(text);
    }

    /// The newest pod of one of the job's hosts, once the kubelet reports the pod as running.
    #[track_caller]
    pub fn pod(&self, host: usize) -> Value {
        let labels = format!("gleaner.dev/job={},gleaner.dev/host-index={host}", self.name);
        let pods = self.objects("pods").with_labels(&labels);
        pods.until(&format!("{} has a running pod", self.name), |pods| {
            let newest =
                pods.iter().max_by_key(|pod| pod["metadata"]["creationTimestamp"].as_str());
            newest.filter(|pod| pod["status"]["phase"] == "Running").cloned()
        })
    }

    /// The name of the Secret with the credentials of the job's first host.
    pub fn secret_name(&self) -> String {
        let pod = self.pod(0);
        let mut volumes = pod["spec"]["volumes"].as_array().into_iter().flatten();
        let credentials = volumes.find(|volume| volume["name"] == "credentials");
        let name = credentials.and_then(|volume| volume["secret"]["secretName"].as_str());
        name.expect("a job's pod has credentials").to_owned()
    }

    pub fn pod_name(&self, host: usize) -> String {
        self.pod(host)["metadata"]["name"].as_str().unwrap_or_default().to_owned()
    }

    /// The command that runs a shell script in the container of the job's first host.
    pub fn exec(&self, script: &str) -> Run {
        self.exec_in(&self.pod_name(0), script)
    }

    /// The command that runs a shell script in the container of one of the job's pods.
    pub fn exec_in(&self, pod: &str, script: &str) -> Run {
        match self.cluster {
            Some(cluster) => cluster.exec(pod, script),
            None => self.kubectl(&format!("exec {pod} -c job -- sh -c")).arg(script),
        }
    }

    /// Ends the script's [`Self::WAIT`]. The result is ignored, because the job's end may kill the `touch` command.
    pub fn finish(&self) {
        self.exec("touch ~/finish").output();
    }

    pub fn patch(&self, spec: &Value) -> Run {
        let patching = format!("patch harvestjob {} --type=merge -p", self.name);
        self.kubectl(&patching).arg(&json!({"spec": spec}))
    }

    /// Suspends the job, does something, and resumes it.
    pub fn while_suspended(&self, meanwhile: impl FnOnce()) {
        self.patch(&json!({"suspend": true})).ok();
        self.reaches(&json!({"phase": "Suspended"}));
        meanwhile();
        self.patch(&json!({"suspend": false})).ok();
    }

    /// Deletes the job, and returns when its VirtualCluster has gone too.
    pub fn delete(&self) {
        self.kubectl(&format!("delete harvestjob {}", self.name)).ok();
        self.objects("virtualclusters").named(&self.name).until_gone();
    }

    fn own_events(&self) -> Objects {
        let own = format!("involvedObject.kind=HarvestJob,involvedObject.name={}", self.name);
        self.objects("events").with_fields(&own)
    }

    /// The reasons of the job's Events, in order.
    pub fn events(&self) -> Vec<String> {
        let events = self.own_events().list();
        events.iter().filter_map(|event| Some(event["reason"].as_str()?.to_owned())).collect()
    }

    /// Waits for an Event with this reason. An Event is written after the status that it reports.
    #[track_caller]
    pub fn has_event(&self, reason: &str) -> Value {
        let what = format!("{} has the event {reason}", self.name);
        self.own_events().until_any(&what, |event| event["reason"] == reason)
    }

    pub fn describe(&self) -> String {
        self.kubectl(&format!("describe harvestjob {}", self.name)).ok()
    }
}
