//! The last few measurements of one peer, and the reading that is reported from them.

use std::collections::VecDeque;

use gleaner_crds::{Reading, Written};
use gleaner_units::{Bandwidth, Latency};

/// How many samples are kept. The best one counts, since other traffic can only make a measurement worse.
const KEPT: usize = 3;
/// Smaller changes are not reported.
const LATENCY_JITTER_MICROS: u64 = 150;
const BANDWIDTH_JITTER_PERCENT: u64 = 10;

#[derive(Default)]
pub struct Samples {
    latencies: VecDeque<Latency>,
    bandwidths: VecDeque<Bandwidth>,
}

impl Samples {
    /// Starts from the reading that an earlier agent reported. Its bandwidth counts as two samples, so it needs no confirmation.
    pub fn from_reported(reported: Option<&Reading>) -> Self {
        let latencies = reported.map(|it| it.latency.0).into_iter().collect();
        let bandwidths =
            reported.and_then(|it| it.bandwidth).into_iter().flat_map(|it| [it.0; 2]).collect();
        Self { latencies, bandwidths }
    }

    pub fn add(&mut self, latency: Latency, bandwidth: Option<Bandwidth>) {
        keep(&mut self.latencies, latency);
        if let Some(bandwidth) = bandwidth {
            keep(&mut self.bandwidths, bandwidth);
        }
    }

    /// Whether to measure the bandwidth: until there are two samples, and while the last is under 80% of the best.
    pub fn wants_bandwidth(&self) -> bool {
        let best = self.bandwidths.iter().max().map(|best| best.percent(80));
        self.bandwidths.len() < 2 || self.bandwidths.back().copied() < best
    }

    /// Returns the reading to report. Each figure in `reported` is kept unless it has clearly changed.
    pub fn reading(&self, peer: &str, reported: Option<&Reading>) -> Option<Reading> {
        let latency = self.latencies.iter().min()?.rounded();
        let bandwidth = self.bandwidths.iter().max().map(|best| best.rounded());
        let same_latency = reported.map(|it| it.latency.0).filter(|old| {
            old.as_micros().abs_diff(latency.as_micros())
                <= LATENCY_JITTER_MICROS.max(old.as_micros() / 4)
        });
        let same_bandwidth = reported.and_then(|it| it.bandwidth).map(|it| it.0).filter(|old| {
            let jitter = old.percent(BANDWIDTH_JITTER_PERCENT).as_bits();
            bandwidth.is_none_or(|new| old.as_bits().abs_diff(new.as_bits()) <= jitter)
        });
        Some(Reading {
            peer: peer.to_owned(),
            latency: Written(same_latency.unwrap_or(latency)),
            bandwidth: same_bandwidth.or(bandwidth).map(Written),
        })
    }
}

fn keep<T>(samples: &mut VecDeque<T>, sample: T) {
    if samples.len() == KEPT {
        samples.pop_front();
    }
    samples.push_back(sample);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns, after each measurement, the reported reading and whether another bandwidth sample is wanted.
    fn follow(megabits: &[u64]) -> Vec<(String, bool)> {
        let (mut samples, mut reported) = (Samples::default(), None);
        let visit = |&megabits: &u64| {
            samples.add(
                Latency::from_micros(100 + megabits / 10),
                Some(Bandwidth::from_megabits(megabits)),
            );
            reported = samples.reading("peer", reported.as_ref());
            let Reading { latency, bandwidth, .. } = reported.as_ref().unwrap();
            (format!("{} {}", latency.0, bandwidth.unwrap().0), samples.wants_bandwidth())
        };
        megabits.iter().map(visit).collect()
    }

    #[test]
    fn noise_and_one_busy_moment_change_nothing() {
        let seen = follow(&[940, 910, 400, 960, 900]);
        assert!(seen.iter().all(|(reported, _)| reported == "190us 940M"), "{seen:?}");
        assert_eq!(
            seen.iter().map(|it| it.1).collect::<Vec<_>>(),
            [true, false, true, false, false]
        );
    }

    #[test]
    fn a_fall_is_looked_into_until_it_is_believed() {
        let seen = follow(&[940, 940, 94, 94, 94]);
        assert_eq!(seen[3..], [("190us 940M".to_owned(), true), ("190us 94M".to_owned(), false)]);
    }
}
