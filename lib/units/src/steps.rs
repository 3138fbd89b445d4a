//! A value that changes at known times, such as a price or a limit.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Instant, Span};

/// A step function of time. The first value also applies before its own time. Without steps, the value is `T`'s default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Steps<T>(Arc<[(Instant, T)]>);

impl<T: Copy + Default + PartialEq> Steps<T> {
    pub fn always(value: T) -> Self {
        Self([(Instant::from_unix(0), value)].into())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Instant, T)> {
        self.0.iter().copied()
    }

    pub fn at(&self, time: Instant) -> T {
        self.0.get(self.index(time)).map(|step| step.1).unwrap_or_default()
    }

    /// Splits a span wherever the value changes, and returns each part with its value.
    pub fn over(&self, span: Span) -> impl Iterator<Item = (Span, T)> {
        let (mut index, mut from) = (self.index(span.from), span.from);
        std::iter::from_fn(move || {
            let value = self.0.get(index).map(|step| step.1).unwrap_or_default();
            index += 1;
            let until = self.0.get(index).map_or(span.until, |next| next.0.min(span.until));
            (from < span.until)
                .then(|| (Span { from: std::mem::replace(&mut from, until), until }, value))
        })
    }

    /// Returns the time of the first change after `time`, or [`Instant::NEVER`].
    pub fn next_change(&self, time: Instant) -> Instant {
        self.0.get(self.index(time) + 1).map_or(Instant::NEVER, |next| next.0)
    }

    fn index(&self, time: Instant) -> usize {
        self.0.partition_point(|step| step.0 <= time).saturating_sub(1)
    }
}

/// The steps must be in order of time.
impl<T: PartialEq> FromIterator<(Instant, T)> for Steps<T> {
    fn from_iter<I: IntoIterator<Item = (Instant, T)>>(steps: I) -> Self {
        let mut steps: Vec<_> = steps.into_iter().collect();
        steps.dedup_by(|next, kept| next.1 == kept.1);
        Self(steps.into())
    }
}

impl<T: Serialize> Serialize for Steps<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0[..].serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de> + PartialEq> Deserialize<'de> for Steps<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_step_has_always_been_and_the_last_never_ends() {
        let at = Instant::from_unix;
        let steps: Steps<u8> = [(at(10), 1), (at(15), 1), (at(20), 2)].into_iter().collect();
        let parts = steps.over(Span { from: at(0), until: at(99) });
        assert!(parts.map(|(part, value)| (part.until, value)).eq([(at(20), 1), (at(99), 2)]));
        assert_eq!([0, 20].map(|time| steps.next_change(at(time))), [at(20), Instant::NEVER]);
        assert_eq!(Steps::<u8>::default().at(at(5)), 0);
    }
}
