//! Records, independently of the product, when job code runs on each desktop, and every grant.

use std::{
    io::{BufRead, BufReader},
    process::{Child, ChildStdout},
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use gleaner_e2e::{Campus, kubectl, on};
use serde_json::Value;

use super::{DESKS, now};

/// A Bash function for jobs: `beat N` sends its desktop N heartbeats, one every 0.2 s.
pub const BEAT: &str = r#"beat() { exec 3>/dev/tcp/10.79.0.1/7999; for _ in $(seq $1); do
    echo "$EPOCHREALTIME $WORK/$GLEANER_ATTEMPT" >&3; sleep 0.2; done; exec 3>&-; }"#;

/// Installs a socket unit that records the heartbeats. It survives a power cut, and works while the desktop is unplugged.
/// A job cannot reach its desktop's addresses, so each desktop gets a local route to one more.
const LISTEN: &str = r"cd /etc/systemd/system
    printf '[Socket]\nListenStream=7999\nAccept=yes\nExecStartPre=ip route replace local 10.79.0.1 dev lo\n[Install]\nWantedBy=sockets.target\n' >beats.socket
    printf '[Service]\nExecStart=-/bin/cat\nStandardInput=socket\nStandardOutput=append:/srv/beats\n' >beats@.service
    systemctl enable --now beats.socket";
const STOP: &str = "systemctl disable --now beats.socket; ip route del local 10.79.0.1; rm -f /etc/systemd/system/beats* /srv/beats";

pub struct Heartbeat {
    pub desk: &'static str,
    pub time: f64,
    /// The job and its attempt.
    pub work: String,
}

/// The hosts that a VirtualCluster held from `time` on.
pub struct GrantRecord {
    pub time: f64,
    pub name: String,
    /// The standing cluster inside which the job runs, if any.
    pub home: Option<String>,
    pub hosts: Vec<String>,
}

pub struct Recording {
    /// Sorted by desktop, and then by time.
    pub beats: Vec<Heartbeat>,
    pub grants: Vec<GrantRecord>,
}

pub struct Recorder {
    watch: Arc<Mutex<Watch>>,
    records: Option<JoinHandle<Vec<GrantRecord>>>,
}

#[derive(Default)]
struct Watch {
    kubectl: Option<Child>,
    is_over: bool,
}

impl Recorder {
    pub fn begin(campus: &Campus) -> Self {
        for desk in DESKS {
            campus.afterwards(on(desk, STOP));
            on(desk, LISTEN).ok();
        }
        let path = format!("/apis/gleaner.dev/v1/namespaces/{}/virtualclusters", campus.namespace);
        let list = kubectl(&format!("get --raw {path}")).bytes();
        let version = version_of(&serde_json::from_slice(&list).unwrap());
        let watch = Arc::default();
        let shared = Arc::clone(&watch);
        Self { watch, records: Some(thread::spawn(move || follow(&shared, &path, version))) }
    }

    pub fn end(mut self) -> Recording {
        let records = self.records.take().unwrap();
        drop(self);
        let beats = DESKS.into_iter().flat_map(|desk| {
            let lines = on(desk, "touch /srv/beats; sort /srv/beats").ok();
            let beat = |(time, work): (&str, &str)| {
                Some(Heartbeat { desk, time: time.parse().ok()?, work: work.to_owned() })
            };
            lines.lines().filter_map(|line| beat(line.split_once(' ')?)).collect::<Vec<_>>()
        });
        Recording { beats: beats.collect(), grants: records.join().unwrap() }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        let mut watch = self.watch.lock().unwrap();
        watch.is_over = true;
        watch.hang_up();
    }
}

impl Watch {
    /// Starts a watch that prints each event after `version` on a line. Returns `None` once the recording is over.
    fn open(&mut self, path: &str, version: &str) -> Option<ChildStdout> {
        self.hang_up();
        if self.is_over {
            return None;
        }
        let query = format!("watch=true&resourceVersion={version}");
        self.kubectl.insert(kubectl(&format!("get --raw {path}?{query}")).spawn()).stdout.take()
    }

    fn hang_up(&mut self) {
        if let Some(mut kubectl) = self.kubectl.take() {
            kubectl.kill().and_then(|()| kubectl.wait()).ok();
        }
    }
}

/// kubectl gives up when the API server is paused for long, so each new watch resumes where the previous watch ended.
fn follow(watch: &Mutex<Watch>, path: &str, mut version: String) -> Vec<GrantRecord> {
    let mut records = Vec::new();
    loop {
        let Some(events) = watch.lock().unwrap().open(path, &version) else { return records };
        let lines = BufReader::new(events).lines().map_while(Result::ok);
        for event in lines.map_while(|line| serde_json::from_str::<Value>(&line).ok()) {
            assert!(event["type"] != "ERROR", "the watch of the grants has a gap: {event}");
            version = version_of(&event["object"]);
            records.push(grant_record(&event));
        }
    }
}

fn version_of(object: &Value) -> String {
    object["metadata"]["resourceVersion"].as_str().unwrap().to_owned()
}

fn grant_record(event: &Value) -> GrantRecord {
    let (cluster, text) = (&event["object"], |value: &Value| value.as_str().map(str::to_owned));
    let hosts =
        cluster["status"]["grant"]["hostNames"].as_array().filter(|_| event["type"] != "DELETED");
    GrantRecord {
        time: now(),
        name: text(&cluster["metadata"]["name"]).unwrap_or_default(),
        home: text(&cluster["spec"]["job"]["inside"]),
        hosts: hosts.into_iter().flatten().filter_map(text).collect(),
    }
}
