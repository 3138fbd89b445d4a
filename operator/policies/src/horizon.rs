//! The span of time for which hours and prices are worked out.

use gleaner_planner::HORIZON;
use gleaner_units::{Duration, Instant, Span};

pub const DAY: Duration = Duration::from_mins(24 * 60);

/// Returns the span for which desktops are told their hours.
/// The span moves once a day, which costs one write a day for each desktop.
pub fn horizon(now: Instant) -> Span {
    let from =
        Instant::from_unix(now.as_unix() - now.as_unix().rem_euclid(DAY.as_secs().cast_signed()));
    Span { from, until: from + HORIZON }
}

pub fn until_the_horizon_moves(now: Instant) -> Duration {
    (horizon(now).from + DAY).since(now)
}
