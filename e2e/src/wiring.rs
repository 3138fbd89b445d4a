//! A campus with links of different speeds, and with no topology labels.

use serde_json::{Value, json};

use crate::{Campus, eventually_some, kubectl, lab};

/// The speeds of the links, in Mbit/s.
pub const PORTS: u32 = 100;
pub const SLOW_PORT: u32 = 10;
pub const UPLINK: u32 = 20;

impl Campus {
    /// Until the test is over, room b is behind a narrow uplink with a delay of 2 ms each way, and desk-2 has a slow port.
    pub fn rewire(&self) {
        self.afterwards(lab("shape off"));
        self.afterwards(lab("room b off"));
        for line in [
            format!("shape {PORTS}"),
            format!("shape {SLOW_PORT} desk-2"),
            format!("room b {UPLINK} 2"),
        ] {
            lab(&line).ok();
        }
        for node in kubectl("get nodes -l gleaner.dev/desktop").items() {
            let (name, labels) = (
                node["metadata"]["name"].as_str().unwrap_or_default(),
                &node["metadata"]["labels"],
            );
            self.afterwards(
                kubectl(&format!("patch node {name} -p"))
                    .arg(&json!({"metadata": {"labels": labels}})),
            );
        }
        kubectl("label nodes -l gleaner.dev/desktop gleaner.dev/site- gleaner.dev/building- gleaner.dev/room- gleaner.dev/switch-").ok();
    }

    /// Turns network measuring on until the test is over. Returns the entries of `gleaner hosts --network`, once they show both
    /// rooms with all their desktops, and a note on the slow port.
    pub fn measure(&self) -> Vec<Value> {
        self.afterwards(lab("measure off"));
        lab("measure on").ok();
        eventually_some("both rooms are recovered", || {
            let listed = self.gleaner("hosts --network -o json").output().stdout;
            let entries: Vec<Value> = serde_json::from_slice(&listed).ok()?;
            let rooms = entries
                .iter()
                .filter(|entry| entry["level"] == "room")
                .map(|entry| &entry["hosts"]);
            let is_noted = entries
                .iter()
                .any(|entry| entry["name"] == "desk-2" && entry["notes"][0].is_string());
            (rooms.eq(&[json!(4), json!(2)]) && is_noted).then_some(entries)
        })
    }
}
