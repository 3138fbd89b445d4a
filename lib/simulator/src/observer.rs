//! Feeds the forecast what the operator would have observed of the desktops, never ahead of simulated time.

use std::{collections::HashMap, iter::Peekable, vec};

use gleaner_calendar::{Intervals, Zone};
use gleaner_forecast::{Forecast, History, Presence};
use gleaner_planner::{HostId, Planner};
use gleaner_units::{Duration, Hazard, Instant, Percent, Span};

use crate::{Campus, Desktop, RoomWeek, Settings};

/// How far before the first job the forecast learns from logins. Older logins would have almost no weight.
const LEARNING_WINDOW: Duration = Duration::from_hours(26 * 7 * 24);

pub(crate) struct Observer<'a> {
    history: History,
    edition: u64,
    desktops: &'a [Desktop],
    ids: HashMap<&'a str, HostId>,
    zone: &'a Zone,
    observations: Peekable<vec::IntoIter<(Instant, usize, Presence)>>,
    /// Each desktop's hazard and scale, as last given to the planner.
    hazards: Vec<(Hazard, f64)>,
}

impl<'a> Observer<'a> {
    /// Observation begins at the first login, because nothing shows that logins were recorded before then.
    pub fn new(
        Campus { desktops, open }: &'a Campus,
        settings: &'a Settings,
        first_job: Instant,
    ) -> Self {
        let logins = desktops.iter().filter_map(|desktop| Some(desktop.sessions.first()?.from));
        let oldest = Instant::from_unix(
            first_job.as_unix().saturating_sub_unsigned(LEARNING_WINDOW.as_secs()),
        );
        let mut all = Vec::new();
        if let Some(start) = logins.min().map(|first| first.max(oldest)) {
            for (index, (desktop, open)) in desktops.iter().zip(open).enumerate() {
                let own = observations(desktop, open, settings.idle_after, start);
                all.extend(own.map(|(time, presence)| (time, index, presence)));
            }
        }
        all.sort_by_key(|observation| observation.0);
        let ids =
            desktops.iter().enumerate().map(|(id, desktop)| (desktop.name.as_str(), HostId(id)));
        Self {
            history: History::default(),
            edition: 0,
            desktops,
            ids: ids.collect(),
            zone: &settings.zone,
            observations: all.into_iter().peekable(),
            hazards: vec![(Hazard::default(), 1.0); desktops.len()],
        }
    }

    /// Learns from all observations up to `now`, and passes the changed forecasts to the planner.
    pub fn update_planner(&mut self, planner: &mut Planner, now: Instant) {
        while let Some((time, index, presence)) =
            self.observations.next_if(|observation| observation.0 <= now)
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

    /// Returns the chance that any of these desktops is reclaimed within `span`.
    pub fn risk(&self, hosts: &[usize], span: Span) -> Percent {
        let expected = hosts
            .iter()
            .map(|&host| &self.hazards[host])
            .map(|(hazard, scale)| scale * hazard.over(span));
        Percent::from_fraction(Hazard::chance(expected.sum()))
    }

    pub fn weeks(&self) -> Vec<RoomWeek> {
        let week = |(room, chances): (&str, _)| RoomWeek {
            room: (!room.is_empty()).then(|| room.to_owned()),
            chances,
        };
        self.history.weeks().map(week).collect()
    }
}

/// Returns a desktop's states as its agent would report them: in use until `idle_after` has passed, and unseen while closed.
fn observations(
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
