//! What keeps a job out of the queue.

use gleaner_files::TreeError;
use gleaner_store::files;

#[derive(Debug, PartialEq, Eq)]
pub enum Blocker {
    /// An input comes from a job that does not exist, but may still be applied in the next few seconds.
    Unknown {
        job: String,
    },
    /// An input comes from a job that has not ended.
    Unfinished {
        job: String,
    },
    /// The job depends on other jobs, which have not ended or do not exist.
    Waiting {
        reason: &'static str,
        message: String,
    },
    Unavailable {
        cause: String,
    },
    /// The job's namespace is over its quota in the store.
    OverQuota {
        by: String,
    },
    Fatal {
        reason: &'static str,
        message: String,
    },
}

impl Blocker {
    /// Whether the blocker can clear without any change to an object in the cluster.
    pub fn needs_polling(&self) -> bool {
        matches!(self, Self::Unknown { .. } | Self::Unavailable { .. } | Self::OverQuota { .. })
    }

    pub fn missing(message: String) -> Self {
        Self::Fatal { reason: "InputMissing", message }
    }

    pub fn invalid(field: &str, cause: &impl ToString) -> Self {
        Self::Fatal { reason: "InvalidSpec", message: format!("{field}: {}.", cause.to_string()) }
    }
}

impl From<files::Error> for Blocker {
    fn from(error: files::Error) -> Self {
        match error {
            files::Error::NotFound(name) => Self::missing(format!(
                "The namespace's store has no {name:?}. Upload it with `gleaner put`, and apply the job anew."
            )),
            files::Error::Tree(cause) => cause.into(),
            error => Self::Unavailable { cause: error.to_string() },
        }
    }
}

impl From<TreeError> for Blocker {
    fn from(cause: TreeError) -> Self {
        Self::invalid("inputs", &cause)
    }
}
