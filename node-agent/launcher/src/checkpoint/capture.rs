//! Captures one host's part of a checkpoint, reading and copying as little as possible while the job is stopped.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    fs::File,
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use gleaner_files::{Chunk, DiskError, Entry, FileFilter, Kind, Name, Reader, Stamp, Tree};
use gleaner_protocol::{files::Part, layout};

use super::writes::{RecentWrite, WRITE_GAP, WriteHistory, age};
use crate::{
    transfer::Source,
    workspace::{Stamps, WorkingDir},
};

/// Two writes within one tick of the kernel's clock leave the same stamp.
const CLOCK_TICK: Duration = Duration::from_millis(20);

/// How many of the files that were written just before a capture are watched for further writes.
const MOST_WATCHED: usize = 256;

/// What one capture of a working directory needs to know from the earlier captures.
pub struct CaptureState {
    pub dir: Arc<WorkingDir>,
    /// The first selects the checkpoint's own files, and the second selects the outputs.
    filters: (FileFilter, Option<FileFilter>),
    /// The folder to which new chunks are copied.
    spool_folder: PathBuf,
    /// The files as they were when the command started.
    at_start: Stamps,
    /// The last part captured, unless storing it failed.
    last: Option<LastCapture>,
    /// The files that have stayed open through a capture's whole grace period. Later captures do not wait for them.
    pub logs: BTreeSet<Name>,
    pub writes: WriteHistory,
    /// The files that the program opens several times to complete one write.
    pub written_in_steps: BTreeSet<Name>,
    /// How much run time the captured files are known to represent.
    work: Duration,
    has_left_out: bool,
    /// Whether another host copies the files. This host's part then says only which of them its programs were writing.
    pub only_watches: bool,
}

struct LastCapture {
    stamps: Stamps,
    gone: Vec<Name>,
    /// The entries that can be reused without reading the file, as long as its stamp is unchanged.
    settled: BTreeMap<Name, Entry>,
    chunks: HashSet<Chunk>,
    is_doubtful: bool,
}

impl CaptureState {
    pub fn new(
        dir: Arc<WorkingDir>,
        filters: (FileFilter, Option<FileFilter>),
        restored: Tree,
        work: Duration,
    ) -> Self {
        let mut state = Self {
            dir,
            filters,
            spool_folder: layout::RUN.into(),
            at_start: Stamps::new(),
            last: None,
            logs: BTreeSet::new(),
            writes: WriteHistory::default(),
            written_in_steps: BTreeSet::new(),
            work,
            has_left_out: false,
            only_watches: false,
        };
        let (stamps, gone) = state.changed_files();
        let chunks = restored.chunks().into_iter().collect();
        let is_as_restored = |(name, entry): &(Name, Entry)| {
            entry.file().zip(stamps.get(name)).is_some_and(|(file, stamp)| {
                (file.modified, file.size, file.mode) == (stamp.modified, stamp.size, stamp.mode)
            })
        };
        let settled = restored.into_iter().filter(is_as_restored).collect();
        state.at_start = stamps.clone();
        state.last = Some(LastCapture { stamps, gone, settled, chunks, is_doubtful: false });
        state
    }

    /// Whether this is one of the checkpoint's own files, and not a folder or only an output.
    fn is_restart_file(&self, name: &Name, stamp: &Stamp) -> bool {
        stamp.kind == Kind::File && self.filters.0.takes(name, true)
    }

    /// Returns the selected files that have changed since the inputs were staged, and those that have been deleted. Unchanged
    /// files are left out, because the next attempt gets them again anyway.
    pub fn changed_files(&self) -> (Stamps, Vec<Name>) {
        let (own, outputs) = &self.filters;
        let is_chosen = |name: &Name| {
            own.takes(name, true) || outputs.as_ref().is_some_and(|it| it.takes(name, true))
        };
        let mut stamps = self.dir.stamps();
        let gone = self.dir.gone(&stamps).filter(|name| is_chosen(name)).cloned().collect();
        stamps.retain(|name, stamp| self.dir.has_changed(name, stamp) && is_chosen(name));
        (stamps, gone)
    }

    pub fn differs(&self, stamps: &Stamps, gone: &[Name]) -> bool {
        self.last
            .as_ref()
            .is_none_or(|last| last.is_doubtful || last.stamps != *stamps || last.gone != gone)
    }

    pub fn sample_writes(&mut self, stamps: &Stamps, open: &BTreeSet<Name>) {
        let is_busy = |name: &Name, stamp: &Stamp| {
            stamp.kind == Kind::File && (open.contains(name) || age(stamp) < WRITE_GAP)
        };
        self.writes.update(&self.dir.path, stamps, is_busy);
    }

    /// Returns the restart files that are open, and those that have only just been written, with their ages. Call this while the
    /// job is stopped.
    pub fn possibly_unfinished_files(
        &self,
        open: &BTreeSet<Name>,
    ) -> (Vec<Name>, Vec<(RecentWrite, Duration)>) {
        let (mut own, _) = self.changed_files();
        own.retain(|name, stamp| self.is_restart_file(name, stamp));
        let (open, mut closed): (Vec<_>, Vec<_>) =
            own.into_iter().partition(|(name, _)| open.contains(name));
        closed.retain(|(name, stamp)| {
            age(stamp) < WRITE_GAP && self.at_start.get(name) != Some(stamp)
        });
        closed.sort_by_key(|(_, stamp)| std::cmp::Reverse(stamp.modified));
        let watch =
            |(name, stamp)| Some((RecentWrite::open(&self.dir.path, &name, stamp)?, age(&stamp)));
        let recent = closed.into_iter().take(MOST_WATCHED).filter_map(watch).collect();
        (open.into_iter().map(|(name, _)| name).collect(), recent)
    }

    /// Records in a part which of its files were open, or were written again right after the capture.
    pub fn mark_unfinished(
        &mut self,
        mut part: Part,
        open: Vec<Name>,
        continued: Vec<Name>,
    ) -> Part {
        self.written_in_steps.extend(continued.iter().cloned());
        let busy: BTreeSet<_> = open.into_iter().chain(continued).collect();
        let is_finished = |name: &Name| !busy.contains(name) && self.filters.0.takes(name, true);
        let finished = part.tree.files().filter(|(name, _)| is_finished(name));
        let finished: Vec<_> = finished.map(|(name, file)| (name, file.modified)).collect();
        let (logs, others): (Vec<_>, Vec<_>) = busy.iter().cloned().partition(|name| {
            self.writes.is_log(name, SystemTime::now())
                && !self.writes.is_next_in_series(name, &finished)
        });
        part.growing_file = logs.into_iter().next();
        part.unfinished_file = others.into_iter().next();
        if part.unfinished_file.is_some()
            && let Some(last) = &mut self.last
        {
            // The next capture may find the same files finished, and must then count as a change.
            last.is_doubtful = true;
        }
        part
    }

    pub fn forget_last_capture(&mut self) {
        self.last = None;
    }

    /// Captures the files. The job must be stopped, and has run for `ran` in total. The first time that files are left out, the
    /// reason is returned too.
    pub fn capture_part(
        &mut self,
        open: &BTreeSet<Name>,
        ran: Duration,
    ) -> Result<(Part, Source, Option<DiskError>), DiskError> {
        let (stamps, gone) = self.changed_files();
        let bytes = stamps.values().map(|stamp| stamp.size).fold(0, u64::saturating_add);
        Tree::check_size(stamps.len(), bytes)?;
        let last = self.last.take();
        let mut spool = ChunkSpool::create(self.spool_folder.clone())?;
        let (mut tree, mut settled, mut left_out) = (Tree::default(), BTreeMap::new(), None);
        for (name, stamp) in stamps.iter().filter(|_| !self.only_watches) {
            let unchanged = last.as_ref().filter(|last| last.stamps.get(name) == Some(stamp));
            let is_stored = |chunk| last.as_ref().is_some_and(|last| last.chunks.contains(&chunk));
            let copy = |chunk, bytes: &[u8]| {
                if is_stored(chunk) { Ok(()) } else { spool.add(chunk, bytes) }
            };
            let known = unchanged.and_then(|last| last.settled.get(name)).cloned();
            match known.map_or_else(|| self.dir.describe(name, stamp, copy), Ok) {
                Ok(entry) => {
                    // A write to a mapped file need not change its stamp.
                    if !open.contains(name) && age(stamp) > CLOCK_TICK {
                        settled.insert(name.clone(), entry.clone());
                    }
                    tree.insert(name.clone(), entry);
                }
                Err(cause @ DiskError::Tree(_)) => left_out = Some(cause),
                Err(cause) => return Err(cause),
            }
        }
        let (last_write, has_state) = self.last_write(&stamps);
        let has_only_outputs =
            !stamps.iter().any(|(name, stamp)| self.is_restart_file(name, stamp));
        self.work = self.work.max(last_write.map_or(Duration::ZERO, |age| ran.saturating_sub(age)));
        let left_out = left_out.filter(|_| !std::mem::replace(&mut self.has_left_out, true));
        let chunks = tree.chunks().into_iter().collect();
        self.last =
            Some(LastCapture { stamps, gone: gone.clone(), settled, chunks, is_doubtful: false });

        // Falls back to the files themselves. If the store has lost a chunk that it had, the file may still hold that chunk.
        let files = Reader::new(&self.dir.path, &tree);
        let source = Arc::new(move |chunk| spool.read(chunk).unwrap_or_else(|| files.read(chunk)));
        let gone = if self.only_watches { Vec::new() } else { gone };
        let part =
            Part { tree, gone, work: self.work, has_state, has_only_outputs, ..Part::default() };
        Ok((part, source, left_out))
    }

    /// Returns how long ago this attempt last wrote a state file, and whether any state file exists. If none does, the logs are
    /// used.
    fn last_write(&self, stamps: &Stamps) -> (Option<Duration>, bool) {
        let own = stamps.iter().filter(|(name, stamp)| self.is_restart_file(name, stamp));
        let (logs, others): (Vec<_>, Vec<_>) = own.partition(|(name, _)| self.logs.contains(name));
        let has_state = !others.is_empty();
        let state = if has_state { others } else { logs };
        let written =
            state.into_iter().filter(|(name, stamp)| self.at_start.get(name) != Some(stamp));
        (written.map(|(_, stamp)| age(stamp)).min(), has_state)
    }
}

/// Copies of chunks, in an anonymous temporary file.
struct ChunkSpool {
    file: File,
    folder: PathBuf,
    offsets: HashMap<Chunk, u64>,
    length: u64,
}

impl ChunkSpool {
    fn create(folder: PathBuf) -> Result<Self, DiskError> {
        let file = tempfile::tempfile_in(&folder)
            .map_err(|cause| DiskError::Write(folder.clone(), cause))?;
        Ok(Self { file, folder, offsets: HashMap::new(), length: 0 })
    }

    fn add(&mut self, chunk: Chunk, bytes: &[u8]) -> Result<(), DiskError> {
        if *self.offsets.entry(chunk).or_insert(self.length) == self.length {
            self.file
                .write_all_at(bytes, self.length)
                .map_err(|cause| DiskError::Write(self.folder.clone(), cause))?;
            self.length += chunk.length;
        }
        Ok(())
    }

    fn read(&self, chunk: Chunk) -> Option<Result<bytes::Bytes, DiskError>> {
        let offset = *self.offsets.get(&chunk)?;
        let mut bytes = vec![0; chunk.length.try_into().ok()?];
        let read = self.file.read_exact_at(&mut bytes, offset).map(|()| bytes.into());
        Some(read.map_err(|cause| DiskError::Read(self.folder.clone(), cause)))
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    struct Job {
        folder: tempfile::TempDir,
        state: CaptureState,
    }

    impl Job {
        /// A job that began with the file `input`, and whose outputs are `*.out`.
        fn new(paths: &[&str]) -> Self {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join("input"), "given").unwrap();
            let dir = Arc::new(WorkingDir::new(folder.path(), &[]));
            dir.mark_beginning();
            let filter = |paths: &[&str]| {
                FileFilter::new(&paths.iter().map(ToString::to_string).collect::<Vec<_>>(), &[])
                    .unwrap()
            };
            let state = CaptureState::new(
                dir,
                (filter(paths), Some(filter(&["*.out"]))),
                Tree::default(),
                Duration::ZERO,
            );
            Self { folder, state: CaptureState { spool_folder: std::env::temp_dir(), ..state } }
        }

        fn write(&self, name: &str, text: &str, minutes_ago: u32) {
            let path = self.folder.path().join(name);
            fs::write(&path, text).unwrap();
            File::open(path)
                .unwrap()
                .set_modified(SystemTime::now() - minutes_ago * MINUTE)
                .unwrap();
        }

        /// Captures a part after an hour of run time.
        fn take(&mut self) -> (Part, Source) {
            let (part, source, _) = self.state.capture_part(&BTreeSet::new(), 60 * MINUTE).unwrap();
            (part, source)
        }
    }

    fn names(part: &Part) -> Vec<String> {
        part.tree.iter().map(|(name, _)| name.to_string()).collect()
    }

    #[test]
    fn a_part_is_the_files_as_they_were_whatever_is_written_after() {
        let mut job = Job::new(&[]);
        job.write("state", "one", 0);
        let (part, source) = job.take();
        job.write("state", "two", 0);
        assert_eq!(names(&part), ["state"]);
        assert_eq!(source(Chunk::of(b"one")).unwrap(), "one");

        fs::remove_file(job.folder.path().join("input")).unwrap();
        let (part, source) = job.take();
        assert_eq!(source(part.tree.chunks()[0]).unwrap(), "two");
        assert_eq!(part.gone, ["input".parse().unwrap()]);
        let (stamps, gone) = job.state.changed_files();
        assert!(!job.state.differs(&stamps, &gone));
    }

    #[test]
    fn outputs_are_always_captured_and_work_counts_up_to_the_last_write_of_the_state() {
        let mut job = Job::new(&["state*"]);
        for (name, minutes_ago) in
            [("state.1", 30), ("state.2", 20), ("run.out", 0), ("scratch", 0)]
        {
            job.write(name, name, minutes_ago);
        }
        let (part, _) = job.take();
        assert_eq!(names(&part), ["run.out", "state.1", "state.2"]);
        assert_eq!((part.work.as_secs() + 30) / 60, 40);
    }

    #[test]
    fn a_log_that_stays_open_says_nothing_of_the_work_that_is_kept() {
        let mut job = Job::new(&[]);
        job.write("state", "s", 20);
        job.write("log", "l", 0);
        job.state.logs.insert("log".parse().unwrap());
        assert_eq!((job.take().0.work.as_secs() + 30) / 60, 40);
    }
}
