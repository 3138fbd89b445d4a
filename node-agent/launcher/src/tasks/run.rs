//! One run of one task, in a directory of its own. Dropping the run's future leaves no process and no file.

use std::{
    cell::{Cell, OnceCell},
    ffi::OsString,
    future::pending,
    io,
    path::Path,
    process::{Command, Stdio},
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use gleaner_files::{DiskError, Entry, File, FileFilter, Tree};
use gleaner_protocol::{
    broker::{Order, Outcome, Setback},
    duties::{FAILURE_AFTER_RESTORE, FileSelection},
    files::{HostRequest, Part},
    tasks::{Failure, Report, Task, log_name},
};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::{
    net::unix::pipe,
    sync::{RwLock, watch},
    task::coop::consume_budget,
    time::{Instant, sleep, timeout},
};

use super::{
    directory::{Directories, Directory},
    log::Log,
    oom::OomKills,
    results::{self, Results},
    words,
};
use crate::{
    checkpoint::{self, Checkpointer, RunningTask, Subject},
    command, counters,
    host::Host,
    programs, staging,
    transfer::Fault,
    workspace::Workspace,
};

/// How long to wait before blaming a task for being killed. If the desktop is being taken back, the launcher is killed within
/// this time too, and the task has not failed.
const KILL_DELAY: Duration = Duration::from_secs(2);

pub struct Runner<'a> {
    pub host: &'a Host,
    /// Which of a task's files are kept.
    pub choice: &'a FileSelection,
    pub filter: Arc<FileFilter>,
    pub words: &'a [OsString],
    /// The names of the sweep's variables. The broker sends them before the first task.
    pub names: OnceCell<Vec<String>>,
    pub directories: Directories,
    pub orders: watch::Receiver<Order>,
    pub oom_kills: OomKills,
    /// Tasks share this lock, and one that has to run alone holds it exclusively.
    pub run_alone_lock: RwLock<()>,
}

#[derive(Clone, Copy)]
struct Conditions {
    restores: bool,
    is_alone: bool,
}

#[derive(Clone, Copy)]
struct Run<'a> {
    task: &'a Task,
    conditions: Conditions,
    may_be_out_of_memory: &'a dyn Fn() -> bool,
}

/// Why a run's outcome is discarded and the task is run again.
enum Inconclusive {
    /// The task failed right after its checkpoint was restored.
    Checkpoint,
    /// A program was killed for lack of memory, and it may have been another task's.
    OutOfMemory,
}

/// How a task's command has ended.
struct Ran {
    outcome: Outcome,
    /// Whether the task was restored from a checkpoint, and ended soon afterwards without saving a new one.
    was_just_restored: bool,
}

/// A task's processes, identified by the first process. Dropping this kills them.
struct ProcessTree {
    root: Pid,
    has_exited: bool,
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        // Some programs, such as `timeout`, create their own process groups.
        for pid in
            (!self.has_exited).then(|| programs::descendants(self.root)).into_iter().flatten()
        {
            kill_process(pid, Signal::KILL).ok();
        }
        kill_process_group(self.root, Signal::KILL).ok();
    }
}

impl Runner<'_> {
    /// Runs a task until its outcome is conclusive. The queue numbers the report later.
    pub async fn run(&self, task: Task) -> Report {
        let mut conditions =
            Conditions { restores: true, is_alone: self.host.assignment.slots == 1 };
        loop {
            let _guard = if conditions.is_alone {
                (None, Some(self.run_alone_lock.write().await))
            } else {
                (Some(self.run_alone_lock.read().await), None)
            };
            match self.run_once(&task, conditions).await {
                Ok(report) => return report,
                Err(Inconclusive::Checkpoint) => conditions.restores = false,
                Err(Inconclusive::OutOfMemory) => conditions.is_alone = true,
            }
        }
    }

    async fn run_once(&self, task: &Task, conditions: Conditions) -> Result<Report, Inconclusive> {
        let directory = self.directories.of(task.index);
        let (began, mut log, mut kept) = (Instant::now(), Log::default(), Duration::ZERO);
        let ran = async {
            let (workspace, Part { tree, work, .. }) =
                self.set_up(&directory, task, conditions.restores).await?;
            kept = work;
            let baseline = self.oom_kills.baseline(counters::oom_kills());
            let run = Run {
                task,
                conditions,
                may_be_out_of_memory: &|| {
                    self.oom_kills.may_concern(baseline, counters::oom_kills())
                },
            };
            let ran = self.execute(run, &workspace, (tree, work), &mut log).await?;
            let failure = match self.judge(run, ran, &mut log).await {
                Ok(failure) => failure,
                Err(inconclusive) => return Ok(Err(inconclusive)),
            };
            if directory.is_untouched() {
                directory.set_aside();
                return Ok(Ok((failure, Results::default())));
            }
            anyhow::Ok(Ok((
                failure,
                results::collect(self.host, workspace, self.filter.clone()).await?,
            )))
        };
        let (mut failure, Results { mut small, large, setback }) =
            ran.await.unwrap_or_else(|cause| {
                let setback = Some(Setback::OutputsNotStored { cause: cause.to_string() });
                Ok((None, Results { setback, ..Results::default() }))
            })?;
        if let Some(Setback::OutputsNotStored { cause } | Setback::LeftOut { cause, .. }) = &setback
        {
            log.append_note(cause);
        }
        if matches!(setback, Some(Setback::OutputsNotStored { .. })) {
            failure.get_or_insert(Failure::FilesNotCopied);
        }
        if let (file @ File { size: 1.., .. }, chunks) = File::of(&log.finish()) {
            small.0.insert(log_name(), Entry::File(file));
            small.1.extend(chunks);
        }
        Ok(Report {
            number: 0,
            task: task.index,
            time: kept + began.elapsed(),
            failure,
            small,
            large,
        })
    }

    /// Returns how the task has failed, or None if it has succeeded.
    async fn judge(
        &self,
        Run { conditions, may_be_out_of_memory, .. }: Run<'_>,
        ran: Ran,
        log: &mut Log,
    ) -> Result<Option<Failure>, Inconclusive> {
        const KILLED: i32 = Signal::KILL.as_raw();
        let was_killed =
            [Outcome::Killed { signal: KILLED }, Outcome::Exited { code: 128 + KILLED }]
                .contains(&ran.outcome);

        let is_out_of_memory = (was_killed || conditions.is_alone) && may_be_out_of_memory();
        if is_out_of_memory {
            self.oom_kills.explain_one();
        }
        if was_killed || is_out_of_memory || may_be_out_of_memory() {
            // During this delay, another task may turn out to explain the OOM kill.
            sleep(KILL_DELAY).await;
            if is_out_of_memory {
                return Ok(Some(Failure::OutOfMemory));
            } else if !was_killed && may_be_out_of_memory() {
                return Err(Inconclusive::OutOfMemory);
            }
        }
        match failure_of(ran.outcome, log) {
            Some(Failure::NonZeroExit(_) | Failure::KilledBySignal(_)) if ran.was_just_restored => {
                Err(Inconclusive::Checkpoint)
            }
            failure => Ok(failure),
        }
    }

    /// Prepares the task's directory. Returns the workspace, and the checkpoint from which the task resumes. A damaged checkpoint
    /// is ignored.
    async fn set_up(
        &self,
        directory: &Directory<'_>,
        task: &Task,
        restores: bool,
    ) -> anyhow::Result<(Arc<Workspace>, Part)> {
        let folder = &directory.path;
        let begin = async || {
            directory.make().map_err(|cause| DiskError::Write(folder.clone(), cause))?;
            let workspace = Workspace::at(folder.clone());
            if !task.files.is_empty() {
                staging::fetch(self.host, folder, task.files.clone()).await?;
                workspace.mark_beginning();
            }
            Ok::<_, Fault>(Arc::new(workspace))
        };
        let workspace = begin().await?;
        if !restores || self.host.assignment.duties.checkpoint.is_none() {
            return Ok((workspace, Part::default()));
        }
        match staging::restore(self.host, folder, HostRequest::RestoreTask(task.index)).await {
            Err(Fault::Missing) => Ok((workspace, Part::default())),
            Err(Fault::Damaged(_)) => Ok((begin().await?, Part::default())),
            part => Ok((workspace, part?)),
        }
    }

    async fn execute(
        &self,
        Run { task, conditions, may_be_out_of_memory }: Run<'_>,
        workspace: &Arc<Workspace>,
        (restored, kept): (Tree, Duration),
        log: &mut Log,
    ) -> anyhow::Result<Ran> {
        let (host, work, is_restored) = (self.host, Rc::new(Cell::new(kept)), !restored.is_empty());
        let checkpointing = match &host.assignment.duties.checkpoint {
            Some(rule) => Some((
                rule,
                Checkpointer::new(
                    workspace.clone(),
                    (rule, Some(self.choice)),
                    restored,
                    work.clone(),
                )
                .await?,
            )),
            None => None,
        };
        let ran = |outcome| {
            let has_saved =
                checkpointing.as_ref().is_some_and(|(_, checkpointer)| checkpointer.has_saved());
            let is_soon = work.get().saturating_sub(kept) < FAILURE_AFTER_RESTORE;
            Ran { outcome, was_just_restored: is_restored && is_soon && !has_saved }
        };
        let ((reader, writer), mut command) = (io::pipe()?, self.command(task, &workspace.folder));
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let process = match command::start(host, command).await {
            Ok(process) => process,
            Err(outcome) => return Ok(ran(outcome)),
        };
        let mut process_tree =
            ProcessTree { root: Pid::from_child(&process.child), has_exited: false };
        let captures = async {
            let Some((rule, checkpointer)) = &checkpointing else { return };
            let task = Some(RunningTask {
                index: task.index,
                first_process: process_tree.root,
                has_rejected_checkpoint: !conditions.restores,
                may_be_out_of_memory,
            });
            let leading = checkpoint::lead_task(
                host,
                Subject { checkpointer, task },
                rule,
                self.orders.clone(),
            );
            tokio::select! {
                never = host.run_gate.count_run_time(&work) => never,
                never = checkpointer.sample_writes(host) => never,
                never = Box::pin(leading) => never,
            }
        };
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        let meanwhile = async {
            tokio::join!(captures, copy(&output, log));
            pending().await
        };
        let status = tokio::select! {
            biased;
            status = process.exit => status?,
            () = host.run_gate.wait_for_run_time(host.assignment.walltime.saturating_sub(kept)) => return Ok(ran(Outcome::OutOfTime)),
            never = meanwhile => return never,
        };
        process_tree.has_exited = true;
        timeout(command::OUTPUT_DRAIN_LIMIT, copy(&output, log)).await.ok();
        Ok(ran(command::outcome_of(status)))
    }

    fn command(&self, task: &Task, folder: &Path) -> Command {
        let (index, inputs) =
            (task.index.to_string(), self.host.workspace.folder.to_string_lossy());
        let own = self
            .names
            .get()
            .into_iter()
            .flatten()
            .zip(&task.values)
            .map(|(name, value)| (name.as_str(), value.as_str()));
        let variables: Vec<_> =
            own.chain([("GLEANER_TASK", &*index), ("GLEANER_INPUTS", &*inputs)]).collect();
        let entrypoint = self.host.environment.entrypoint().iter();
        let mut words: Vec<_> =
            entrypoint.chain(self.words).map(|word| words::expand(word, &variables)).collect();
        // A relative program path that is not in the task's directory refers to the job's inputs, as in any other job.
        for program in [0, words.len() - self.words.len()] {
            if let Some(word) = words.get_mut(program).filter(|word| {
                let is_relative = Path::new(word).is_relative();
                is_relative
                    && word.as_encoded_bytes().contains(&b'/')
                    && !folder.join(word).exists()
            }) {
                *word = self.host.workspace.folder.join(&word).into();
            }
        }
        let mut command = self.host.environment.bare_command(&words);
        command.envs(variables).current_dir(folder);
        command
    }
}

/// Copies the pipe to the log until the last writer has closed the pipe.
async fn copy(output: &pipe::Receiver, log: &mut Log) {
    let mut piece = Vec::with_capacity(64 << 10);
    while output.readable().await.is_ok() {
        piece.clear();
        match output.try_read_buf(&mut piece) {
            Ok(1..) => log.append(&piece),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            _ => return,
        }
        consume_budget().await;
    }
}

fn failure_of(outcome: Outcome, log: &mut Log) -> Option<Failure> {
    Some(match outcome {
        Outcome::Exited { code: 0 } => return None,
        Outcome::Exited { code } => Failure::NonZeroExit(code),
        Outcome::Killed { signal } => Failure::KilledBySignal(signal),
        Outcome::OutOfTime => Failure::WalltimeExceeded,
        Outcome::NotFound { program, path } => {
            log.append_note(&format!("cannot find the program {program:?}; PATH is {path}"));
            Failure::CommandNotFound
        }
        Outcome::NotStarted { program, cause } => {
            log.append_note(&format!("cannot run {program:?}: {cause}"));
            Failure::CommandNotRunnable
        }
    })
}
