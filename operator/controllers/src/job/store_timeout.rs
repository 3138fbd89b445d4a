//! How long a job's end waits for the store to take its outputs.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use gleaner_crds::HarvestJob;
use gleaner_store::files::Error;

/// As long as a launcher waits.
const LIMIT: Duration = Duration::from_mins(10);
/// A job that waits tries every second, so after such a silence there has been room.
const SILENCE: Duration = Duration::from_mins(1);

/// When the store was first and last found full.
#[derive(Default)]
pub struct StoreTimeout(Mutex<Option<(Instant, Instant)>>);

impl StoreTimeout {
    /// Whether to try again, and not to end the job without its outputs.
    pub fn should_retry(&self, job: &HarvestJob, error: &Error) -> bool {
        match error {
            error if error.needs_administrator() => {
                !job.spec.cancel && self.full_for(Instant::now()) < LIMIT
            }
            error => error.may_pass(),
        }
    }

    fn full_for(&self, now: Instant) -> Duration {
        let mut spell = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let first = spell.filter(|&(_, last)| now < last + SILENCE).map_or(now, |(first, _)| first);
        *spell = Some((first, now));
        now - first
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_spell_lasts_while_the_store_is_found_full_again_and_again() {
        let (store_timeout, start) = (StoreTimeout::default(), Instant::now());
        let at = |second| store_timeout.full_for(start + Duration::from_secs(second)).as_secs();
        assert_eq!([0, 50, 100, 200, 210].map(at), [0, 50, 100, 0, 10]);
    }

    #[test]
    fn a_cancelled_job_waits_for_no_room() {
        let should_retry = |cancel: bool| {
            let spec = from_value(json!({"image": "i", "command": ["c"], "cancel": cancel}));
            StoreTimeout::default().should_retry(&HarvestJob::new("j", spec.unwrap()), &Error::Full)
        };
        assert_eq!([false, true].map(should_retry), [true, false]);
    }
}
