//! The broker's HTTP interface, which the command line reaches through the API
//! server's service proxy.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// The name of the service's port that serves it.
pub const PORT_NAME: &str = "api";

/// The `Upgrade` header with which the command line asks the proxy for a tunnel. All that follows is inside that.
pub const TUNNEL_PROTOCOL: &str = "gleaner-2";

/// Carries a token of the namespace's service account.
pub const TOKEN_HEADER: &str = "gleaner-token";
/// The audience of that token, so that it is good for nothing else.
pub const AUDIENCE: &str = "gleaner.dev";
/// The service account whose token proves a right to a namespace.
pub const SERVICE_ACCOUNT: &str = "default";

/// Answers with a list of [`HostGroup`]s in JSON, which is empty unless the cluster holds hosts or waits for them.
pub fn explanation_path(namespace: &str, cluster: &str) -> String {
    format!("/v1/namespaces/{namespace}/virtualclusters/{cluster}/account")
}

/// Hosts that a request is kept from for the same reason, or that it has.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostGroup {
    /// In one word, for programs.
    pub verdict: String,
    pub why: String,
    pub names: Vec<String>,
}

/// Answers with the tree of the network, as a `crate::network::Outline`.
pub fn network_path(namespace: &str) -> String {
    format!("/v1/namespaces/{namespace}/network")
}

/// Answers with [`Hosts`] in JSON. The namespace is only the one to which the caller proves a right.
pub fn hosts_path(namespace: &str) -> String {
    format!("/v1/namespaces/{namespace}/hosts")
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hosts {
    /// Whether the desktops have been watched for less than a day.
    pub is_learning: bool,
    pub hosts: Vec<HostOutlook>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HostOutlook {
    pub name: String,
    pub room: String,
    pub state: String,
    pub reason: String,
    /// The whole ones that it lends.
    pub cpus: u64,
    /// If it is idle, its chance of staying so for the next hour, such as `85%`.
    pub stays_free: Option<String>,
}

/// Takes a page's query, and answers with its HTML. Only Gleaner's own namespace is shown the names of all others.
pub fn dashboard_path(namespace: &str) -> String {
    format!("/v1/namespaces/{namespace}/dashboard")
}

/// Answers with [`Health`] in JSON.
pub fn health_path(namespace: &str) -> String {
    format!("/v1/namespaces/{namespace}/health")
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub version: String,
    /// Why the store could not be written and read just now.
    pub store_fault: Option<String>,
    /// It is absent until the first check has ended.
    pub store_check: Option<crate::store::QuickCheck>,
    pub failing_writes: Vec<FailingWrite>,
    /// The node label that names a desktop's room.
    pub room_label: String,
    /// The desktops that have no label of any level.
    pub unplaced: Vec<String>,
}

/// Something that the API server does not let the operator write.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FailingWrite {
    pub namespace: Option<String>,
    pub resource: String,
    pub cause: String,
}

/// Takes a POST of a [`crate::store::Task`] and answers with its progress, both in JSON. The namespace must be Gleaner's own.
pub fn store_path(namespace: &str) -> String {
    format!("/v1/namespaces/{namespace}/store")
}

/// Takes a [`UsageQuery`], and answers with a list of [`Usage`]s in JSON.
pub fn usage_path(namespace: &str) -> String {
    format!("/v1/namespaces/{namespace}/usage")
}

#[derive(Debug, Deserialize)]
pub struct UsageQuery {
    pub by: UsageBy,
    /// Of every namespace. Only a right to Gleaner's own shows their names and their jobs'.
    #[serde(default)]
    pub all: bool,
    /// Such as `2027-03`.
    pub month: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UsageBy {
    Namespace,
    Job,
    Room,
    Month,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub name: String,
    pub cpu_hours: f64,
    /// To owners' returns and failed desktops. They are not among the others, and are not charged.
    pub lost_cpu_hours: f64,
    pub credits: f64,
}

/// Takes a POST of a HarvestJob's spec, and answers with a list of [`Choice`]s, both in JSON.
pub fn quote_path(namespace: &str) -> String {
    format!("/v1/namespaces/{namespace}/quote")
}

/// One way to run a job, as a reservation would have it.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Choice {
    pub start: String,
    pub finish: String,
    pub hosts: u32,
    /// The reservation's, which has room for the job's start.
    pub walltime: String,
    pub risk: Option<String>,
    /// The most credits that it can cost.
    pub cost: f64,
}

/// Takes a POST of a [`crate::files::Request`] and answers with its reply, both in CBOR.
pub fn files_path(namespace: &str) -> String {
    format!("/v1/namespaces/{namespace}/files")
}

/// Answers with the next piece of a job's output, as an octet stream.
pub fn log_path(namespace: &str, job: &str) -> String {
    format!("/v1/namespaces/{namespace}/jobs/{job}/log")
}

/// The cursor that follows the piece. It is absent when no more can come.
pub const NEXT_HEADER: &str = "gleaner-next";

#[derive(Debug, Deserialize)]
pub struct LogQuery {
    pub from: Cursor,
    /// Whether to hold the answer back for a while when there is nothing new.
    #[serde(default)]
    pub wait: bool,
}

/// A place in a job's output, written `ATTEMPT.OFFSET`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Cursor {
    pub attempt: u32,
    pub offset: u64,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a place in a log, such as 1.0")]
pub struct CursorError(String);

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.attempt, self.offset)
    }
}

impl FromStr for Cursor {
    type Err = CursorError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(attempt, offset): (&str, &str)| {
            Some(Self { attempt: attempt.parse().ok()?, offset: offset.parse().ok()? })
        };
        text.split_once('.').and_then(parse).ok_or_else(|| CursorError(text.to_owned()))
    }
}

impl TryFrom<String> for Cursor {
    type Error = CursorError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
