//! The state that the agent saves on disk, so that a restarted agent can work without the API server.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use gleaner_crds::IdleHostSpec;
use serde::{Deserialize, Serialize};

use crate::{job_pods::Handover, uptime::Uptime};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub spec: IdleHostSpec,
    /// Since when the jobs have been frozen, if they are.
    pub frozen_since: Option<Uptime>,
    #[serde(rename = "guests")]
    pub job_pods: Handover,
}

pub struct RecordFile {
    path: PathBuf,
    saved: Record,
}

impl RecordFile {
    /// A missing or damaged record reads as an empty one, which lends nothing.
    pub fn open(directory: &Path) -> (Self, Record) {
        let path = directory.join("record.json");
        let read = fs::read(&path).ok().and_then(|text| serde_json::from_slice(&text).ok());
        let saved: Record = read.unwrap_or_default();
        (Self { path, saved: saved.clone() }, saved)
    }

    /// Writes only if something has changed.
    pub fn save(
        &mut self,
        spec: &IdleHostSpec,
        frozen_since: Option<Uptime>,
        job_pods: Handover,
    ) -> io::Result<()> {
        let saved = &self.saved;
        if (spec, frozen_since, &job_pods) != (&saved.spec, saved.frozen_since, &saved.job_pods) {
            let record = Record { spec: spec.clone(), frozen_since, job_pods };
            let draft = self.path.with_extension("new");
            fs::write(&draft, serde_json::to_vec(&record)?)?;
            fs::rename(draft, &self.path)?;
            self.saved = record;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_successor_reads_what_was_saved_and_nothing_of_a_damaged_record() {
        let directory = tempfile::tempdir().unwrap();
        let record = Record { frozen_since: Some(Uptime::from_secs(7)), ..Record::default() };
        let (mut file, _) = RecordFile::open(directory.path());
        file.save(&record.spec, record.frozen_since, record.job_pods.clone()).unwrap();
        assert_eq!(RecordFile::open(directory.path()).1, record);

        fs::write(&file.path, "{\"gue").unwrap();
        assert_eq!(RecordFile::open(directory.path()).1, Record::default());
    }
}
