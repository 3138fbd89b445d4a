//! Expands a recurrence rule into local times.
//!
//! A rule visits every INTERVAL-th period, and its times in one period do not depend on other periods. So expansion can begin at
//! the time of interest, unless the rule has a COUNT. Even then, earlier occurrences are only counted, and not listed.

use std::ops::Range;

use jiff::civil::Date;

use super::{
    CalendarError,
    budget::{Budget, Work},
    rule::{Frequency, Rule},
};
use crate::wall::{DAY, HOUR, MINUTE, WEEK, Wall};

/// The times of one period, in order: each base with each offset added.
#[derive(Clone, Copy)]
struct Times<'a> {
    bases: &'a [Wall],
    offsets: &'a [i64],
}

impl Times<'_> {
    fn len(self) -> usize {
        self.bases.len() * self.offsets.len()
    }

    fn get(self, index: usize) -> Wall {
        self.bases[index / self.offsets.len()] + self.offsets[index % self.offsets.len()]
    }

    fn count_before(self, time: Wall) -> usize {
        let begun = self.bases.partition_point(|&base| base < time);
        let Some(last) = begun.checked_sub(1) else { return 0 };
        let in_last = self.offsets.partition_point(|&offset| self.bases[last] + offset < time);
        last * self.offsets.len() + in_last
    }

    /// Returns the times that a BYSETPOS selects.
    fn at(self, positions: &[i16]) -> Vec<Wall> {
        let index = |&position: &i16| match usize::try_from(position - 1) {
            Ok(index) => (index < self.len()).then_some(index),
            Err(_) => self.len().checked_sub(position.unsigned_abs().into()),
        };
        let mut chosen: Vec<_> = positions.iter().filter_map(index).map(|i| self.get(i)).collect();
        chosen.sort_unstable();
        chosen.dedup();
        chosen
    }
}

impl Rule {
    /// Returns the occurrences within `wanted` of a series that begins at `start`, in order.
    pub fn expand(
        &self,
        start: Wall,
        wanted: Range<Wall>,
        budget: &Budget,
    ) -> Result<Vec<Wall>, CalendarError> {
        let spend = |work, count| budget.spend(work, count, self.line);
        let (from, until) = (wanted.start.max(start).bounded(), wanted.end.bounded());
        if from >= until {
            return Ok(Vec::new());
        }
        let times = self.clock_parts().iter().map(|part| part.0.len().max(1)).product();
        spend(Work::Candidate, times)?;
        let offsets = self.offsets();

        // Visit 0 is the period that contains `start`.
        let origin = self.period_of(start);
        let visit_from = |time| (self.period_of(time) - origin + self.interval - 1) / self.interval;
        let (first_wanted, last_wanted) = (visit_from(from), visit_from(until));
        let most = unsigned(last_wanted + 1).saturating_mul(self.most_bases() * offsets.len());
        let count = self.count.filter(|&count| count < most);
        let mut visit = if count.is_some() { 0 } else { first_wanted };
        let mut left = count.unwrap_or(usize::MAX);

        let (mut found, mut bases) = (Vec::new(), Vec::new());
        while visit <= last_wanted && left > 0 {
            spend(Work::Period, 1)?;
            let period = origin + visit * self.interval;
            let period = self.start_of(period)..self.start_of(period + 1);
            if let Some(resume) = self.excluded_until(period.start) {
                visit = visit_from(resume).max(visit + 1);
                continue;
            }
            let tried = self.fill(&mut bases, period);
            spend(Work::Candidate, tried + self.positions.len())?;
            let mut times = Times { bases: &bases, offsets: &offsets };
            let chosen = times.at(&self.positions);
            if !self.positions.is_empty() {
                times = Times { bases: &chosen, offsets: &[0] };
            }

            let first = if visit == 0 { times.count_before(start) } else { 0 };
            let counted = left.min(times.len() - first);
            let indices = times.count_before(from)..times.count_before(until).min(first + counted);
            spend(Work::Occurrence, indices.len())?;
            found.extend(indices.map(|index| times.get(index)));
            left -= counted;
            visit += 1;

            if visit < first_wanted && self.is_regular() {
                let passed = unsigned(first_wanted - visit).saturating_mul(times.len());
                (visit, left) = (first_wanted, left.saturating_sub(passed));
            }
        }
        Ok(found)
    }

    /// Returns the number of the period that contains `time`. All periods are numbered, even those that the rule skips.
    fn period_of(&self, time: Wall) -> i64 {
        match self.frequency {
            Frequency::Every(length) => (time - self.start_of(0)).div_euclid(length),
            Frequency::Monthly => {
                let date = time.date();
                i64::from(date.year()) * 12 + i64::from(date.month() - 1)
            }
            Frequency::Yearly => time.date().year().into(),
        }
    }

    fn start_of(&self, period: i64) -> Wall {
        let first_of = |year: i64, month: i64| {
            Date::new(year.try_into().ok()?, month.try_into().ok()?, 1).ok().map(Wall::from)
        };
        match self.frequency {
            Frequency::Every(length) => self.start_of_week(Wall::EPOCH) + period * length,
            Frequency::Monthly => first_of(period / 12, period % 12 + 1).unwrap_or(Wall::LAST),
            Frequency::Yearly => first_of(period, 1).unwrap_or(Wall::LAST),
        }
    }

    fn start_of_week(&self, day: Wall) -> Wall {
        day - (day.weekday() - self.week_start).rem_euclid(7) * DAY
    }

    /// Returns BYHOUR, BYMINUTE and BYSECOND, each with its unit and the next larger unit.
    fn clock_parts(&self) -> [(&[i16], i64, i64); 3] {
        [(&self.hours, HOUR, DAY), (&self.minutes, MINUTE, HOUR), (&self.seconds, 1, MINUTE)]
    }

    /// Whether a BY part in this unit expands a period into several times. Otherwise the part filters the periods.
    fn expands(&self, unit: i64) -> bool {
        self.frequency > Frequency::Every(unit)
    }

    /// The seconds from a base to each of its times.
    fn offsets(&self) -> Vec<i64> {
        let parts = self.clock_parts().into_iter().filter(|&(_, unit, _)| self.expands(unit));
        parts.fold(vec![0], |offsets, (list, unit, whole)| {
            // The wall clock has no second 60.
            let steps = list.iter().map(|&n| i64::from(n) * unit).filter(|&step| step < whole);
            offsets.iter().flat_map(|offset| steps.clone().map(move |step| offset + step)).collect()
        })
    }

    fn most_bases(&self) -> usize {
        match self.frequency {
            Frequency::Yearly => 366,
            Frequency::Monthly => 31,
            Frequency::Every(WEEK) => 7,
            Frequency::Every(_) => 1,
        }
    }

    /// Whether every period has the same number of occurrences.
    fn is_regular(&self) -> bool {
        let by_date = [&self.months, &self.weeks, &self.year_days, &self.month_days];
        let filters = |(list, unit, _): (&[i16], _, _)| !list.is_empty() && !self.expands(unit);
        self.frequency < Frequency::Monthly
            && by_date.iter().all(|list| list.is_empty())
            && (self.weekdays.is_empty() || self.expands(DAY))
            && !self.clock_parts().into_iter().any(filters)
    }

    /// If a period of a day or less is excluded by its day, hour, minute or second, returns the end of that unit.
    fn excluded_until(&self, period: Wall) -> Option<Wall> {
        if self.expands(DAY) {
            return None;
        }
        let day = period.floor(DAY);
        if !self.admits(day, day.date()) {
            return Some(day + DAY);
        }
        let (_, unit, _) = self.clock_parts().into_iter().find(|&(list, unit, whole)| {
            let shown = i16::try_from(period.time_of_day() % whole / unit);
            !self.expands(unit) && !shown.is_ok_and(|shown| allows(list, &[shown]))
        })?;
        Some(period.floor(unit) + unit)
    }

    /// Fills `bases` for a period that is not excluded, and returns how many days were tested. The bases are the period's
    /// matching days, or its start if the period is a day or less.
    fn fill(&self, bases: &mut Vec<Wall>, period: Range<Wall>) -> usize {
        bases.clear();
        if !self.expands(DAY) {
            bases.push(period.start);
            return 1;
        }
        let (mut day, mut tried) = (period.start, 0);
        while day < period.end {
            let date = day.date();
            if self.admits(day, date) {
                bases.push(day);
            }
            let is_in_month = allows(&self.months, &[date.month().into()]);
            let passed = if is_in_month { 0 } else { date.days_in_month() - date.day() };
            day = day + i64::from(passed + 1) * DAY;
            tried += 1;
        }
        tried
    }

    fn admits(&self, day: Wall, date: Date) -> bool {
        let in_month = || (date.day().into(), date.days_in_month().into());
        let in_year = |date: Date| (date.day_of_year(), date.days_in_year());
        let by_weekday = || {
            let has = |nth| self.weekdays.binary_search(&(day.weekday(), nth)).is_ok();
            let by_month = self.frequency == Frequency::Monthly || !self.months.is_empty();
            let place = || if by_month { in_month() } else { in_year(date) };
            has(0)
                || (self.frequency >= Frequency::Monthly && ranks(place(), 7).into_iter().any(has))
        };
        // A week belongs to the year that has its fourth day.
        let fourth = || (self.start_of_week(day) + 3 * DAY).date();
        (self.weekdays.is_empty() || by_weekday())
            && allows(&self.months, &[date.month().into()])
            && (self.month_days.is_empty() || allows(&self.month_days, &ranks(in_month(), 1)))
            && (self.year_days.is_empty() || allows(&self.year_days, &ranks(in_year(date), 1)))
            && (self.weeks.is_empty() || allows(&self.weeks, &ranks(in_year(fourth()), 7)))
    }
}

fn allows(list: &[i16], values: &[i16]) -> bool {
    list.is_empty() || values.iter().any(|value| list.binary_search(value).is_ok())
}

/// Returns a day's position among the days that are `step` apart: counted from the start, and negatively from the end.
fn ranks((day, days): (i16, i16), step: i16) -> [i16; 2] {
    [(day - 1) / step + 1, -((days - day) / step + 1)]
}

fn unsigned(visits: i64) -> usize {
    visits.try_into().unwrap_or(usize::MAX)
}
