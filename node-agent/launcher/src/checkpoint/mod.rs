//! Checkpoints. The first host leads each capture, and every host, that one too, takes its own part.
//! A sweep's task is captured by its own host alone.
//!
//! All stand still at one moment, so the parts fit together. Each goes on as soon as it has copied its files.

mod capture;
mod follow;
mod lead;
mod watch;
mod writes;

use std::{
    cell::Cell,
    rc::Rc,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

pub use follow::{RunningTask, Subject, follow};
use gleaner_files::Tree;
use gleaner_protocol::duties::{Checkpointing, Choice};
pub use lead::{lead_gang, lead_task};

use self::capture::CaptureState;
use crate::{host::Host, programs, transfer::blocking, workspace::Workspace};

const SAMPLE_PAUSE: Duration = Duration::from_secs(20);

/// What is known of a working directory from one capture to the next.
pub struct Checkpointer {
    memory: Arc<Mutex<CaptureState>>,
    /// How long the program has run.
    work: Rc<Cell<Duration>>,
    has_saved: Cell<bool>,
}

impl Checkpointer {
    /// Just before the program starts. `restored` is the checkpoint that it goes on from.
    pub async fn new(
        workspace: Arc<Workspace>,
        (rule, outputs): (&Checkpointing, Option<&Choice>),
        restored: Tree,
        work: Rc<Cell<Duration>>,
    ) -> anyhow::Result<Self> {
        let (choosers, kept) =
            ((rule.choice.chooser()?, outputs.map(Choice::chooser).transpose()?), work.get());
        let memory = blocking(move || CaptureState::new(workspace, choosers, restored, kept)).await;
        Ok(Self { memory: Arc::new(Mutex::new(memory)), work, has_saved: Cell::new(false) })
    }

    /// Whether a capture of this run has been stored.
    pub fn has_saved(&self) -> bool {
        self.has_saved.get()
    }

    /// Looks at the files that are being written between captures too, so that the first capture already knows the logs.
    pub async fn sample_writes(&self, host: &Host) -> ! {
        let every =
            host.assignment.duties.checkpoint.as_ref().map(|rule| rule.every).unwrap_or_default();
        loop {
            host.run_gate.has_lasted(SAMPLE_PAUSE.max(every / 8)).await;
            self.with(|memory| {
                let open = programs::open_for_writing(&memory.workspace.folder);
                memory.sample_writes(&memory.survey().0, &open);
            })
            .await;
        }
    }

    async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut CaptureState) -> T + Send + 'static,
    ) -> T {
        let memory = self.memory.clone();
        blocking(move || work(&mut memory.lock().unwrap_or_else(PoisonError::into_inner))).await
    }
}
