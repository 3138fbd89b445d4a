//! Rooms a and b, of ten desktops each, from midnight on a Monday.

use gleaner_forecast::{
    History,
    Presence::{self, Free, InUse, Off, Unseen},
};
use gleaner_units::{Duration, Hazard, Instant, Span};

const MONDAY: i64 = 4 * 24;
const WEEK: i64 = 7 * 24;

fn at(hour: i64) -> Instant {
    Instant::from_unix((MONDAY + hour) * 3600)
}

#[derive(Clone, Default)]
struct Campus {
    history: History,
    hour: i64,
    offset: i64,
}

impl Campus {
    /// Records `hours` of history, as `presence` gives it. A desktop that is in use is in use only in the hour's second half.
    fn live(&mut self, hours: i64, presence: impl Fn(i64, char, u8) -> Presence) {
        for hour in self.hour..self.hour + hours {
            for minutes in [0, 30] {
                self.history.advance(at(hour) + Duration::from_mins(minutes), self.offset);
                for (room, seat) in
                    ['a', 'b'].into_iter().flat_map(|room| (0..10).map(move |seat| (room, seat)))
                {
                    let presence =
                        Some(presence(hour, room, seat)).filter(|&it| it != InUse || minutes > 0);
                    self.history.observe(
                        &format!("{room}{seat}"),
                        &room.to_string(),
                        presence.unwrap_or(Free),
                    );
                }
            }
        }
        self.hour += hours;
        self.history.advance(at(self.hour), self.offset);
    }

    /// The chance that the desktop is taken in the hour that begins `ahead` hours from now.
    fn risk(&self, desktop: &str, ahead: i64) -> f64 {
        let span = Span { from: at(self.hour + ahead), until: at(self.hour + ahead + 1) };
        let takings = self.history.changed_forecasts(&mut 0).find_map(|forecast| {
            let (_, scale) = forecast.scales.iter().find(|(name, _)| *name == desktop)?;
            Some(scale * forecast.hazard.over(span))
        });
        Hazard::chance(takings.unwrap())
    }

    fn stored(&self) -> String {
        serde_json::to_string(&self.history).unwrap()
    }
}

/// On weekdays from nine to five, a fifth of room a's desktops are taken each hour, and a twentieth of room b's.
fn term(hour: i64, room: char, seat: u8) -> Presence {
    let is_open = hour % WEEK < 5 * 24 && (9..17).contains(&(hour % 24));
    let turn = (hour * 7 + i64::from(seat)) % if room == 'a' { 5 } else { 20 };
    if is_open && turn == 0 { InUse } else { Free }
}

fn after(weeks: i64, presence: impl Fn(i64, char, u8) -> Presence) -> Campus {
    let mut campus = Campus::default();
    campus.live(weeks * WEEK, presence);
    campus
}

#[track_caller]
fn assert_within(risk: f64, least: f64, most: f64) {
    assert!((least..=most).contains(&risk), "{risk}");
}

#[test]
fn a_new_campus_foresees_nothing_and_is_not_trusted_for_a_day() {
    let mut campus = Campus::default();
    campus.live(9, term);
    assert_within(campus.risk("a0", 0), 0.0, 0.0);
    campus.live(14, term);
    assert!(campus.risk("a0", 10) > campus.risk("b0", 10) && !campus.history.has_enough_data());
    campus.live(1, term);
    assert!(campus.history.has_enough_data());
}

#[test]
fn each_room_is_learned_by_hour_of_the_week() {
    let campus = after(4, term);
    assert_within(campus.risk("a0", 24 + 10), 0.15, 0.25);
    assert_within(campus.risk("b0", 24 + 10), 0.02, 0.09);
    assert_within(campus.risk("a0", 24 + 2), 0.0, 0.002);
    assert_within(campus.risk("a0", 5 * 24 + 10), 0.0, 0.02);
}

#[test]
fn a_desktop_that_nobody_likes_is_safer_than_its_room() {
    let campus = after(3, |hour, room, seat| if seat == 0 { Free } else { term(hour, room, seat) });
    assert!(campus.risk("a0", 10) < campus.risk("a1", 10) / 10.0);
}

#[test]
fn a_holiday_is_noticed_in_a_day_and_a_new_term_in_weeks() {
    let (mut holiday, mut evenings) = (after(4, term), after(8, term));
    let usual = holiday.risk("a0", 24 + 10);
    holiday.live(24, |_, _, _| Free);
    assert!(holiday.risk("a0", 10) < 0.6 * usual);

    evenings.live(4 * WEEK, |hour, room, seat| term(hour - 8, room, seat));
    assert!(evenings.risk("a0", 24 + 20) > 1.5 * evenings.risk("a0", 24 + 10));
}

#[test]
fn a_rush_raises_the_risk_of_its_own_room_for_some_hours() {
    let mut calm = after(4, term);
    calm.live(10, term);
    let mut rushed = calm.clone();
    calm.live(1, term);
    rushed.live(
        1,
        |hour, room, seat| if room == 'b' && seat > 0 { InUse } else { term(hour, room, seat) },
    );
    let rise = |desktop, ahead| rushed.risk(desktop, ahead) / calm.risk(desktop, ahead);
    assert!(rise("b0", 0) > 1.5 * rise("a0", 0), "{} {}", rise("b0", 0), rise("a0", 0));
    assert!(rise("b0", 0) > 1.5 * rise("b0", 26));
}

#[test]
fn desktops_that_are_switched_off_at_night_are_taken_then_and_their_neighbours_are_not() {
    let is_off = |hour: i64, room, seat| room == 'a' && seat < 5 && hour % 24 < 7;
    let campus = after(
        3,
        |hour, room, seat| if is_off(hour, room, seat) { Off } else { term(hour, room, seat) },
    );
    assert!(campus.history.is_often_off("a0") && !campus.history.is_often_off("a9"));
    assert_within(campus.risk("a0", 24 + 3), 0.7, 1.0);
    assert_within(campus.risk("a0", 24 + 19), 0.0, 0.01);
    assert_within(campus.risk("a9", 24 + 3), 0.0, 0.01);
}

#[test]
fn one_power_cut_or_a_month_out_of_service_is_no_habit() {
    let mut campus = after(2, term);
    campus.live(
        WEEK,
        |hour, room, seat| if hour % WEEK == 26 { Off } else { term(hour, room, seat) },
    );
    assert_within(campus.risk("a0", 2), 0.0, 0.01);
    campus.live(4 * WEEK, |hour, room, seat| if seat == 0 { Off } else { term(hour, room, seat) });
    campus.live(WEEK, term);
    assert_within(campus.risk("a0", 24 + 3), 0.0, 0.01);
}

#[test]
fn the_week_follows_the_clocks() {
    let mut campus = after(4, term);
    campus.offset = 3600;
    campus.live(24, |_, _, _| Unseen);
    assert!(campus.risk("a0", 8) > 0.1 && campus.risk("a0", 16) < 0.01);
}

#[test]
fn the_counts_outlast_a_restart_and_a_reimaging() {
    let before = after(3, |hour, room, seat| if seat == 0 { Free } else { term(hour, room, seat) });
    let mut campus =
        Campus { history: serde_json::from_str(&before.stored()).unwrap(), ..before.clone() };
    campus.live(0, term);
    assert!(campus.history.has_enough_data());
    assert_within(campus.risk("a1", 10) / before.risk("a1", 10), 0.999, 1.001);

    campus.history.observe("a0", "a", Free);
    campus.history.retain_desktops(|_| false);
    assert!(!campus.history.observe("a0", "", InUse));
    campus.live(1, term);
    assert_within(campus.risk("a0", 9) / before.risk("a0", 10), 0.9, 1.1);
}

#[test]
fn logins_just_before_a_restart_are_not_counted_in_the_hour_after_it() {
    let mut before = after(3, term);
    before.live(10, term);
    let night = before.risk("a1", 17);
    for seat in 0..10 {
        before.history.observe(&format!("a{seat}"), "a", Free);
        before.history.observe(&format!("a{seat}"), "a", InUse);
    }
    let history = serde_json::from_str(&before.stored()).unwrap();
    let mut campus = Campus { history, hour: before.hour + 17, offset: 0 };
    campus.live(1, term);
    assert_within(campus.risk("a1", 23) - night, -0.01, 0.01);
}

#[test]
fn the_history_stops_growing_and_forgets_what_is_gone() {
    let mut campus = after(2, term);
    let size = campus.stored().len();
    campus.live(10 * WEEK, term);
    assert!(campus.stored().len() < size * 3 / 2);

    campus.history.retain_desktops(|name| name.starts_with('a'));
    campus.history.advance(at(campus.hour + 53 * WEEK), 0);
    assert!(campus.stored().contains("\"a0\"") && !campus.stored().contains("\"b"));
}
