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

/// How often a worker's tasks are reassessed when nothing happens, since a task can become overdue through time alone.
const TICK: Duration = Duration::from_millis(500);
/// The most tasks in one message. It is small so that tasks with long values still fit.
const TASKS_AT_ONCE: usize = 8;

/// One host's connection for tasks. The host's tasks are released when the session is dropped.
struct Session<'a> {
    dispatch: &'a Dispatch,
    worker: WorkerId,
    host: String,
    serial: u32,
    connection: u64,
}

/// Sends tasks and receives their reports, until the attempt or the connection ends.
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
    // After a restart of the operator, this connection may be the first sign that the host has been told to run.
    gang.start();
    let session = Session::open(dispatch, gang, &holding);
    // For each batch of reports: its last number, and how many runs must be stored before it is acknowledged.
    let unacknowledged = watch::Sender::new(VecDeque::new());
    let receiving = async {
        while let Some((FromWorker::Reports(reports), _permit)) =
            budget.receive(&mut reader).await?
        {
            let mark = session.receive_reports(reports).await?;
            unacknowledged.send_modify(|all| all.push_back(mark));
        }
        Ok(())
    };
    let sending = async {
        let (mut work_changed, mut stored, mut reported) = (
            dispatch.work_changed.subscribe(),
            dispatch.stored.subscribe(),
            unacknowledged.subscribe(),
        );
        while let Some(messages) = session.messages() {
            let (runs, mut safe) = (stored.borrow_and_update().runs, None);
            unacknowledged.send_if_modified(|all| {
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
                _ = work_changed.changed() => {}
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
        let (worker, entry) =
            (state.tracker.worker(&host), state.connections.entry(serial).or_default());
        entry.connection += 1;
        entry.last_running.clear();
        state.tracker.join(worker, holding, Instant::now());
        state.awaited.0.retain(|&other| other != serial);
        Self { dispatch, worker, host, serial, connection: entry.connection }
    }

    /// Records the reports. Returns the last report's number, and the total number of runs recorded so far.
    async fn receive_reports(&self, mut reports: Vec<Report>) -> io::Result<(u32, u64)> {
        let (dispatch, last) = (self.dispatch, reports.last().map_or(0, |report| report.number));
        for report in &mut reports {
            // A bad report from one host must not keep other hosts' reports from being stored.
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
            dispatch.work_changed.send_replace(());
        }
        Ok((last, state.runs))
    }

    async fn has_stored(&self, tree: &Tree) -> io::Result<bool> {
        match self.dispatch.namespace_store.prepare_upload(tree).await {
            Err(error) if error.is_transient() => Err(io::Error::other(error)),
            lacking => Ok(lacking.is_ok_and(|chunks| chunks.is_empty())),
        }
    }

    /// Returns the messages to send to the worker now, or `None` if a newer connection has replaced this session.
    fn messages(&self) -> Option<Vec<ToWorker>> {
        let (abandoned, tasks) = {
            let (state, now) = (&mut *self.dispatch.state(), Instant::now());
            let entry = state
                .connections
                .get_mut(&self.serial)
                .filter(|entry| entry.connection == self.connection)?;
            let is_complete = state.awaited.0.is_empty() || state.awaited.1 <= now;
            let tasks =
                if is_complete { state.tracker.assign_tasks(self.worker, now) } else { Vec::new() };
            entry.idle_since =
                (!state.tracker.is_busy(self.worker)).then(|| entry.idle_since.unwrap_or(now));
            if state.tracker.take_has_changed() {
                self.dispatch.work_changed.send_replace(());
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
        if state
            .connections
            .get(&self.serial)
            .is_none_or(|entry| entry.connection == self.connection)
        {
            let running = state.tracker.leave(self.worker, Instant::now());
            state
                .connections
                .entry(self.serial)
                .and_modify(|entry| (entry.last_running, entry.idle_since) = (running, None));
            self.dispatch.work_changed.send_replace(());
        }
    }
}
