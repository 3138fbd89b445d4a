//! Converts the hours in policies to spans of time.

use gleaner_calendar::{Hours, Intervals, Written, Zone};
use gleaner_units::{Span, Steps};

/// Why a policy's hours or calendar cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScheduleError {
    pub reason: &'static str,
    pub cause: String,
}

/// Parses the name of a time zone. The default is UTC.
pub fn zone(name: Option<&str>) -> Result<Zone, ScheduleError> {
    name.map_or(Ok(Zone::UTC), str::parse).map_err(|cause| ScheduleError {
        reason: "UnknownTimeZone",
        cause: format!("timeZone: {cause}"),
    })
}

/// Returns the union of the listed hours within the horizon. `field` is the list's path in the manifest, for error messages.
pub fn intervals(
    field: &str,
    list: &[gleaner_crds::Hours],
    zone: &Zone,
    horizon: Span,
) -> Result<Intervals, ScheduleError> {
    list.iter().enumerate().try_fold(Intervals::default(), |all, (index, hours)| {
        let invalid = |cause| ScheduleError {
            reason: "InvalidHours",
            cause: format!("{field}[{index}].{cause}"),
        };
        Ok(all.union(&Hours::parse(written(hours)).map_err(invalid)?.intervals(zone, horizon)))
    })
}

/// Returns a value over time. It is the value of the first period that contains the time, and otherwise `usual`.
/// Past the horizon it is always `usual`.
pub fn steps<'a, T: Copy + PartialEq>(
    (field, usual): (&str, T),
    periods: impl Iterator<Item = (&'a [gleaner_crds::Hours], T)>,
    zone: &Zone,
    horizon: Span,
) -> Result<Steps<T>, ScheduleError> {
    let read = |(index, (hours, value))| {
        Ok((intervals(&format!("{field}[{index}].hours"), hours, zone, horizon)?, value))
    };
    let periods: Vec<_> = periods.enumerate().map(read).collect::<Result<_, ScheduleError>>()?;
    let spans = periods.iter().flat_map(|(times, _)| times.spans());
    let mut edges: Vec<_> = spans.flat_map(|span| [span.from, span.until]).collect();
    edges.push(horizon.from);
    edges.sort_unstable();
    let at = |time| periods.iter().find(|(times, _)| times.contains(time)).map_or(usual, |it| it.1);
    Ok(edges.into_iter().map(|edge| (edge, at(edge))).collect())
}

fn written(hours: &gleaner_crds::Hours) -> Written<'_> {
    let gleaner_crds::Hours { days, from, to, start, end } = hours;
    let [days, from, to, start, end] = [days, from, to, start, end].map(Option::as_deref);
    Written { days, from, to, start, end }
}
