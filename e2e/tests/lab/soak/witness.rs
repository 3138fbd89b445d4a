//! What is recorded beside the product: each moment in which job code runs, and every grant.

use std::{
    io::{BufRead, BufReader},
    process::Child,
    thread::{self, JoinHandle},
};

use gleaner_e2e::{Campus, kubectl, on};
use serde_json::Value;

use super::{DESKS, now};

/// For Bash in a job: `beat N` works for N fifths of a second, and tells its desktop of each.
pub const BEAT: &str = r#"beat() { exec 3>/dev/tcp/$DESK/7999; for _ in $(seq $1); do
    echo "$EPOCHREALTIME $WORK/$GLEANER_ATTEMPT" >&3; sleep 0.2; done; exec 3>&-; }"#;

/// It listens again after a power cut, and needs no network but the desktop's own.
const LISTEN: &str = r"cd /etc/systemd/system
    printf '[Socket]\nListenStream=7999\nAccept=yes\n[Install]\nWantedBy=sockets.target\n' >beats.socket
    printf '[Service]\nExecStart=-/bin/cat\nStandardInput=socket\nStandardOutput=append:/srv/beats\n' >beats@.service
    systemctl enable --now beats.socket";
const STOP: &str =
    "systemctl disable --now beats.socket; rm -f /etc/systemd/system/beats* /srv/beats";

pub struct Beat {
    pub desk: &'static str,
    pub time: f64,
    /// The job and its attempt.
    pub work: String,
}

/// A VirtualCluster, as it was from one time on.
pub struct Sighting {
    pub time: f64,
    pub name: String,
    /// The cluster that it is inside.
    pub home: Option<String>,
    pub hosts: Vec<String>,
}

pub struct Testimony {
    /// Desktop by desktop, in order.
    pub beats: Vec<Beat>,
    pub grants: Vec<Sighting>,
}

pub struct Witness {
    watch: Child,
    sightings: Option<JoinHandle<Vec<Sighting>>>,
}

impl Witness {
    pub fn begin(campus: &Campus) -> Self {
        for desk in DESKS {
            campus.afterwards(on(desk, STOP));
            on(desk, LISTEN).ok();
        }
        let path = format!("/apis/gleaner.dev/v1/namespaces/{}/virtualclusters", campus.namespace);
        let mut watch =
            kubectl(&format!("get --raw {path}?watch=true&timeoutSeconds=86400")).spawn();
        let events = BufReader::new(watch.stdout.take().unwrap()).lines().map_while(Result::ok);
        let sightings =
            events.map_while(|line| serde_json::from_str(&line).ok()).map(|it| sighting(&it));
        Self { watch, sightings: Some(thread::spawn(|| sightings.collect())) }
    }

    pub fn end(mut self) -> Testimony {
        assert!(
            self.watch.try_wait().unwrap().is_none(),
            "the watch of the grants has ended early"
        );
        let sightings = self.sightings.take().unwrap();
        drop(self);
        let beats = DESKS.into_iter().flat_map(|desk| {
            let lines = on(desk, "touch /srv/beats; sort /srv/beats").ok();
            let beat = |(time, work): (&str, &str)| {
                Some(Beat { desk, time: time.parse().ok()?, work: work.to_owned() })
            };
            lines.lines().filter_map(|line| beat(line.split_once(' ')?)).collect::<Vec<_>>()
        });
        Testimony { beats: beats.collect(), grants: sightings.join().unwrap() }
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.watch.kill().and_then(|()| self.watch.wait()).ok();
    }
}

fn sighting(event: &Value) -> Sighting {
    let (cluster, text) = (&event["object"], |value: &Value| value.as_str().map(str::to_owned));
    let hosts =
        cluster["status"]["grant"]["hostNames"].as_array().filter(|_| event["type"] != "DELETED");
    Sighting {
        time: now(),
        name: text(&cluster["metadata"]["name"]).unwrap_or_default(),
        home: text(&cluster["spec"]["job"]["inside"]),
        hosts: hosts.into_iter().flatten().filter_map(text).collect(),
    }
}
