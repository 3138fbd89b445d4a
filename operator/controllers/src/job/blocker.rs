//! What keeps a job out of the queue.

use gleaner_files::TreeError;
use gleaner_store::files;

#[derive(Debug, PartialEq, Eq)]
pub enum Blocker {
    /// Only time tells whether the job that it names will come.
    Unknown {
        job: String,
    },
    Unfinished {
        job: String,
    },
    /// It comes after other jobs.
    Waiting {
        reason: &'static str,
        message: String,
    },
    Unavailable {
        cause: String,
    },
    /// Its namespace is over its quota.
    OverQuota {
        by: String,
    },
    Fatal {
        reason: &'static str,
        message: String,
    },
}

impl Blocker {
    /// Whether no change in the cluster would tell of its end.
    pub fn may_pass_unseen(&self) -> bool {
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
