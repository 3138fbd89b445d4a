//! What a launcher and the broker say over their one connection.
//!
//! Both sides state where they stand and never what has changed, so after a
//! reconnection each says its last word again and nothing is lost.

use std::{
    net::IpAddr,
    time::{Duration, SystemTime},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::{
    AttemptId,
    duties::{Author, Resume},
};

/// The most output that one message carries.
pub const OUTPUT_CHUNK: usize = 256 << 10;

/// The most output that is stored of one attempt.
pub const OUTPUT_LIMIT: u64 = 256 << 20;

/// How long an unanswered connection lasts. The kernel answers for a frozen
/// launcher, so only a host that is really gone runs into this.
pub const SILENCE_LIMIT: Duration = Duration::from_secs(10);

/// How long a launcher that has been without the broker for so long waits before it calls again.
/// Thousands that all called twice a second would slow the start of a new operator.
pub fn reconnect_pause(without: Duration) -> Duration {
    (without / 2).clamp(Duration::from_millis(500), Duration::from_secs(4))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromLauncher {
    /// The first message, whose shape no version may change.
    Hello(Hello),
    /// The first message of a further connection, which then carries [`crate::files`].
    Files(Hello),
    /// Likewise for [`crate::tasks`].
    Tasks(Hello),
    Report(Stage),
    /// The command's output from `offset` on. The next waits for this one's answer.
    Output {
        offset: u64,
        bytes: Bytes,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    pub attempt: AttemptId,
    pub host: usize,
    /// Where its peers can reach it.
    pub address: IpAddr,
}

/// How far a host has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    AwaitingGo,
    /// The desktop's agent has said go.
    Cleared,
    /// Its peers have answered, and the inputs are on their way.
    Fetching,
    /// Its peers on the roster with this number have answered, and it has the inputs.
    Met {
        roster: u64,
    },
    /// A peer does not answer.
    CutOff {
        peer: String,
        cause: String,
    },
    /// It puts its checkpoint in place, and runs the scripts.
    Preparing,
    Prepared,
    Running,
    /// It runs, but the last checkpoint has failed.
    Unsaved {
        why: String,
    },
    /// The job stands still, because one of its hosts is frozen or has no go.
    Paused,
    /// The command is over. The scripts run, and the outputs are stored.
    Finishing,
    /// No job code is left here, and the desktop was not taken back before that.
    Ended(Box<Ending>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ending {
    /// What became of the command, on the host that ran it.
    pub outcome: Option<Outcome>,
    /// Whether the kernel killed any process here for lack of memory.
    pub out_of_memory: bool,
    /// How long the job has run, in all of its attempts that count.
    pub work: Duration,
    /// The checkpoint that the attempt began with, unless the attempt has stored one of its own.
    pub restored: Option<Resume>,
    pub setbacks: Vec<Setback>,
}

/// What went wrong on one host, before the command or after it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Setback {
    /// The files that it begins with cannot be put in place.
    Staging {
        cause: String,
        is_hosts_fault: bool,
    },
    InputDamaged {
        name: String,
    },
    CheckpointDamaged,
    Prepare(ScriptFailure),
    Cleanup(ScriptFailure),
    OutputsNotStored {
        cause: String,
    },
    /// So many of the outputs were passed over, the first for this cause.
    LeftOut {
        count: usize,
        cause: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScriptFailure {
    pub author: Author,
    pub outcome: Outcome,
    /// The end of its output.
    pub last_words: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    Exited { code: i32 },
    Killed { signal: i32 },
    NotFound { program: String, path: String },
    NotStarted { program: String, cause: String },
    OutOfTime,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FromBroker {
    Order(Order),
    /// The store holds this much of the output.
    Stored {
        length: u64,
    },
    /// The store did not take the last output.
    NotStored,
    /// The launcher has no business here, and is to exit.
    Dismissed {
        why: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Wait,
    /// Write the host file, see that the peers answer, and fetch the inputs.
    Meet(Roster),
    /// Every host has the inputs, so none needs another's any more.
    Prepare,
    /// Run the command, on host 0, and serve remote shells.
    Run {
        /// When the first of the hosts has to be given back.
        until: Option<SystemTime>,
    },
    /// Kill the command, clean up, store the outputs, and report.
    End,
}

/// The hosts of an attempt, in the order of the host file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Roster {
    /// Differs between rosters whose peers differ.
    pub number: u64,
    pub peers: Vec<Peer>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Peer {
    /// The desktop's name.
    pub name: String,
    pub address: IpAddr,
}
