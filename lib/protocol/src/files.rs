//! Asking for files and handing them in: of the store, or of another host of the same attempt.
//!
//! Each request has one reply, in order. One that hands in a tree is answered with the chunks that the store
//! lacks, and takes effect only when there are none. So it can be made again after any cut.

use std::{fmt, str::FromStr, time::Duration};

use bytes::Bytes;
use gleaner_files::{Chunk, Digest, Name, Tree};
use serde::{Deserialize, Serialize};

/// Room for the largest tree.
pub const LARGEST_MESSAGE: usize = 32 << 20;

/// How often a tree is handed in before its sender gives up on chunks that do not stay.
pub const MOST_OFFERS: usize = 4;
/// How many connections about files a launcher holds to the broker at once.
pub const MOST_CONNECTIONS: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Request {
    /// One batch of chunks.
    Read(Vec<Chunk>),
    Write(Vec<Bytes>),
    /// Only from the command line.
    User(UserRequest),
    /// Only from a launcher, to the broker.
    Host(HostRequest),
    /// Only from another host: what these patterns match in the working directory.
    Select(Vec<String>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum UserRequest {
    /// Adds files to the namespace's, in place of those of the same names.
    Put(Tree),
    /// What is at a path, under its whole names.
    Get(Name),
    /// What is left of a job's outputs, named from their folder on: as many as a tree holds, from those `after` a name.
    Outputs {
        job: String,
        after: Name,
    },
    /// What a task of a sweep has printed, once it has ended.
    TaskLog {
        job: String,
        task: u32,
    },
    Checkpoints {
        job: String,
    },
    /// Like `Outputs`, for the files of a checkpoint.
    CheckpointFiles {
        job: String,
        id: CheckpointId,
        after: Name,
    },
    List(Name),
    Remove {
        name: Name,
        is_recursive: bool,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum HostRequest {
    Inputs,
    /// This host's part of a checkpoint.
    Restore(Round),
    /// Hands in this host's part of the attempt's checkpoint of this number.
    KeepCheckpoint(u32, Part),
    KeepOutputs(Tree),
    /// The checkpoint of this task.
    RestoreTask(u32),
    KeepTask(u32, Part),
    /// Like `KeepTask`, but it also replaces a better checkpoint, after which the task has failed.
    ReplaceTask(u32, Part),
    /// Has the store take the chunks of files that a task's report is about to name.
    Offer(Tree),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reply {
    Done,
    Lacking(Vec<Chunk>),
    Chunks(Vec<Bytes>),
    Tree(Tree),
    Part(Part),
    Listing(Listing),
    Checkpoints(Vec<CheckpointEntry>),
    /// With a sentence on how the task has ended, unless it has succeeded.
    TaskLog {
        log: Bytes,
        failure: Option<String>,
    },
    /// The store no longer has that part.
    Missing,
    /// The store no longer has this chunk whole.
    Damaged(Digest),
    Refused {
        why: String,
    },
    /// Asking again may help.
    Unavailable {
        why: String,
    },
    /// Not yet the reply: a host that waits for the chunks itself is still there.
    Waiting,
}

/// Names one checkpoint of a job. A later one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Round {
    pub attempt: u32,
    pub number: u32,
}

/// What one host has of a checkpoint, or of the outputs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub tree: Tree,
    /// What it began with, and has removed.
    pub gone: Vec<Name>,
    /// How long the job had run, in all of its attempts, when it last wrote to these files.
    pub work: Duration,
    /// Whether any of them is more than a log. If not, its `work` counts only where no host's is.
    pub has_state: bool,
    /// A file that was still being written when it was captured.
    #[serde(default)]
    pub unfinished_file: Option<Name>,
    /// An append-only file that was being written at the capture.
    #[serde(default)]
    pub growing_file: Option<Name>,
    /// Whether it has no file of `checkpoint.paths`.
    #[serde(default)]
    pub has_only_outputs: bool,
}

/// Names a checkpoint to a user: `ATTEMPT.NUMBER`, or `task-INDEX` in a sweep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckpointId {
    Job(Round),
    Task(u32),
}

/// One row of `gleaner checkpoints`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckpointEntry {
    pub id: CheckpointId,
    /// In seconds since 1970.
    pub time: i64,
    pub work: Duration,
    pub files: usize,
    pub bytes: u64,
    pub unfinished_file: Option<Name>,
    /// Whether the job has failed right after this checkpoint was restored.
    pub is_rejected: bool,
    /// Whether a next attempt would get it.
    pub is_next: bool,
}

/// One folder of a namespace, or one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listing {
    pub items: Vec<Item>,
    /// Bytes, of the whole namespace.
    pub used: u64,
    pub quota: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Item {
    pub name: Name,
    pub kind: ItemKind,
    /// Of a folder, that of all the files in it.
    pub bytes: u64,
    /// In seconds since 1970. Of a folder, that of its newest file.
    pub modified: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ItemKind {
    File,
    Folder,
    Link,
}

impl Request {
    /// Whether the reply can be a whole tree or listing, and not only one batch of chunks.
    pub fn may_have_long_reply(&self) -> bool {
        match self {
            Self::User(request) => {
                !matches!(request, UserRequest::Put(_) | UserRequest::Remove { .. })
            }
            Self::Host(request) => {
                matches!(
                    request,
                    HostRequest::Inputs | HostRequest::Restore(_) | HostRequest::RestoreTask(_)
                )
            }
            Self::Read(_) | Self::Write(_) | Self::Select(_) => false,
        }
    }
}

impl fmt::Display for CheckpointId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job(Round { attempt, number }) => write!(f, "{attempt}.{number}"),
            Self::Task(index) => write!(f, "task-{index}"),
        }
    }
}

impl FromStr for CheckpointId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let of_task = || Some(Self::Task(text.strip_prefix("task-")?.parse().ok()?));
        let of_job = || {
            let (attempt, number) = text.split_once('.')?;
            Some(Self::Job(Round { attempt: attempt.parse().ok()?, number: number.parse().ok()? }))
        };
        of_task()
            .or_else(of_job)
            .ok_or("a checkpoint is named as `gleaner checkpoints` shows it, such as 1.3")
    }
}

impl Reply {
    pub fn refused(why: &impl ToString) -> Self {
        Self::Refused { why: why.to_string() }
    }
}

impl From<Tree> for Part {
    fn from(tree: Tree) -> Self {
        Self { tree, ..Self::default() }
    }
}
