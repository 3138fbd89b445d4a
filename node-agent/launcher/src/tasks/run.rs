//! One run of one task, in a directory of its own. Dropping it leaves no process and no file.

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

use gleaner_files::{Chooser, DiskError, Entry, File, Tree};
use gleaner_protocol::{
    broker::{Order, Outcome, Setback},
    duties::Choice,
    files::{HostRequest, Part},
    tasks::{Failure, Report, Task, log_name},
};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::{
    net::unix::pipe,
    sync::watch,
    task::coop::consume_budget,
    time::{Instant, sleep, timeout},
};

use super::{
    directory::{Directories, Directory},
    log::Log,
    results::{self, Results},
    words,
};
use crate::{
    checkpoint::{self, Keeper, Subject},
    command, counters,
    host::Host,
    programs, staging,
    transfer::Fault,
    workspace::Workspace,
};

/// A desktop that is taken back kills the launcher too, within this. Only a task that dies alone has failed.
const KILL_DELAY: Duration = Duration::from_secs(2);

pub struct Runner<'a> {
    pub host: &'a Host,
    /// Which of a task's files are kept.
    pub choice: &'a Choice,
    pub chooser: Arc<Chooser>,
    pub words: &'a [OsString],
    /// Of the variables. They come before the first task.
    pub names: OnceCell<Vec<String>>,
    pub directories: Directories,
    pub orders: watch::Receiver<Order>,
}

/// A task's processes, by the first of them.
struct Family {
    root: Pid,
    has_exited: bool,
}

impl Drop for Family {
    fn drop(&mut self) {
        // Some, such as `timeout`, make groups of their own.
        for pid in
            (!self.has_exited).then(|| programs::descendants(self.root)).into_iter().flatten()
        {
            kill_process(pid, Signal::KILL).ok();
        }
        kill_process_group(self.root, Signal::KILL).ok();
    }
}

impl Runner<'_> {
    /// The report has no number yet.
    pub async fn run(&self, task: Task) -> Report {
        let directory = self.directories.of(task.index);
        let (began, mut log, mut kept) = (Instant::now(), Log::default(), Duration::ZERO);
        let ran = async {
            let (workspace, Part { tree, work, .. }) = self.set_up(&directory, &task).await?;
            kept = work;
            let outcome = self.execute(&task, &workspace, (tree, work), &mut log).await?;
            let failure = judge(outcome, &mut log).await;
            if directory.is_untouched() {
                directory.set_aside();
                return Ok((failure, Results::default()));
            }
            anyhow::Ok((
                failure,
                results::collect(self.host, workspace, self.chooser.clone()).await?,
            ))
        };
        let (mut failure, Results { mut small, large, setback }) =
            ran.await.unwrap_or_else(|cause| {
                (
                    None,
                    Results {
                        setback: Some(Setback::OutputsNotStored { cause: cause.to_string() }),
                        ..Results::default()
                    },
                )
            });
        if let Some(Setback::OutputsNotStored { cause } | Setback::LeftOut { cause, .. }) = &setback
        {
            log.remark(cause);
        }
        if matches!(setback, Some(Setback::OutputsNotStored { .. })) {
            failure.get_or_insert(Failure::FilesNotCopied);
        }
        if let (file @ File { size: 1.., .. }, chunks) = File::of(&log.finish()) {
            small.0.insert(log_name(), Entry::File(file));
            small.1.extend(chunks);
        }
        Report { number: 0, task: task.index, time: kept + began.elapsed(), failure, small, large }
    }

    /// Also gives the checkpoint that it goes on from. One that is damaged is as good as none.
    async fn set_up(
        &self,
        directory: &Directory<'_>,
        task: &Task,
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
        if self.host.assignment.duties.checkpoint.is_none() {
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
        task: &Task,
        workspace: &Arc<Workspace>,
        (restored, kept): (Tree, Duration),
        log: &mut Log,
    ) -> anyhow::Result<Outcome> {
        let (host, work) = (self.host, Rc::new(Cell::new(kept)));
        let keeping = match &host.assignment.duties.checkpoint {
            Some(rule) => Some((
                rule,
                Keeper::new(workspace.clone(), (rule, Some(self.choice)), restored, work.clone())
                    .await?,
            )),
            None => None,
        };
        let ((reader, writer), mut command) = (io::pipe()?, self.command(task, &workspace.folder));
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let process = match command::start(host, command).await {
            Ok(process) => process,
            Err(outcome) => return Ok(outcome),
        };
        let mut family = Family { root: Pid::from_child(&process.child), has_exited: false };
        let captures = async {
            let Some((rule, keeper)) = &keeping else { return };
            let subject = Subject { keeper, task: Some((task.index, family.root)) };
            tokio::select! {
                never = host.clearance.count(&work) => never,
                never = Box::pin(checkpoint::lead_task(host, subject, rule, self.orders.clone())) => never,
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
            () = host.clearance.has_lasted(host.assignment.walltime.saturating_sub(kept)) => return Ok(Outcome::OutOfTime),
            never = meanwhile => return never,
        };
        family.has_exited = true;
        timeout(command::LAST_WORDS, copy(&output, log)).await.ok();
        Ok(command::outcome_of(status))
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
        // A program that has come with the inputs is named as in any job.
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

/// Until the last writer has closed it.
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

async fn judge(outcome: Outcome, log: &mut Log) -> Option<Failure> {
    const KILLED: i32 = Signal::KILL.as_raw();
    if matches!(outcome, Outcome::Killed { signal: KILLED })
        || outcome == (Outcome::Exited { code: 128 + KILLED })
    {
        sleep(KILL_DELAY).await;
        if counters::ran_out_of_memory() {
            return Some(Failure::OutOfMemory);
        }
    }
    Some(match outcome {
        Outcome::Exited { code: 0 } => return None,
        Outcome::Exited { code } => Failure::NonZeroExit(code),
        Outcome::Killed { signal } => Failure::KilledBySignal(signal),
        Outcome::OutOfTime => Failure::WalltimeExceeded,
        Outcome::NotFound { program, path } => {
            log.remark(&format!("cannot find the program {program:?}; PATH is {path}"));
            Failure::CommandNotFound
        }
        Outcome::NotStarted { program, cause } => {
            log.remark(&format!("cannot run {program:?}: {cause}"));
            Failure::CommandNotRunnable
        }
    })
}
