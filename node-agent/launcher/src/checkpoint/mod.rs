//! Checkpoints. The first host leads each capture, and every host, that one too, takes its own part.
//!
//! All stand still at one moment, so the parts fit together. Each goes on as soon as it has copied its files.

mod lead;
mod part;
mod programs;
mod watch;

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use futures::{SinkExt, TryStreamExt};
use gleaner_files::Tree;
use gleaner_protocol::{
    duties::{Checkpointing, Choice},
    files::HostRequest,
    shell::{Answer, Call, CaptureStep},
    wire::Link,
};
pub use lead::lead;

use self::{part::Memory, watch::Watch};
use crate::{host::Host, store, transfer::aside};

/// What a host knows from one capture to the next.
#[derive(Clone)]
pub struct Keeper(Arc<Mutex<Memory>>);

impl Keeper {
    /// Just before the command starts. `restored` is the checkpoint that the attempt goes on from.
    pub async fn new(host: &Host, rule: &Checkpointing, restored: Tree) -> anyhow::Result<Self> {
        let outputs = host.assignment.duties.outputs.as_ref().map(Choice::chooser).transpose()?;
        let (workspace, chooser, work) =
            (host.workspace.clone(), rule.choice.chooser()?, host.work.get());
        Ok(Self(Arc::new(Mutex::new(
            aside(move || Memory::new(workspace, (chooser, outputs), restored, work)).await,
        ))))
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Memory) -> T + Send + 'static,
    ) -> T {
        let memory = self.0.clone();
        aside(move || work(&mut memory.lock().unwrap_or_else(PoisonError::into_inner))).await
    }
}

/// One host's side of one capture, from its first step on. The job goes on however that ends.
pub async fn follow(
    host: &Host,
    mut link: Link<Call, Answer>,
    mut step: CaptureStep,
) -> anyhow::Result<()> {
    let keeper = host.keeper.get().context("the job takes no checkpoints")?;
    let signal = host.assignment.duties.checkpoint.as_ref().and_then(|rule| rule.signal.clone());
    host.clearance.granted().await;
    let mut watch = keeper.with(move |memory| Watch::begin(memory, signal.as_deref())).await;
    let mut hold = None;
    loop {
        match step {
            CaptureStep::Look => hold = None,
            CaptureStep::Overlook => {
                let logs = watch.open_throughout.clone();
                keeper.with(|memory| memory.logs.extend(logs)).await;
            }
            CaptureStep::Stop => {
                // Whoever has come to this desktop has it first.
                host.clearance.until(|words| words.agent).await;
                hold = Some(host.clearance.hold(&host.processes));
                aside(programs::await_standstill).await;
            }
            CaptureStep::Take { number } => {
                let work = host.work.get();
                let taken = keeper.with(move |memory| memory.take(&watch, work)).await;
                drop(hold);
                let stored = async {
                    let (part, source, news) = taken?;
                    if let Some(news) = news {
                        host.print(
                            format!("[gleaner: checkpoints leave out some files: {news}]\n")
                                .as_bytes(),
                        )
                        .await;
                    }
                    anyhow::Ok(
                        store::keep(host, HostRequest::KeepCheckpoint(number, part), &source)
                            .await?,
                    )
                };
                let answer = match stored.await {
                    Ok(()) => Answer::Stored,
                    Err(cause) => {
                        keeper.with(Memory::forget).await;
                        Answer::Refused { why: cause.to_string() }
                    }
                };
                return Ok(link.send(answer).await?);
            }
        }
        let look;
        (look, watch) = keeper.with(move |memory| (watch.look(memory), watch)).await;
        link.send(Answer::Looked(look)).await?;
        let Some(Call::Capture(next)) = link.try_next().await? else { return Ok(()) };
        step = next;
    }
}
