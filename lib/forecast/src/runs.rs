//! How much of their walltimes each namespace's jobs have used.

use std::collections::BTreeMap;

use gleaner_units::{Duration, Percent};
use serde::{Deserialize, Serialize};

const TENTHS: usize = 10;
/// What is left of the counts at each new job, so that the last two hundred or so matter.
const KEPT: f32 = 0.995;
/// As if so many jobs had used all of their walltimes, which is assumed until others show otherwise.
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
    /// By the power of two of the walltime, so that short trials say nothing of long runs.
    bands: BTreeMap<u32, Counts>,
    /// The number of its last record.
    last: u64,
}

impl Runs {
    pub fn record(&mut self, namespace: &str, walltime: Duration, ran: Duration) {
        self.recorded += 1;
        let own = self.namespaces.entry(namespace.to_owned()).or_default();
        own.last = self.recorded;
        let counts = own.bands.entry(band(walltime)).or_default();
        let tenth = ran.as_secs().saturating_sub(1).saturating_mul(10) / walltime.as_secs().max(1);
        *counts = counts.map(|count| count * KEPT);
        counts[usize::try_from(tenth).unwrap_or(TENTHS).min(TENTHS - 1)] += 1.0;
        if self.namespaces.len() > MOST_NAMESPACES {
            let oldest = self.namespaces.values().map(|namespace| namespace.last).min();
            self.namespaces.retain(|_, namespace| Some(namespace.last) != oldest);
        }
    }

    /// Shares of its walltime that a job is equally likely to use, in order and rounded up.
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
