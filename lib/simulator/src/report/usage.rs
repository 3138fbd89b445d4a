//! How the pool's time was spent, summed into a bounded number of columns.

use gleaner_units::{Duration, Instant, Span};

use crate::Outcome;

pub(super) const DAY: u64 = 86_400;
const MOST_COLUMNS: u64 = 400;
/// The column widths in seconds. Each divides a day, so the daily pattern does not alias with the columns.
const STEPS: [u64; 8] = [1, 10, 60, 300, 900, 3_600, 7_200, 10_800];

/// What a desktop is doing. If several states apply, the first one listed counts.
#[derive(Clone, Copy)]
pub(super) enum State {
    Useful,
    Wasted,
    InUse,
    Idle,
    Closed,
}

const STATES: usize = 5;

pub(super) struct Usage {
    /// From the first submission to the last finish.
    pub window: Span,
    /// The seconds in a column. The last may be shorter.
    pub step: u64,
    /// Host-seconds by state.
    columns: Vec<[f64; STATES]>,
}

impl Usage {
    pub fn of(outcome: &Outcome) -> Self {
        let from = outcome.workload.jobs.first().map_or(outcome.workload.zero, |job| job.submitted);
        let ends = outcome.attempts.iter().map(|attempt| attempt.span.until);
        let until = ends.fold(from + Duration::from_secs(1), Instant::max);
        let seconds = until.since(from).as_secs();
        let least = seconds.div_ceil(MOST_COLUMNS);
        let step = STEPS.into_iter().find(|&step| step >= least);
        let step = step.unwrap_or(least.next_multiple_of(DAY));
        let columns = (0..seconds.div_ceil(step)).map(|_| [0.0; STATES]).collect();
        let mut usage = Self { window: Span { from, until }, step, columns };

        let mut work = vec![Vec::new(); outcome.desktops.len()];
        for attempt in &outcome.attempts {
            attempt.hosts.iter().for_each(|&host| work[host].push(attempt));
        }
        for ((desktop, open), attempts) in outcome.desktops.iter().zip(&outcome.open).zip(work) {
            let work = attempts.iter().map(|attempt| {
                (attempt.span, if attempt.is_finished { State::Useful } else { State::Wasted })
            });
            let people = desktop.sessions.iter().map(|&span| (span, State::InUse));
            let open = open.iter().map(|&span| (span, State::Idle));
            usage.add_desktop(work.chain(people).chain(open));
        }
        usage
    }

    fn add_desktop(&mut self, spans: impl Iterator<Item = (Span, State)>) {
        let window = self.window;
        let offset = |instant: Instant| instant.min(window.until).since(window.from).as_secs();
        let mut changes = Vec::new();
        for (span, state) in spans.chain([(window, State::Closed)]) {
            changes.push((offset(span.from), state as usize, 1));
            changes.push((offset(span.until), state as usize, -1));
        }
        changes.sort_unstable();
        let (mut holding, mut since) = ([0; STATES], 0);
        for (at, changed, by) in changes {
            if let Some(state) = holding.iter().position(|&spans| spans > 0) {
                self.add(state, since, at);
            }
            holding[changed] += by;
            since = at;
        }
    }

    fn add(&mut self, state: usize, mut from: u64, until: u64) {
        let first = usize::try_from(from / self.step).unwrap_or(usize::MAX);
        for column in self.columns.iter_mut().skip(first) {
            if from >= until {
                break;
            }
            let end = (from + 1).next_multiple_of(self.step).min(until);
            column[state] += (end - from) as f64;
            from = end;
        }
    }

    pub fn seconds(&self) -> u64 {
        self.window.until.since(self.window.from).as_secs()
    }

    /// In host-seconds.
    pub fn total(&self, state: State) -> f64 {
        self.columns.iter().map(|column| column[state as usize]).sum()
    }

    pub fn percent(&self, state: State) -> f64 {
        100.0 * self.total(state) / self.columns.iter().flatten().sum::<f64>().max(1.0)
    }

    /// The part of each column, from zero to one, that was spent in this state.
    pub fn shares(&self, state: State) -> impl Iterator<Item = f64> {
        let share = move |column: &[f64; STATES]| {
            column[state as usize] / column.iter().sum::<f64>().max(1.0)
        };
        self.columns.iter().map(share)
    }
}
