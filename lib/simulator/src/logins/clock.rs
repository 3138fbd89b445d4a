//! Converts written times to instants, using the file's zone and its order of day and month.

use std::{cell::OnceCell, cmp::Ordering, ops::Range};

use gleaner_calendar::Zone;
use gleaner_units::Instant;
use jiff::{
    SignedDuration,
    civil::{Date, DateTime},
};

use super::{
    error::{Cause, Fault},
    sheet::Sheet,
    spelling::{Day, Written},
};

/// From 1971 to 2199. Exports write the epoch, or the year 9999, for "unknown".
const PLAUSIBLE: Range<i64> = 31_536_000..7_258_118_400;

/// How to read a date such as 03/04/2026.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DateOrder {
    DayFirst,
    MonthFirst,
}

pub(super) struct Clock<'a> {
    sheet: &'a Sheet<'a>,
    zone: Option<&'a Zone>,
    given: Option<DateOrder>,
    /// The date order inferred from the file, with the line that shows it. It is computed lazily, as most files never need it.
    inferred: OnceCell<Option<(DateOrder, usize)>>,
}

impl<'a> Clock<'a> {
    pub fn new(sheet: &'a Sheet<'a>, zone: Option<&'a Zone>, given: Option<DateOrder>) -> Self {
        Self { sheet, zone, given, inferred: OnceCell::new() }
    }

    pub fn instant(&self, column: &'static str, cell: &str) -> Result<Instant, Cause> {
        if cell.is_empty() {
            return Err(Cause::Empty(column));
        }
        self.resolve(cell).map_err(|fault| Cause::Time { column, value: cell.into(), fault })
    }

    fn resolve(&self, cell: &str) -> Result<Instant, Fault> {
        let is_number = || cell.replace(',', ".").parse::<f64>().is_ok();
        let unknown = || if is_number() { Fault::Number } else { Fault::Spelling };
        let seconds = match Written::read(cell).ok_or_else(unknown)? {
            Written::Exact(exact) => exact.as_second(),
            Written::Wall { day, time, offset } => {
                let wall = self.date(day)?.to_datetime(time);
                match offset {
                    Some(offset) => offset.to_timestamp(wall).map_err(|_| Fault::Year)?.as_second(),
                    None => in_zone(self.zone.unwrap_or(&Zone::UTC), wall)?.as_unix(),
                }
            }
        };
        PLAUSIBLE.contains(&seconds).then_some(Instant::from_unix(seconds)).ok_or(Fault::Year)
    }

    fn date(&self, day: Day) -> Result<Date, Fault> {
        let (year, month, day) = match day {
            Day::Known { year, month, day } => (year, month, day),
            Day::Either { year, first, second } if first == second || first.min(second) > 12 => {
                (year, first, second)
            }
            Day::Either { year, first, second } => match self.order(settled_by(day))? {
                DateOrder::DayFirst => (year, second, first),
                DateOrder::MonthFirst => (year, first, second),
            },
        };
        Date::new(year, month, day).map_err(|_| Fault::NoSuchDay)
    }

    /// Returns the file's date order. Fails if `own`, the order that the current date implies, contradicts it.
    fn order(&self, own: Option<DateOrder>) -> Result<DateOrder, Fault> {
        let (order, conflict) = if let Some(given) = self.given {
            (given, Fault::AgainstFlag)
        } else {
            let inferred = self.inferred.get_or_init(|| infer(self.sheet));
            let (order, line) = inferred.ok_or(Fault::EitherOrder)?;
            (order, Fault::AgainstLine(line))
        };
        if own.is_some_and(|own| own != order) { Err(conflict) } else { Ok(order) }
    }
}

fn infer(sheet: &Sheet) -> Option<(DateOrder, usize)> {
    sheet.rows().flatten().find_map(|row| {
        [row.login(), row.logout()].into_iter().find_map(|cell| match Written::read(cell)? {
            Written::Wall { day, .. } => Some((settled_by(day)?, row.line)),
            Written::Exact(_) => None,
        })
    })
}

fn settled_by(day: Day) -> Option<DateOrder> {
    match day {
        Day::Either { first: 13.., second: ..=12, .. } => Some(DateOrder::DayFirst),
        Day::Either { first: ..=12, second: 13.., .. } => Some(DateOrder::MonthFirst),
        _ => None,
    }
}

/// Converts a local time, and rejects one that a clock change skips or repeats. A zone reads such a time with the offset from
/// before the change, so the local time one hour later is not 3600 s away.
fn in_zone(zone: &Zone, wall: DateTime) -> Result<Instant, Fault> {
    let next = wall.saturating_add(SignedDuration::from_hours(1));
    let (instant, later) = zone.at(wall).zip(zone.at(next)).ok_or(Fault::Year)?;
    match later.since(instant).as_secs().cmp(&3_600) {
        Ordering::Less => Err(Fault::Skipped),
        Ordering::Equal => Ok(instant),
        Ordering::Greater => Err(Fault::Repeated),
    }
}
