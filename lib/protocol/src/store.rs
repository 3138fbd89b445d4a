//! What `gleaner store` asks of the operator. A task can take hours, so the command sends it again until it has ended.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    /// The caller chooses the id at random, so that the operator can tell a repeated request from a new one.
    pub id: u64,
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    Check,
    Repair,
    Copy(Location),
    Adopt {
        namespace: String,
        /// Which of several deleted namespaces of that name, as `NAME.UID`.
        from: Option<String>,
    },
}

/// A location for the store. A store that has moved writes this value to its old location, so it is a stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Location {
    Volume,
    S3(S3Location),
}

/// As in the chart's `store.s3`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct S3Location {
    pub bucket: String,
    pub prefix: String,
    pub endpoint: Option<String>,
    pub region: String,
    pub credentials_secret: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Progress {
    /// The text describes the progress so far.
    Running(String),
    Done(Report),
    Failed(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub conclusion: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FindingKind {
    /// A check has found a fault.
    Damaged,
    /// A repair has undone a fault.
    Repaired,
    /// A repair has saved what it could, and something is gone.
    Lost,
    /// A deleted namespace has left files or charges.
    Orphan,
}

/// The result of a check that may have read only some of the content. It has only counts, since any user can ask for it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct QuickCheck {
    pub faults: usize,
    pub orphans: usize,
    pub is_partial: bool,
}
