//! How much of their walltimes each namespace's jobs have used.

use std::collections::BTreeMap;

use gleaner_units::{Duration, Percent};
use serde::{Deserialize, Serialize};

const TENTHS: usize = 10;
/// The factor by which the counts decay at each new job, so that about the last 200 jobs matter.
const DECAY_FACTOR: f32 = 0.995;
/// The prior: this many imaginary jobs that used their whole walltime. It dominates until real jobs show otherwise.
const PRIOR: f32 = 2.0;
const MOST_NAMESPACES: usize = 2_000;

/// How many jobs ended in each tenth of their walltime.
type Counts = [f32; TENTHS];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runs {
    namespaces: BTreeMap<String, Namespace>,
    recorded: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Namespace {
    /// Counts by the base-2 logarithm of the walltime, so that short trials do not affect the prediction for long runs.
    bands: BTreeMap<u32, Counts>,
    /// The value of `recorded` at the namespace's last job. The least recently used namespace is evicted first.
    last: u64,
}

impl Runs {
    pub fn record(&mut self, namespace: &str, walltime: Duration, ran: Duration) {
        self.recorded += 1;
        let own = self.namespaces.entry(namespace.to_owned()).or_default();
        own.last = self.recorded;
        let counts = own.bands.entry(band(walltime)).or_default();
        let tenth = ran.as_secs().saturating_sub(1).saturating_mul(10) / walltime.as_secs().max(1);
        *counts = counts.map(|count| count * DECAY_FACTOR);
        counts[usize::try_from(tenth).unwrap_or(TENTHS).min(TENTHS - 1)] += 1.0;
        if self.namespaces.len() > MOST_NAMESPACES {
            let oldest = self.namespaces.values().map(|namespace| namespace.last).min();
            self.namespaces.retain(|_, namespace| Some(namespace.last) != oldest);
        }
    }

    /// Returns `N` equally likely shares of its walltime that a job will use, in ascending order and rounded up to tenths.
    #[expect(clippy::cast_precision_loss, reason = "there are only a few")]
    pub fn usage<const N: usize>(&self, namespace: &str, walltime: Duration) -> [Percent; N] {
        let known = self.namespaces.get(namespace).and_then(|own| own.bands.get(&band(walltime)));
        let mut counts = known.copied().unwrap_or_default();
        counts[TENTHS - 1] += PRIOR;
        let total: f32 = counts.iter().sum();
        std::array::from_fn(|index| {
            let mut left = total * (index as f32 + 0.5) / N as f32;
            let mut tenths = counts.iter().zip(1..).skip_while(|&(count, _)| {
                left -= count;
                left > 0.0
            });
            tenths.next().map_or(Percent::ALL, |(_, tenths)| Percent::from_whole(10 * tenths))
        })
    }
}

fn band(walltime: Duration) -> u32 {
    walltime.as_secs().max(1).ilog2()
}
