//! The events that share a UID, laid out in time with their overrides applied.

use std::{collections::BTreeMap, mem, ops::Range};

use gleaner_units::{Instant, Span};

use super::{
    CalendarError,
    budget::{Budget, Work},
    clock::{Mark, Moment, Stamp, Start},
    event::{Event, LocationId},
    value::Length,
};
use crate::{
    Intervals,
    intervals::clip,
    wall::{DAY, Wall},
};

/// The overrides of a series, by the occurrence that they replace.
type Overrides<'a> = BTreeMap<Mark, Vec<&'a Event<'a>>>;

/// A range of a series' occurrences that share the same length, location and shift.
struct Stretch<'a> {
    /// The occurrences' original start times.
    walls: Range<Wall>,
    /// The event that the occurrences copy: the series itself, or an override of "this and future" occurrences.
    template: &'a Event<'a>,
    /// How far the occurrences have moved, in seconds of local time.
    shift: i64,
}

/// The busy time of each location within a window.
pub(super) struct Layout<'a> {
    window: Span,
    busy: Vec<Vec<Span>>,
    budget: &'a Budget,
}

impl<'a> Layout<'a> {
    pub fn new(window: Span, locations: usize, budget: &'a Budget) -> Self {
        Self { window, busy: vec![Vec::new(); locations], budget }
    }

    pub fn take(&mut self, location: LocationId) -> Intervals {
        mem::take(&mut self.busy[location.0]).into_iter().collect()
    }

    pub fn add(&mut self, series: &[Event<'_>]) -> Result<(), CalendarError> {
        let mut parents = Vec::new();
        for event in series.iter().filter(|event| event.replaces.is_none()) {
            keep_latest(&mut parents, event);
        }
        let mut overrides = Overrides::new();
        for event in series {
            let Some(replaced) = &event.replaces else { continue };
            let mark = parents.first().unwrap_or(&event).start.mark(&replaced.occurrence);
            keep_latest(overrides.entry(mark).or_default(), event);
        }

        for &event in overrides.values().flatten().filter(|event| !event.is_cancelled) {
            if let Some(&parent) = parents.first() {
                let length = event.length(Some(parent));
                self.mark_busy(event.location, &event.start, event.start.first(), length);
                // On an override of one occurrence, a rule is only a copy of the parent's rule. On an override of "this and
                // future" occurrences, it may be a new pattern.
                let is_of_many = event.replaces.as_ref().is_some_and(|id| id.and_future);
                if is_of_many && !event.rules.is_empty() {
                    self.repeat(event, &Stretch::whole(event), &overrides)?;
                }
            } else {
                // Someone who is invited to part of a series is sent only that part.
                self.repeat(event, &Stretch::whole(event), &Overrides::new())?;
            }
        }
        let override_count = overrides.values().map(Vec::len).sum();
        for parent in parents {
            self.budget.spend(Work::Occurrence, override_count, parent.line)?;
            for stretch in stretches(parent, &overrides) {
                self.repeat(parent, &stretch, &overrides)?;
            }
        }
        Ok(())
    }

    /// Marks as busy the occurrences of one stretch that are neither excluded nor replaced.
    fn repeat(
        &mut self,
        event: &Event<'_>,
        stretch: &Stretch<'_>,
        overrides: &Overrides<'_>,
    ) -> Result<(), CalendarError> {
        let (Stretch { walls, template, shift }, start, budget) =
            (stretch, &event.start, self.budget);
        if template.is_cancelled {
            return Ok(());
        }
        let length = template.length(Some(event));
        let around = Wall::around(self.window);
        let from = walls.start.max(around.start - *shift - length.nominal());
        let until = walls.end.min(around.end - *shift);

        let mut occur = |moment: Moment, own_length: Option<Length>| {
            let is_gone = |mark| event.exclusions.contains(mark) || overrides.contains_key(mark);
            if walls.contains(&moment.wall) && !moment.marks().iter().any(is_gone) {
                let moved = if *shift == 0 { moment } else { start.moment(moment.wall + *shift) };
                self.mark_busy(template.location, start, moved, own_length.unwrap_or(length));
            }
        };

        // DTSTART is an occurrence even if no rule yields it. In that case it does not count towards COUNT.
        budget.spend(Work::Occurrence, 1 + event.extras.len(), event.line)?;
        occur(start.first(), None);
        for &(moment, own_length) in &event.extras {
            occur(moment, own_length);
        }
        for rule in &event.rules {
            budget.spend(Work::Occurrence, 1, rule.line)?;
            let cutoff = rule.until.map_or(Instant::NEVER, |until| start.cutoff(until));
            for wall in
                rule.expand(start.time.wall, from..until.min(Wall::at(cutoff, DAY)), budget)?
            {
                let moment = start.moment(wall);
                if moment.instant < cutoff {
                    occur(moment, None);
                }
            }
        }
        Ok(())
    }

    fn mark_busy(&mut self, location: LocationId, start: &Start, from: Moment, length: Length) {
        let after_days = match length.days {
            0 => from.instant,
            days => start.clock.instant(from.wall + days * DAY),
        };
        let until = Instant::from_unix(after_days.as_unix() + length.seconds);
        let span = clip(Span { from: from.instant, until }, self.window);
        if span.from < span.until {
            self.busy[location.0].push(span);
        }
    }
}

impl<'a> Stretch<'a> {
    fn whole(event: &'a Event<'a>) -> Self {
        Self { walls: Wall::FIRST..Wall::LAST, template: event, shift: 0 }
    }
}

/// Keeps the events with the highest SEQUENCE. All that tie are kept, since
/// some timetabling systems give one UID to all the classes of a course.
fn keep_latest<'a>(kept: &mut Vec<&'a Event<'a>>, event: &'a Event<'a>) {
    if kept.first().is_some_and(|first| first.sequence < event.sequence) {
        kept.clear();
    }
    if kept.first().is_none_or(|first| first.sequence == event.sequence) {
        kept.push(event);
    }
}

/// Cuts a series at each override of "this and future" occurrences.
fn stretches<'a>(parent: &'a Event<'a>, overrides: &Overrides<'a>) -> Vec<Stretch<'a>> {
    let cut = |&template: &&'a Event<'a>| {
        let replaced = template.replaces.as_ref().filter(|replaced| replaced.and_future)?;
        let from = parent.start.occurrence(&replaced.occurrence).wall;
        let Start { time, clock } = &template.start;
        let moved =
            Stamp { time: *time, clock: (!template.start.is_date()).then(|| clock.clone()) };
        Some(Stretch {
            walls: from..Wall::LAST,
            template,
            shift: parent.start.read(&moved).wall - from,
        })
    };
    let mut stretches = vec![Stretch::whole(parent)];
    stretches.extend(overrides.values().flatten().filter_map(cut));
    stretches.sort_by_key(|stretch| stretch.walls.start);
    let starts: Vec<_> = stretches.iter().map(|stretch| stretch.walls.start).collect();
    for stretch in &mut stretches {
        let next = starts.partition_point(|&start| start <= stretch.walls.start);
        stretch.walls.end = starts.get(next).copied().unwrap_or(Wall::LAST);
    }
    stretches
}
