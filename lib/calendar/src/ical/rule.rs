//! An RRULE, validated, and with defaults filled in from its event's start.

use super::{
    CalendarError,
    budget::{Budget, Work},
    component::Component,
    error::Cause,
    value::{Form, Time},
};
use crate::wall::{DAY, HOUR, MINUTE, WEEK, digits};

const WEEKDAYS: [&str; 7] = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"];

/// The length of a rule's periods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Frequency {
    /// This many seconds of local time, up to a week.
    Every(i64),
    Monthly,
    #[default]
    Yearly,
}

/// The sorted values of a BY part, which is empty if the rule has no such part.
pub(super) type List<T = i16> = Box<[T]>;

#[derive(Debug, Default)]
pub(super) struct Rule {
    pub line: usize,
    pub frequency: Frequency,
    pub interval: i64,
    pub count: Option<usize>,
    /// The caller applies UNTIL, because interpreting it requires a time zone.
    pub until: Option<Time>,
    /// Days after Monday.
    pub week_start: i64,
    pub months: List,
    pub weeks: List,
    pub year_days: List,
    pub month_days: List,
    /// BYDAY: each weekday as days after Monday, with its ordinal in the month or year, or 0 for every such day.
    pub weekdays: List<(i64, i16)>,
    pub hours: List,
    pub minutes: List,
    pub seconds: List,
    pub positions: List,
}

impl Rule {
    /// The rules of a component that starts at `start`.
    pub fn all(
        component: &Component<'_>,
        start: Time,
        budget: &Budget,
    ) -> Result<Box<[Self]>, CalendarError> {
        let mut rules = Vec::new();
        for line in component.all("RRULE") {
            budget.spend(Work::Definition, 1, line.number)?;
            let text = line.value()?.to_ascii_uppercase();
            // Some exporters write an empty RRULE for every event.
            if !text.is_empty() {
                let rule = Self::parse(&text).map_err(|cause| cause.on(line.number))?;
                rules.push(Self { line: line.number, ..rule.completed(start) });
            }
        }
        Ok(rules.into())
    }

    fn parse(text: &str) -> Result<Self, Cause> {
        let mut rule = Self { interval: 1, ..Self::default() };
        let mut seen = Vec::new();
        let parts = text.split(';').map(str::trim);
        for part in parts.filter(|part| !part.is_empty() && !part.starts_with("X-")) {
            let (name, value) = part.split_once('=').unwrap_or((part, ""));
            if seen.contains(&name) {
                return Err(Cause::BadRule(part.into(), "the only part of its kind"));
            }
            rule.set(name, value).map_err(|expected| Cause::BadRule(part.into(), expected))?;
            seen.push(name);
        }
        if !seen.contains(&"FREQ") {
            return Err(Cause::Missing("RRULE", "FREQ"));
        }
        if rule.frequency < Frequency::Monthly && rule.weekdays.iter().any(|&(_, nth)| nth != 0) {
            let expected = "allowed to number its days unless FREQ is MONTHLY or YEARLY";
            return Err(Cause::BadRule("BYDAY".into(), expected));
        }
        Ok(rule)
    }

    /// Parses one part of the rule. The error says what was expected.
    fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        const POSITIVE: &str = "a whole number of 1 or more";
        let between =
            |least, most| list(value, |n| digits(n).filter(|n| (least..=most).contains(n)));
        let places = |most| list(value, |text| place(text, most));
        match name {
            "FREQ" => self.frequency = frequency(value).ok_or("a frequency such as WEEKLY")?,
            "INTERVAL" => {
                self.interval = digits::<u32>(value).filter(|&n| n > 0).ok_or(POSITIVE)?.into();
            }
            "COUNT" => self.count = Some(digits(value).filter(|&n| n > 0).ok_or(POSITIVE)?),
            "UNTIL" => self.until = Some(Time::parse(value).ok_or(Time::EXPECTED)?),
            "WKST" => self.week_start = weekday(value).ok_or("a day such as MO")?,
            "BYMONTH" => self.months = between(1, 12).ok_or("a list of months from 1 to 12")?,
            "BYWEEKNO" => self.weeks = places(53).ok_or("a list of weeks from 1 to 53")?,
            "BYYEARDAY" => self.year_days = places(366).ok_or("a list of days from 1 to 366")?,
            "BYMONTHDAY" => self.month_days = places(31).ok_or("a list of days from 1 to 31")?,
            "BYDAY" => {
                self.weekdays = list(value, nth_weekday).ok_or("a list such as MO,WE or -1FR")?;
            }
            "BYHOUR" => self.hours = between(0, 23).ok_or("a list of hours from 0 to 23")?,
            "BYMINUTE" => self.minutes = between(0, 59).ok_or("a list of minutes from 0 to 59")?,
            "BYSECOND" => self.seconds = between(0, 60).ok_or("a list of seconds from 0 to 60")?,
            "BYSETPOS" => {
                self.positions = places(366).ok_or("a list of positions from 1 to 366")?;
            }
            // RFC 7529's names for the default behaviour.
            "RSCALE" if value == "GREGORIAN" => {}
            "SKIP" if value == "OMIT" => {}
            _ => return Err("a part that RFC 5545 defines"),
        }
        Ok(())
    }

    /// Fills in the BY parts that the rule omits, from the event's start.
    fn completed(mut self, start: Time) -> Self {
        let civil = start.wall.civil();
        let only = |value: i8| List::from([value.into()]);
        let by_date = [&self.weeks, &self.year_days, &self.month_days];
        if self.weekdays.is_empty() && by_date.iter().all(|list| list.is_empty()) {
            match self.frequency {
                Frequency::Yearly if self.months.is_empty() => {
                    (self.months, self.month_days) = (only(civil.month()), only(civil.day()));
                }
                Frequency::Yearly | Frequency::Monthly => self.month_days = only(civil.day()),
                Frequency::Every(WEEK) => self.weekdays = [(start.wall.weekday(), 0)].into(),
                Frequency::Every(_) => {}
            }
        }
        for (unit, list, value) in [
            (HOUR, &mut self.hours, civil.hour()),
            (MINUTE, &mut self.minutes, civil.minute()),
            (1, &mut self.seconds, civil.second()),
        ] {
            let is_omitted = list.is_empty() && self.frequency > Frequency::Every(unit);
            // A rule for an all-day event cannot set the time of day.
            if is_omitted || start.form == Form::Date {
                *list = only(value);
            }
        }
        self
    }
}

fn frequency(text: &str) -> Option<Frequency> {
    Some(match text {
        "SECONDLY" => Frequency::Every(1),
        "MINUTELY" => Frequency::Every(MINUTE),
        "HOURLY" => Frequency::Every(HOUR),
        "DAILY" => Frequency::Every(DAY),
        "WEEKLY" => Frequency::Every(WEEK),
        "MONTHLY" => Frequency::Monthly,
        "YEARLY" => Frequency::Yearly,
        _ => return None,
    })
}

fn list<T: Ord>(text: &str, item: impl Fn(&str) -> Option<T>) -> Option<List<T>> {
    let mut items = text.split(',').map(|text| item(text.trim())).collect::<Option<Vec<_>>>()?;
    items.sort_unstable();
    items.dedup();
    Some(items.into())
}

/// Parses a position, counted from 1, or backwards from -1.
fn place(text: &str, most: i16) -> Option<i16> {
    text.parse().ok().filter(|place| *place != 0 && (-most..=most).contains(place))
}

fn weekday(text: &str) -> Option<i64> {
    (0..).zip(WEEKDAYS).find_map(|(day, name)| (name == text).then_some(day))
}

fn nth_weekday(text: &str) -> Option<(i64, i16)> {
    let (nth, day) = text.split_at_checked(text.len().checked_sub(2)?)?;
    Some((weekday(day)?, if nth.is_empty() { 0 } else { place(nth, 53)? }))
}
