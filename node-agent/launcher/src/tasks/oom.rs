//! Attributes the container's out-of-memory kills to tasks.
//!
//! The kernel counts its kills only for the whole container. A task that is itself killed explains one of them.

use std::cell::Cell;

#[derive(Default)]
pub struct OomKills {
    explained: Cell<u64>,
}

/// The counts when a task began.
#[derive(Clone, Copy)]
pub struct Baseline {
    kills: u64,
    explained: u64,
}

impl OomKills {
    pub fn baseline(&self, kills: u64) -> Baseline {
        Baseline { kills, explained: self.explained.get() }
    }

    /// Whether an unexplained kill during the task's run may have hit one of the task's programs.
    pub fn may_concern(&self, task: Baseline, kills: u64) -> bool {
        kills.saturating_sub(task.kills) > self.explained.get() - task.explained
    }

    pub fn explain_one(&self) {
        self.explained.update(|count| count + 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kill_concerns_no_task_that_began_later_and_no_other_once_it_is_explained() {
        let counts = OomKills::default();
        let (victim, neighbour, later) =
            (counts.baseline(0), counts.baseline(0), counts.baseline(1));
        assert_eq!(
            [victim, neighbour, later].map(|task| counts.may_concern(task, 1)),
            [true, true, false]
        );
        counts.explain_one();
        assert!(!counts.may_concern(neighbour, 1));
    }
}
