//! The broker's side of one host's connection for tasks.

use std::{
    collections::VecDeque,
    io,
    time::{Duration, Instant},
};

use futures::SinkExt;
use gleaner_files::{Bundle, Tree};
use gleaner_protocol::{
    files::LARGEST_MESSAGE,
    tasks::{Failure, FromWorker, Report, ToWorker},
    wire::Codec,
};
use gleaner_sweep::WorkerId;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::watch,
    time::sleep,
};
use tokio_util::codec::FramedWrite;

use super::Dispatch;
use crate::{Gang, memory::MemoryBudget};

/// How often a worker is looked at for no cause but time, by which tasks become slow.
const TICK: Duration = Duration::from_millis(500);
/// Tasks with long values still fit in a message.
const TASKS_AT_ONCE: usize = 8;

/// Its tasks are the host's for as long as this lasts.
struct Session<'a> {
    dispatch: &'a Dispatch,
    worker: WorkerId,
    host: String,
    serial: u32,
    connection: u64,
}

/// Returns when the attempt is over, or the connection.
pub async fn serve(
    dispatch: &Dispatch,
    gang: &Gang,
    budget: &MemoryBudget,
    (mut reader, writer): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let mut sink = FramedWrite::new(writer, Codec::<(), ToWorker>::up_to(LARGEST_MESSAGE));
    sink.send(ToWorker::Variables(dispatch.plan.grid.names().map(str::to_owned).collect())).await?;
    let first = tokio::select! {
        first = budget.receive(&mut reader) => first?.map(|(message, _)| message),
        () = gang.wait_until_dismissed() => return Ok(()),
    };
    let Some(FromWorker::Holding(holding)) = first else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    // After a restart of the operator, this may be the first sign that it has been told to run.
    gang.start();
    let session = Session::open(dispatch, gang, &holding);
    // Each report's number, and how many runs the store must have before it is safe.
    let unanswered = watch::Sender::new(VecDeque::new());
    let receiving = async {
        while let Some((FromWorker::Reports(reports), _permit)) =
            budget.receive(&mut reader).await?
        {
            let mark = session.receive_reports(reports).await?;
            unanswered.send_modify(|all| all.push_back(mark));
        }
        Ok(())
    };
    let sending = async {
        let (mut news, mut stored, mut reported) =
            (dispatch.news.subscribe(), dispatch.stored.subscribe(), unanswered.subscribe());
        while let Some(messages) = session.messages() {
            let (runs, mut safe) = (stored.borrow_and_update().runs, None);
            unanswered.send_if_modified(|all| {
                safe =
                    std::iter::from_fn(|| all.pop_front_if(|mark: &mut (u32, u64)| mark.1 <= runs))
                        .last();
                false
            });
            for message in messages.into_iter().chain(safe.map(|mark| ToWorker::Stored(mark.0))) {
                sink.feed(message).await?;
            }
            sink.flush().await?;
            tokio::select! {
                _ = reported.changed() => {}
                _ = news.changed() => {}
                _ = stored.changed() => {}
                () = sleep(TICK) => {}
            }
        }
        Ok(())
    };
    tokio::select! {
        result = receiving => result,
        result = sending => result,
        () = gang.wait_until_dismissed() => Ok(()),
    }
}

impl<'a> Session<'a> {
    fn open(dispatch: &'a Dispatch, gang: &Gang, holding: &[u32]) -> Self {
        let (state, host, serial) =
            (&mut *dispatch.state(), gang.first_host(), gang.attempt.serial);
        let (worker, post) =
            (state.tracker.worker(&host), state.connections.entry(serial).or_default());
        post.connection += 1;
        post.last_running.clear();
        state.tracker.join(worker, holding, Instant::now());
        state.awaited.0.retain(|&other| other != serial);
        Self { dispatch, worker, host, serial, connection: post.connection }
    }

    /// Gives the number of the last, and how many runs have then been taken in.
    async fn receive_reports(&self, mut reports: Vec<Report>) -> io::Result<(u32, u64)> {
        let (dispatch, last) = (self.dispatch, reports.last().map_or(0, |report| report.number));
        for report in &mut reports {
            // One host's bad report must not keep the others' from being stored.
            let is_there = report.large.is_empty() || self.has_stored(&report.large).await?;
            if !is_there || !report.small.is_whole() {
                (report.failure, report.small, report.large) =
                    (Some(Failure::FilesNotCopied), Bundle::default(), Tree::default());
            }
        }
        let mut stored = dispatch.stored.subscribe();
        while dispatch.state().is_backed_up() {
            stored.changed().await.ok();
        }
        let state = &mut *dispatch.state();
        for report in reports {
            dispatch.receive_reports(state, (self.worker, &self.host, self.serial), report);
        }
        if state.tracker.take_has_changed() {
            dispatch.news.send_replace(());
        }
        Ok((last, state.runs))
    }

    async fn has_stored(&self, tree: &Tree) -> io::Result<bool> {
        match self.dispatch.space.offer(tree).await {
            Err(error) if error.may_pass() => Err(io::Error::other(error)),
            lacking => Ok(lacking.is_ok_and(|chunks| chunks.is_empty())),
        }
    }

    /// What the worker is to do now, unless it has a newer connection.
    fn messages(&self) -> Option<Vec<ToWorker>> {
        let (abandoned, tasks) = {
            let (state, now) = (&mut *self.dispatch.state(), Instant::now());
            let post = state
                .connections
                .get_mut(&self.serial)
                .filter(|post| post.connection == self.connection)?;
            let is_complete = state.awaited.0.is_empty() || state.awaited.1 <= now;
            let tasks =
                if is_complete { state.tracker.assign_tasks(self.worker, now) } else { Vec::new() };
            post.idle_since =
                (!state.tracker.is_busy(self.worker)).then(|| post.idle_since.unwrap_or(now));
            if state.tracker.take_has_changed() {
                self.dispatch.news.send_replace(());
            }
            (state.tracker.take_abandoned(self.worker), tasks)
        };
        let run = |tasks: &[u32]| {
            ToWorker::Run(tasks.iter().map(|&task| self.dispatch.task(task)).collect())
        };
        let abandon = (!abandoned.is_empty()).then_some(ToWorker::Abandon(abandoned));
        Some(abandon.into_iter().chain(tasks.chunks(TASKS_AT_ONCE).map(run)).collect())
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let state = &mut *self.dispatch.state();
        if state.connections.get(&self.serial).is_none_or(|post| post.connection == self.connection)
        {
            let running = state.tracker.leave(self.worker, Instant::now());
            state
                .connections
                .entry(self.serial)
                .and_modify(|post| (post.last_running, post.idle_since) = (running, None));
            self.dispatch.news.send_replace(());
        }
    }
}
