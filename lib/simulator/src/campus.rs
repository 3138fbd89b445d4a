//! The simulated desktops, and when they are open.

use std::{collections::BTreeMap, sync::Arc};

use gleaner_calendar::{Intervals, Timetable};
use gleaner_planner::Offer;
use gleaner_units::{Duration, Instant, Span};

use crate::{Desktop, Workload};

const ALWAYS: Span = Span { from: Instant::from_unix(-(1 << 60)), until: Instant::NEVER };
const YEAR: Duration = Duration::from_mins(366 * 24 * 60);

pub struct Campus {
    pub(crate) desktops: Vec<Desktop>,
    pub(crate) open: Vec<Arc<[Span]>>,
}

impl Campus {
    /// Desktops that are always open.
    pub fn new(desktops: Vec<Desktop>) -> Self {
        Self { open: vec![Arc::from([ALWAYS]); desktops.len()], desktops }
    }

    /// Returns a campus of `hosts` desktops that nobody logs in to.
    pub fn unattended(hosts: usize) -> Self {
        let desktop =
            |number| Desktop { name: format!("host-{number}"), room: None, sessions: Vec::new() };
        Self::new((1..=hosts).map(desktop).collect())
    }

    /// Returns the period for which to read a timetable. Afterwards the rooms stay open, so that every job ends.
    pub fn term(workload: &Workload) -> Span {
        let last = workload.jobs.last().map_or(workload.zero, |job| job.submitted);
        Span { from: workload.zero, until: last + YEAR }
    }

    /// Closes desktops during the timetable's events, as a policy's calendar does: by room if the timetable names any room, and
    /// otherwise all desktops at once. Returns the rooms that the timetable does not name, or none if it has no LOCATION at all.
    pub fn close(&mut self, timetable: &Timetable, hand_back: Duration) -> Vec<String> {
        let mut rooms = self.desktops.iter().filter_map(|desktop| desktop.room.as_deref());
        let is_campus_wide = rooms.any(|room| timetable.mentions(room));
        let has_places = timetable.locations().next().is_some();
        let mut known = BTreeMap::new();
        for (desktop, open) in self.desktops.iter().zip(&mut self.open) {
            let room = desktop.room.as_deref();
            *open = Arc::clone(known.entry(room).or_insert_with(|| {
                let classes =
                    if is_campus_wide { timetable.at(room.as_slice()) } else { timetable.all() };
                Intervals::from(ALWAYS).minus(&classes).ending_early(hand_back).spans().into()
            }));
        }
        let unnamed =
            known.into_keys().flatten().filter(|room| has_places && !timetable.mentions(room));
        unnamed.map(str::to_owned).collect()
    }

    pub(crate) fn offers(&self) -> Vec<Offer> {
        let offer = |(desktop, open): (&Desktop, &Arc<[Span]>)| Offer {
            place: vec![desktop.room.clone()],
            windows: open.clone(),
            ..Offer::default()
        };
        self.desktops.iter().zip(&self.open).map(offer).collect()
    }
}
