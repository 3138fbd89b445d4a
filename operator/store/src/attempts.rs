//! A job's past attempts. They are stored because the job's status has only the last attempt, and Events soon expire.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use crate::{Store, documents::json};

const MOST_READ: usize = 50;

/// The stored record of an attempt. It omits the status message, which may quote the job's command.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PastAttempt {
    pub number: u32,
    pub hosts: Vec<String>,
    pub started: Option<Time>,
    pub ended: Time,
    pub reason: String,
}

impl Store {
    pub async fn put_attempt(
        &self,
        job_uid: &str,
        attempt: &PastAttempt,
    ) -> object_store::Result<()> {
        let path =
            Path::from_iter(["jobs", job_uid, "attempts", &format!("{:010}", attempt.number)]);
        self.put(&path, json(attempt)).await
    }

    /// Returns the job's most recent attempts, oldest first.
    pub async fn attempts(&self, job_uid: &str) -> object_store::Result<Vec<PastAttempt>> {
        let mut objects = self.objects_in(&Path::from_iter(["jobs", job_uid, "attempts"])).await?;
        objects.sort_by(|a, b| a.location.cmp(&b.location));
        let latest = objects.iter().skip(objects.len().saturating_sub(MOST_READ));
        let texts = futures::future::try_join_all(latest.map(|it| self.read(&it.location))).await?;
        Ok(texts.iter().flatten().filter_map(|text| serde_json::from_slice(text).ok()).collect())
    }
}
