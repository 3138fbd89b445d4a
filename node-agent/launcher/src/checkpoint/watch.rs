//! Watching a host's files during one capture, for a moment at which none is half written.

use std::{collections::BTreeSet, time::Duration};

use gleaner_files::{Kind, Name};
use gleaner_protocol::shell::FileStatus;
use rustix::process::Pid;

use super::{
    capture::{CaptureState, age},
    writes::WRITE_GAP,
};
use crate::{programs, workspace::Stamps};

/// After the signal, a program that has written one file gets this long to open the next.
const SETTLING: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Watch {
    /// The files as they were when the checkpoint signal was sent, if any process received it.
    signalled: Option<Stamps>,
    /// The files that have been open for writing at every look.
    pub open_throughout: BTreeSet<Name>,
    /// The files that were open for writing at the last look.
    pub open: BTreeSet<Name>,
}

impl Watch {
    /// Starts watching, and sends `signal` if there is one. With a `root`, only that process and its descendants can receive it.
    pub fn begin(state: &CaptureState, signal: Option<&str>, root: Option<Pid>) -> Self {
        let open = programs::open_for_writing(&state.workspace.folder);
        let before = signal.map(|signal| (state.changed_files().0, signal));
        let signalled =
            before.filter(|(_, signal)| programs::send(signal, root)).map(|(stamps, _)| stamps);
        Self { signalled, open_throughout: open.clone(), open }
    }

    pub fn look(&mut self, state: &mut CaptureState) -> FileStatus {
        self.open = programs::open_for_writing(&state.workspace.folder);
        let (stamps, gone) = state.changed_files();
        state.sample_writes(&stamps, &self.open);
        for names in [&mut self.open_throughout, &mut state.logs] {
            names.retain(|name| self.open.contains(name) && !state.writes.was_rewritten(name));
        }
        let is_between_opens = |name: &Name, stamp| {
            state.written_in_steps.contains(name)
                && state.writes.was_rewritten(name)
                && age(stamp) < WRITE_GAP / 2
        };
        let files = || {
            stamps
                .iter()
                .filter(|(name, stamp)| stamp.kind == Kind::File && !state.logs.contains(name))
        };
        let answers = self.signalled.as_ref().map(|before| {
            files()
                .filter(|(name, stamp)| before.get(name) != Some(stamp))
                .map(|(_, stamp)| age(stamp))
                .min()
        });
        FileStatus {
            has_changes: state.differs(&stamps, &gone),
            is_writing: files()
                .any(|(name, stamp)| self.open.contains(name) || is_between_opens(name, stamp))
                || answers.flatten().is_some_and(|age| age < SETTLING),
            is_held_open: files().any(|(name, _)| self.open_throughout.contains(name)),
            has_answered: answers.map(|newest| newest.is_some()),
        }
    }
}
