//! Resolves the time zone of each time in a calendar.

use std::{collections::HashMap, rc::Rc};

use gleaner_units::Span;

use super::{
    CalendarError,
    budget::{Budget, Work},
    clock::{Clock, Stamp, Start},
    component::Component,
    error::Cause,
    line::Line,
    value::{Form, unescape},
    vtimezone::DefinedZone,
};
use crate::{
    Zone,
    wall::{DAY, Wall},
};

pub(super) struct Zones<'a> {
    utc: Rc<Clock>,
    /// The caller's zone for floating times.
    given: Option<Rc<Clock>>,
    assumed_utc: Option<usize>,
    horizon: Wall,
    budget: &'a Budget,
    /// Parsed VTIMEZONEs, keyed by their lines, because a file of many VCALENDARs repeats a zone in each.
    defined: HashMap<Vec<&'a str>, Rc<Clock>>,
    scope: Scope<'a>,
}

/// The zones of one VCALENDAR.
#[derive(Default)]
struct Scope<'a> {
    /// The VTIMEZONEs, by normalised TZID.
    definitions: HashMap<String, &'a Component<'a>>,
    /// The zones resolved so far, by TZID as written.
    resolved: HashMap<&'a str, Rc<Clock>>,
    /// The X-WR-TIMEZONE, which is resolved only if there is a floating time.
    default: Option<&'a Line<'a>>,
    floating: Option<Rc<Clock>>,
}

impl<'a> Zones<'a> {
    pub fn new(given: Option<&Zone>, window: Span, budget: &'a Budget) -> Self {
        Self {
            utc: Rc::new(Clock::Named(Zone::UTC)),
            given: given.map(|zone| Rc::new(Clock::Named(zone.clone()))),
            assumed_utc: None,
            // An override can bring later occurrences forward into the window.
            horizon: Wall::around(window).end + 366 * DAY,
            budget,
            defined: HashMap::new(),
            scope: Scope::default(),
        }
    }

    pub fn assumed_utc(&self) -> Option<usize> {
        self.assumed_utc
    }

    pub fn enter(&mut self, calendar: &'a Component<'a>) -> Result<(), CalendarError> {
        let default = calendar.all("X-WR-TIMEZONE").find(|line| !line.times().is_empty());
        self.scope = Scope { default, floating: self.given.clone(), ..Scope::default() };
        for definition in calendar.children("VTIMEZONE") {
            self.scope.definitions.insert(key(definition.required("TZID")?.value()?), definition);
        }
        Ok(())
    }

    /// Returns a reader of the times on a line, which all have the same TZID.
    pub fn stamps(
        &mut self,
        line: &'a Line<'a>,
    ) -> Result<impl Fn(&str) -> Result<Stamp, CalendarError> + use<'a>, CalendarError> {
        let name = line.parameter("TZID").filter(|name| !name.is_empty());
        let named = name.map(|name| self.resolve(name, line.number)).transpose()?;
        let utc = Rc::clone(&self.utc);
        Ok(move |text: &str| {
            let time = line.time(text)?;
            let clock = match time.form {
                Form::Date => None,
                Form::Local => named.clone(),
                Form::Utc => Some(Rc::clone(&utc)),
            };
            Ok(Stamp { time, clock })
        })
    }

    pub fn stamp(&mut self, line: &'a Line<'a>) -> Result<Stamp, CalendarError> {
        self.stamps(line)?(line.times())
    }

    pub fn start(&mut self, line: &'a Line<'a>) -> Result<Start, CalendarError> {
        let Stamp { time, clock } = self.stamp(line)?;
        Ok(Start { time, clock: clock.map_or_else(|| self.floating(line.number), Ok)? })
    }

    fn floating(&mut self, line: usize) -> Result<Rc<Clock>, CalendarError> {
        let clock = match (&self.scope.floating, self.scope.default) {
            (Some(clock), _) => Rc::clone(clock),
            (None, Some(default)) => self.resolve(default.value()?, default.number)?,
            (None, None) => {
                self.assumed_utc.get_or_insert(line);
                Rc::clone(&self.utc)
            }
        };
        Ok(Rc::clone(self.scope.floating.insert(clock)))
    }

    fn resolve(&mut self, name: &'a str, line: usize) -> Result<Rc<Clock>, CalendarError> {
        if let Some(clock) = self.scope.resolved.get(name) {
            return Ok(Rc::clone(clock));
        }
        self.budget.spend(Work::Definition, 1, line)?;
        let key = key(name);
        // Prefer the database, because a file's own copy of a zone is often wrong or out of date. Abbreviations are the
        // exception: the database's EST has no summer time, which few files intend.
        let is_abbreviation = key.len() <= 3;
        let clock = match (look_up(&key), self.scope.definitions.get(&key)) {
            (Some(_), Some(definition)) if is_abbreviation => self.define(definition)?,
            (Some(zone), _) => Rc::new(Clock::Named(zone)),
            (None, Some(definition)) => self.define(definition)?,
            (None, None) => return Err(Cause::UnknownZone(name.into()).on(line)),
        };
        self.scope.resolved.insert(name, Rc::clone(&clock));
        Ok(clock)
    }

    fn define(&mut self, definition: &'a Component<'a>) -> Result<Rc<Clock>, CalendarError> {
        let lines = definition.children.iter().flat_map(|observance| {
            observance.properties.iter().map(|(_, line)| line.text.as_ref()).chain(["END"])
        });
        let lines: Vec<_> = lines.collect();
        let bytes = lines.iter().map(|line| line.len()).sum();
        self.budget.spend(Work::Candidate, bytes, definition.line)?;
        if let Some(clock) = self.defined.get(&lines) {
            return Ok(Rc::clone(clock));
        }
        let zone = DefinedZone::parse(definition, self.horizon, self.budget)?;
        Ok(Rc::clone(self.defined.entry(lines).or_insert(Rc::new(Clock::Defined(zone)))))
    }
}

/// Normalises a TZID, so that its forms as a parameter and as a property compare equal.
fn key(name: &str) -> String {
    unescape(name).trim_matches('"').trim().to_lowercase()
}

/// Looks a zone up in the database. The name may have a prefix, as in `/mozilla.org/20050126_1/Europe/Paris`.
fn look_up(name: &str) -> Option<Zone> {
    if !name.starts_with('/') {
        return name.parse().ok();
    }
    // A zone's name has at most three parts. Take the longest suffix that is a zone.
    let tails = name.rmatch_indices('/').take(3).map(|(slash, _)| &name[slash + 1..]);
    tails.filter_map(|tail| tail.parse().ok()).last()
}
