//! Sets of instants, and the arithmetic on them.

use gleaner_units::{Duration, Instant, Span};

/// Sorted spans that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Intervals(Vec<Span>);

impl Intervals {
    pub fn spans(&self) -> &[Span] {
        &self.0
    }

    pub fn contains(&self, time: Instant) -> bool {
        self.0
            .get(self.0.partition_point(|span| span.until <= time))
            .is_some_and(|span| span.from <= time)
    }

    #[must_use]
    pub fn union(&self, other: &Self) -> Self {
        self.0.iter().chain(&other.0).copied().collect()
    }

    #[must_use]
    pub fn minus(&self, other: &Self) -> Self {
        let mut kept = Vec::new();
        for &span in &self.0 {
            let mut from = span.from;
            for hole in other.meeting(span) {
                kept.push(Span { from, until: hole.from });
                from = hole.until;
            }
            kept.push(Span { from, until: span.until });
        }
        kept.into_iter().collect()
    }

    #[must_use]
    pub fn within(&self, window: Span) -> Self {
        self.meeting(window).map(|span| clip(span, window)).collect()
    }

    /// Ends each span `by` earlier, and drops spans that become empty. A span that never ends is unchanged.
    #[must_use]
    pub fn ending_early(&self, by: Duration) -> Self {
        self.0.iter().map(|&span| Span { until: span.until.earlier_by(by), ..span }).collect()
    }

    fn meeting(&self, window: Span) -> impl Iterator<Item = Span> {
        let first = self.0.partition_point(|span| span.until <= window.from);
        self.0[first..].iter().copied().take_while(move |span| span.from < window.until)
    }
}

/// The part of a span that is in a window. It may be empty or run backwards.
pub(crate) fn clip(span: Span, window: Span) -> Span {
    Span { from: span.from.max(window.from), until: span.until.min(window.until) }
}

impl FromIterator<Span> for Intervals {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        let mut spans: Vec<_> = spans.into_iter().filter(|span| span.from < span.until).collect();
        // The stable sort merges runs that are already in order, as most are.
        spans.sort_by_key(|span| span.from);
        spans.dedup_by(|next, kept| {
            let joins = next.from <= kept.until;
            if joins {
                kept.until = kept.until.max(next.until);
            }
            joins
        });
        spans.shrink_to_fit();
        Self(spans)
    }
}

impl From<Span> for Intervals {
    fn from(span: Span) -> Self {
        Self::from_iter([span])
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn span(from: i64, until: i64) -> Span {
        Span { from: Instant::from_unix(from), until: Instant::from_unix(until) }
    }

    /// The model: one bit for each second.
    fn bits(spans: &[Span]) -> u64 {
        let seconds = spans.iter().flat_map(|span| span.from.as_unix()..span.until.as_unix());
        seconds.fold(0, |bits, second| bits | 1 << second)
    }

    fn is_tidy(Intervals(spans): &Intervals) -> bool {
        spans.iter().all(|span| span.from < span.until)
            && spans.windows(2).all(|pair| pair[0].until < pair[1].from)
    }

    fn any_span() -> impl Strategy<Value = Span> {
        (0..48_i64, -2..16_i64).prop_map(|(from, length)| span(from, from + length))
    }

    #[test]
    fn ending_early_drops_short_spans_and_spares_an_endless_one() {
        let open = Intervals::from_iter([span(0, 5), span(10, 20), span(30, i64::MAX)]);
        let early = open.ending_early(Duration::from_secs(5));
        assert_eq!(early.spans(), [span(10, 15), span(30, i64::MAX)]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn intervals_behave_as_sets_of_seconds(
            left in prop::collection::vec(any_span(), 0..8),
            right in prop::collection::vec(any_span(), 0..8),
            window in any_span(),
        ) {
            let (left_bits, right_bits) = (bits(&left), bits(&right));
            let (left, right) = (Intervals::from_iter(left), Intervals::from_iter(right));
            for (intervals, expected) in [
                (left.union(&right), left_bits | right_bits),
                (left.minus(&right), left_bits & !right_bits),
                (left.within(window), left_bits & bits(&[window])),
                (left.ending_early(Duration::from_secs(1)), left_bits & left_bits >> 1),
            ] {
                prop_assert!(is_tidy(&intervals));
                prop_assert_eq!(bits(intervals.spans()), expected);
            }
        }
    }
}
