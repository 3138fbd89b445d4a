//! Distinguishes a log from a restart file that is half written.
//!
//! Both may be open, or be opened repeatedly. But a log only grows, while a restart file is rewritten.

use std::{
    collections::BTreeMap,
    fs::File,
    os::unix::fs::FileExt,
    path::Path,
    time::{Duration, SystemTime},
};

use gleaner_files::{Digest, Name, Stamp};

/// Two writes to a file that are closer together than this count as parts of one write.
pub const WRITE_GAP: Duration = Duration::from_secs(2);
/// A file counts as a log once it has done nothing but grow for this long.
const LOG_AGE: Duration = Duration::from_mins(1);
/// This many bytes at a file's end are compared, to check that the file has only been appended to.
const TAIL: u64 = 4 << 10;

/// Tracks whether files have only grown or have been rewritten, from the time when each was first seen being written.
#[derive(Default)]
pub struct WriteHistory(BTreeMap<Name, Sample>);

struct Sample {
    stamp: Stamp,
    tail: Option<Digest>,
    first_seen: SystemTime,
    was_rewritten: bool,
}

impl WriteHistory {
    /// Samples the files that are known already, and those for which `is_busy` holds.
    pub fn update(
        &mut self,
        folder: &Path,
        stamps: &BTreeMap<Name, Stamp>,
        is_busy: impl Fn(&Name, &Stamp) -> bool,
    ) {
        self.0.retain(|name, _| stamps.contains_key(name));
        for (name, &stamp) in stamps {
            let tail_at = |size| tail(&name.under(folder), size);
            match self.0.get_mut(name) {
                Some(sample) if sample.stamp == stamp => {}
                Some(sample) => {
                    sample.was_rewritten |=
                        stamp.size < sample.stamp.size || tail_at(sample.stamp.size) != sample.tail;
                    // A write that leaves the size unchanged must have overwritten something.
                    sample.was_rewritten |=
                        stamp.size == sample.stamp.size && stamp.modified != sample.stamp.modified;
                    sample.stamp = stamp;
                    sample.tail = tail_at(stamp.size);
                }
                None if is_busy(name, &stamp) => {
                    let tail = tail_at(stamp.size);
                    let sample =
                        Sample { stamp, tail, first_seen: SystemTime::now(), was_rewritten: false };
                    self.0.insert(name.clone(), sample);
                }
                None => {}
            }
        }
    }

    pub fn was_rewritten(&self, name: &Name) -> bool {
        self.0.get(name).is_some_and(|sample| sample.was_rewritten)
    }

    pub fn is_log(&self, name: &Name, now: SystemTime) -> bool {
        self.0
            .get(name)
            .is_some_and(|sample| !sample.was_rewritten && now >= sample.first_seen + LOG_AGE)
    }

    /// Whether a growing file may be a restart file that takes long to write, such as `epoch_7.pt` after `epoch_6.pt`.
    ///
    /// `finished` has the files that are not being written, each with its last write in nanoseconds since 1970.
    /// Logs are numbered too, but other files are begun and finished while a log grows.
    pub fn is_next_in_series(&self, name: &Name, finished: &[(&Name, i64)]) -> bool {
        let Some(began) = self.0.get(name).map(|sample| sample.first_seen) else { return false };
        let is_newer = |&(other, modified): &(&Name, i64)| {
            let is_older_log =
                self.0.get(other).is_some_and(|it| !it.was_rewritten && it.first_seen <= began);
            time_of(modified) > began && !is_older_log
        };
        let pattern = without_digits(name);
        finished.iter().any(|(other, _)| without_digits(other) == pattern)
            && !finished.iter().any(is_newer)
    }
}

/// Converts a file's time, in nanoseconds since 1970.
pub fn time_of(nanoseconds: i64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(nanoseconds.try_into().unwrap_or(0))
}

/// Returns how long ago a file's content was last written.
pub fn age(stamp: &Stamp) -> Duration {
    time_of(stamp.modified).elapsed().unwrap_or_default()
}

fn without_digits(name: &Name) -> String {
    name.to_string().chars().filter(|it| !it.is_ascii_digit()).collect()
}

fn tail(path: &Path, size: u64) -> Option<Digest> {
    let mut bytes = vec![0; size.min(TAIL).try_into().ok()?];
    File::open(path).ok()?.read_exact_at(&mut bytes, size.saturating_sub(TAIL)).ok()?;
    Some(Digest::of(&bytes))
}

/// A file that was written just before a capture. If the program soon writes to it again, the captured copy is incomplete.
///
/// The file is held open, so a program that renames a new file over it does not count as writing to it.
pub struct RecentWrite {
    pub name: Name,
    file: File,
    stamp: Stamp,
}

impl RecentWrite {
    pub fn open(folder: &Path, name: &Name, stamp: Stamp) -> Option<Self> {
        Some(Self { name: name.clone(), file: File::open(name.under(folder)).ok()?, stamp })
    }

    pub fn was_written_again(&self) -> bool {
        let written = |stamp: Stamp| (stamp.modified, stamp.size);
        self.file.metadata().is_ok_and(|now| written(Stamp::from(&now)) != written(self.stamp))
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, io::Write};

    use super::*;

    fn stamp(path: &Path) -> Stamp {
        Stamp::from(&path.metadata().unwrap())
    }

    #[test]
    fn only_a_file_that_has_long_done_nothing_but_grow_is_a_log() {
        let folder = tempfile::tempdir().unwrap();
        let (names, mut history) =
            (["log", "restart"].map(|it| Name::new(it).unwrap()), WriteHistory::default());
        for texts in [["a", "1"], ["ab", "22"]] {
            let write = |(name, text): (&Name, &str)| {
                fs::write(name.under(folder.path()), text).unwrap();
                (name.clone(), stamp(&name.under(folder.path())))
            };
            history
                .update(folder.path(), &names.iter().zip(texts).map(write).collect(), |_, _| true);
        }
        let logs_at = |time| names.each_ref().map(|name| history.is_log(name, time));
        assert_eq!(
            [logs_at(SystemTime::now()), logs_at(SystemTime::now() + LOG_AGE)],
            [[false, false], [true, false]]
        );
    }

    #[test]
    fn a_growing_file_continues_a_series_unless_another_file_is_written_meanwhile() {
        let (folder, mut history) = (tempfile::tempdir().unwrap(), WriteHistory::default());
        let [growing, before, other] =
            ["epoch_10.pt", "epoch_9.pt", "state"].map(|it| Name::new(it).unwrap());
        fs::write(growing.under(folder.path()), "half").unwrap();
        let stamps = [(growing.clone(), stamp(&growing.under(folder.path())))].into();
        history.update(folder.path(), &stamps, |_, _| true);
        let continues = |finished: &[_]| history.is_next_in_series(&growing, finished);
        assert!(continues(&[(&before, 0), (&other, 0)]));
        assert!(!continues(&[(&other, 0)]));
        assert!(!continues(&[(&before, 0), (&other, i64::MAX)]));
    }

    #[test]
    fn a_write_through_another_open_counts_and_a_rename_does_not() {
        let folder = tempfile::tempdir().unwrap();
        let recent = ["appended", "renamed"].map(|name| {
            let path = folder.path().join(name);
            fs::write(&path, "half").unwrap();
            RecentWrite::open(folder.path(), &Name::new(name).unwrap(), stamp(&path)).unwrap()
        });
        File::options()
            .append(true)
            .open(folder.path().join("appended"))
            .unwrap()
            .write_all(b"more")
            .unwrap();
        fs::write(folder.path().join("new"), "another").unwrap();
        fs::rename(folder.path().join("new"), folder.path().join("renamed")).unwrap();
        assert_eq!(recent.each_ref().map(RecentWrite::was_written_again), [true, false]);
    }
}
