//! One host's side of one capture. The job resumes however the capture ends.

use std::time::Duration;

use anyhow::{Context, ensure};
use futures::{SinkExt, TryStreamExt};
use gleaner_files::Name;
use gleaner_protocol::{
    files::HostRequest,
    shell::{Answer, Call, CaptureStep},
    wire::Link,
};
use rustix::process::Pid;

use super::{
    Checkpointer,
    capture::CaptureState,
    watch::Watch,
    writes::{RecentWrite, WRITE_GAP},
};
use crate::{counters, host::Host, programs, run_gate::Hold, store, transfer::blocking};

/// Whose files are captured.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub checkpointer: &'a Checkpointer,
    /// `None` means the whole job on this host.
    pub task: Option<RunningTask<'a>>,
}

#[derive(Clone, Copy)]
pub struct RunningTask<'a> {
    pub index: u32,
    pub first_process: Pid,
    /// Whether the task was restarted from scratch because it failed right after a restore.
    pub has_rejected_checkpoint: bool,
    /// Whether one of its programs may have been killed for lack of memory.
    pub may_be_out_of_memory: &'a dyn Fn() -> bool,
}

pub(super) struct Follower<'a> {
    host: &'a Host,
    subject: Subject<'a>,
    watch: Watch,
    hold: Option<Hold<'a>>,
}

/// Carries out the steps of one capture as the first host sends them, starting with `step`.
pub async fn follow(
    host: &Host,
    mut link: Link<Call, Answer>,
    mut step: CaptureStep,
) -> anyhow::Result<()> {
    let checkpointer = host.checkpointer.get().context("the job takes no checkpoints")?;
    let mut follower = Follower::begin(host, Subject { checkpointer, task: None }).await;
    loop {
        link.send(follower.run_step(step).await).await?;
        let Some(Call::Capture(next)) = link.try_next().await? else { return Ok(()) };
        step = next;
    }
}

impl<'a> Follower<'a> {
    /// Begins a capture, and sends the program its checkpoint signal if it has one.
    pub async fn begin(host: &'a Host, subject: Subject<'a>) -> Self {
        let signal =
            host.assignment.duties.checkpoint.as_ref().and_then(|rule| rule.signal.clone());
        let root = subject.task.map(|task| task.first_process);
        host.run_gate.granted().await;
        let watch = subject
            .checkpointer
            .with(move |state| Watch::begin(state, signal.as_deref(), root))
            .await;
        Self { host, subject, watch, hold: None }
    }

    pub async fn run_step(&mut self, step: CaptureStep) -> Answer {
        let (checkpointer, mut watch) =
            (self.subject.checkpointer, std::mem::take(&mut self.watch));
        match step {
            CaptureStep::Inspect => self.hold = None,
            CaptureStep::IgnoreOpenFiles => {
                let logs = watch.open_throughout.clone();
                checkpointer.with(|state| state.logs.extend(logs)).await;
            }
            CaptureStep::Stop => {
                // The desktop's user comes first, so the capture waits for the agent's go.
                self.host.run_gate.until(|state| state.agent).await;
                self.hold = Some(self.host.run_gate.hold(&self.host.processes));
                blocking(programs::wait_until_stopped).await;
            }
            CaptureStep::Take { number } => {
                let Err(cause) = self.store(number, watch).await else { return Answer::Stored };
                self.hold = None;
                checkpointer.with(CaptureState::forget).await;
                return Answer::Refused { why: cause.to_string() };
            }
        }
        let look;
        (look, self.watch) = checkpointer.with(move |state| (watch.look(state), watch)).await;
        Answer::Looked(look)
    }

    async fn store(&mut self, number: u32, watch: Watch) -> anyhow::Result<()> {
        let (Subject { checkpointer, task }, work) =
            (self.subject, self.subject.checkpointer.work.get());
        // A later attempt would resume from these files, which would hide that the job ran out of memory.
        ensure!(
            !task.map_or_else(|| counters::oom_kills() > 0, |task| (task.may_be_out_of_memory)()),
            "one of its programs has been killed for lack of memory"
        );
        let taken = checkpointer
            .with(move |state| {
                let unfinished = state.possibly_unfinished_files(&watch.open);
                anyhow::Ok((unfinished, state.capture_part(&watch, work)?))
            })
            .await;
        self.hold = None;
        let ((open, recent), (mut part, source, left_out)) = taken?;
        let continued = self.continued(recent).await;
        let part = checkpointer
            .with(move |state| {
                state.mark_unfinished(&mut part, open, continued);
                part
            })
            .await;
        if let Some(left_out) = left_out {
            self.host
                .print(
                    format!("[gleaner: checkpoints leave out some files: {left_out}]\n").as_bytes(),
                )
                .await;
        }
        let request = match task {
            Some(task) if task.has_rejected_checkpoint && !checkpointer.has_saved() => {
                HostRequest::ReplaceTask(task.index, part)
            }
            Some(task) => HostRequest::KeepTask(task.index, part),
            None => HostRequest::KeepCheckpoint(number, part),
        };
        store::keep(self.host, request, &source).await?;
        checkpointer.has_saved.set(true);
        Ok(())
    }

    /// Waits while the job runs on, and returns the files that are written to again within `WRITE_GAP`. Those files were captured
    /// unfinished.
    async fn continued(&self, mut recent: Vec<(RecentWrite, Duration)>) -> Vec<Name> {
        recent.sort_by_key(|(_, age)| std::cmp::Reverse(*age));
        let (mut continued, mut waited) = (Vec::new(), Duration::ZERO);
        for (write, age) in recent {
            let rest_of_gap = WRITE_GAP.saturating_sub(age).saturating_sub(waited);
            self.host.run_gate.wait_for_run_time(rest_of_gap).await;
            waited += rest_of_gap;
            continued.extend(write.was_written_again().then_some(write.name));
        }
        continued
    }
}
