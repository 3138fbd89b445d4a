//! Showing the forecast what the operator would have seen of the desktops, and no sooner.

use std::{collections::HashMap, iter::Peekable, vec};

use gleaner_calendar::{Intervals, Zone};
use gleaner_forecast::{Forecast, History, Presence};
use gleaner_planner::{HostId, Planner};
use gleaner_units::{Duration, Hazard, Instant, Percent, Span};

use crate::{Campus, Desktop, RoomWeek, Settings};

/// How long before the first job logins are learned from. Older ones would have faded.
const MEMORY: Duration = Duration::from_hours(26 * 7 * 24);

pub(crate) struct Watch<'a> {
    history: History,
    edition: u64,
    desktops: &'a [Desktop],
    ids: HashMap<&'a str, HostId>,
    zone: &'a Zone,
    sightings: Peekable<vec::IntoIter<(Instant, usize, Presence)>>,
    /// What the planner was last told of each desktop.
    hazards: Vec<(Hazard, f64)>,
}

impl<'a> Watch<'a> {
    /// It begins with the first login. Before that, nothing says that anybody was watching.
    pub fn new(
        Campus { desktops, open }: &'a Campus,
        settings: &'a Settings,
        first_job: Instant,
    ) -> Self {
        let logins = desktops.iter().filter_map(|desktop| Some(desktop.sessions.first()?.from));
        let oldest =
            Instant::from_unix(first_job.as_unix().saturating_sub_unsigned(MEMORY.as_secs()));
        let mut all = Vec::new();
        if let Some(start) = logins.min().map(|first| first.max(oldest)) {
            for (index, (desktop, open)) in desktops.iter().zip(open).enumerate() {
                let own = sightings(desktop, open, settings.idle_after, start);
                all.extend(own.map(|(time, presence)| (time, index, presence)));
            }
        }
        all.sort_by_key(|sighting| sighting.0);
        let ids =
            desktops.iter().enumerate().map(|(id, desktop)| (desktop.name.as_str(), HostId(id)));
        Self {
            history: History::default(),
            edition: 0,
            desktops,
            ids: ids.collect(),
            zone: &settings.zone,
            sightings: all.into_iter().peekable(),
            hazards: vec![(Hazard::default(), 1.0); desktops.len()],
        }
    }

    /// Learns all that has happened by now, and tells the planner what follows.
    pub fn brief(&mut self, planner: &mut Planner, now: Instant) {
        while let Some((time, index, presence)) =
            self.sightings.next_if(|sighting| sighting.0 <= now)
        {
            let Desktop { name, room, .. } = &self.desktops[index];
            self.history.advance(time, self.zone.offset(time));
            self.history.observe(name, room.as_deref().unwrap_or_default(), presence);
        }
        if self.history.is_empty() {
            return;
        }
        self.history.advance(now, self.zone.offset(now));
        planner.trust_forecast(self.history.has_enough_data());
        for Forecast { hazard, scales } in self.history.changed_forecasts(&mut self.edition) {
            let scales = scales.iter().map(|&(name, scale)| (self.ids[name], scale));
            for (host, scale) in scales.clone() {
                self.hazards[host.0] = (hazard.clone(), scale);
            }
            planner.set_hazard(&hazard, scales);
        }
    }

    /// The chance that any of these desktops is taken in a span.
    pub fn risk(&self, hosts: &[usize], span: Span) -> Percent {
        let takings = hosts
            .iter()
            .map(|&host| &self.hazards[host])
            .map(|(hazard, scale)| scale * hazard.over(span));
        Percent::from_fraction(Hazard::chance(takings.sum()))
    }

    pub fn weeks(&self) -> Vec<RoomWeek> {
        let week = |(room, chances): (&str, _)| RoomWeek {
            room: (!room.is_empty()).then(|| room.to_owned()),
            chances,
        };
        self.history.weeks().map(week).collect()
    }
}

/// As an agent reports it: in use until `idle_after` has passed, and unseen while closed.
fn sightings(
    desktop: &Desktop,
    open: &[Span],
    idle_after: Duration,
    start: Instant,
) -> impl Iterator<Item = (Instant, Presence)> {
    let stay = |session: &Span| Span { until: session.until + idle_after, ..*session };
    let (used, open): (Intervals, Intervals) =
        (desktop.sessions.iter().map(stay).collect(), open.iter().copied().collect());
    let edges = used.spans().iter().chain(open.spans()).flat_map(|span| [span.from, span.until]);
    let mut times: Vec<_> = edges.filter(|&time| time > start).chain([start]).collect();
    times.sort_unstable();
    times.into_iter().map(move |time| match (open.contains(time), used.contains(time)) {
        (false, _) => (time, Presence::Unseen),
        (true, true) => (time, Presence::InUse),
        (true, false) => (time, Presence::Free),
    })
}
