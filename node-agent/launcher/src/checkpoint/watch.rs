//! Watching a host's files during one capture, for a moment at which none is half written.

use std::{collections::BTreeSet, time::Duration};

use gleaner_files::{Kind, Name};
use gleaner_protocol::shell::Look;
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
    /// The files as they were when the signal was sent, if a process took it.
    signalled: Option<Stamps>,
    /// Those that have been open for writing at every look.
    pub open_throughout: BTreeSet<Name>,
    /// Those that were at the last.
    pub open: BTreeSet<Name>,
}

impl Watch {
    /// With a `root`, the signal is only for that process and its descendants.
    pub fn begin(memory: &CaptureState, signal: Option<&str>, root: Option<Pid>) -> Self {
        let open = programs::open_for_writing(&memory.workspace.folder);
        let before = signal.map(|signal| (memory.survey().0, signal));
        let signalled =
            before.filter(|(_, signal)| programs::send(signal, root)).map(|(stamps, _)| stamps);
        Self { signalled, open_throughout: open.clone(), open }
    }

    pub fn look(&mut self, memory: &mut CaptureState) -> Look {
        self.open = programs::open_for_writing(&memory.workspace.folder);
        let (stamps, gone) = memory.survey();
        memory.sample_writes(&stamps, &self.open);
        for names in [&mut self.open_throughout, &mut memory.logs] {
            names.retain(|name| self.open.contains(name) && !memory.writes.was_rewritten(name));
        }
        let is_between_opens = |name: &Name, stamp| {
            memory.written_in_steps.contains(name)
                && memory.writes.was_rewritten(name)
                && age(stamp) < WRITE_GAP / 2
        };
        let files = || {
            stamps
                .iter()
                .filter(|(name, stamp)| stamp.kind == Kind::File && !memory.logs.contains(name))
        };
        let answers = self.signalled.as_ref().map(|before| {
            files()
                .filter(|(name, stamp)| before.get(name) != Some(stamp))
                .map(|(_, stamp)| age(stamp))
                .min()
        });
        Look {
            has_changes: memory.differs(&stamps, &gone),
            is_writing: files()
                .any(|(name, stamp)| self.open.contains(name) || is_between_opens(name, stamp))
                || answers.flatten().is_some_and(|age| age < SETTLING),
            is_held_open: files().any(|(name, _)| self.open_throughout.contains(name)),
            has_answered: answers.map(|newest| newest.is_some()),
        }
    }
}
