//! Limits how long a job that has ended waits for a full store to accept its outputs.

use std::time::{Duration, Instant};

use gleaner_crds::HarvestJob;
use gleaner_store::files::Error;
use parking_lot::Mutex;

/// Equal to the time for which a launcher waits for the store.
const LIMIT: Duration = Duration::from_mins(10);
/// A waiting job retries every second. So if the store has not been found full for this long, it has had room in between.
const RESET_AFTER: Duration = Duration::from_mins(1);

/// When the store was first and last found full.
#[derive(Default)]
pub struct StoreTimeout(Mutex<Option<(Instant, Instant)>>);

impl StoreTimeout {
    /// Whether to retry after this error. Otherwise the job ends without its outputs.
    pub fn should_retry(&self, job: &HarvestJob, error: &Error) -> bool {
        match error {
            error if error.needs_administrator() => {
                !job.spec.cancel && self.full_for(Instant::now()) < LIMIT
            }
            error => error.is_transient(),
        }
    }

    fn full_for(&self, now: Instant) -> Duration {
        let mut period = self.0.lock();
        let first =
            period.filter(|&(_, last)| now < last + RESET_AFTER).map_or(now, |(first, _)| first);
        *period = Some((first, now));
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
