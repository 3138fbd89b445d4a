//! What the store keeps of each run of a task. It is part of the store's format.

use gleaner_files::{Digest, Entry, Name};
use gleaner_protocol::tasks::Failure;
use serde::{Deserialize, Serialize};

/// What came of it, the host, and the milliseconds that it took.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunRecord(pub TaskOutcome, pub String, pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaskOutcome {
    Succeeded,
    Failed(Failure),
    /// A result that other hosts have yet to bear out.
    Vote(Digest),
    /// A failure after which it is tried again, by the number that tells its report from any other.
    Setback(u64),
}

impl TaskOutcome {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed(_))
    }
}

/// The same for results of the same names and content, whatever their order, modes and times.
pub fn fingerprint<'a>(entries: impl Iterator<Item = (&'a Name, &'a Entry)>) -> Digest {
    let line = |(name, entry): (&Name, &Entry)| {
        let content = match entry {
            Entry::File(file) => {
                file.digests.iter().flat_map(|&digest| digest.to_string().into_bytes()).collect()
            }
            Entry::Folder { .. } => b"/".to_vec(),
            Entry::Link { target } => format!(">{}", Digest::of(target)).into_bytes(),
        };
        [name.as_path().as_os_str().as_encoded_bytes(), b"\0", &content, b"\0"].concat()
    };
    let mut lines: Vec<_> = entries.map(line).collect();
    lines.sort_unstable();
    Digest::of(&lines.concat())
}
