//! Opening hours and iCalendar.

use gleaner_calendar::{Hours, Intervals, Timetable, Written, Zone};
use gleaner_units::{Instant, Span};

use crate::Read;

/// March and April 2027, when daylight saving time changes in both hemispheres.
const WINDOW: Span =
    Span { from: Instant::from_unix(1_803_859_200), until: Instant::from_unix(1_809_129_600) };

/// The input has a time zone, and then the fields of the opening hours, one on each line.
pub fn hours(bytes: &[u8]) -> Read {
    let mut lines = str::from_utf8(bytes)?.lines();
    let zone: Zone = lines.next().unwrap_or_default().parse()?;
    let [days, from, to, start, end] = [(); 5].map(|()| lines.next().filter(|it| !it.is_empty()));
    check(&Hours::parse(Written { days, from, to, start, end })?.intervals(&zone, WINDOW));
    Ok(())
}

pub fn timetable(bytes: &[u8]) -> Read {
    let timetable = Timetable::read(bytes, None, WINDOW)?;
    let all = timetable.all();
    check(&all);
    for location in timetable.locations() {
        assert_eq!(timetable.at(&[location]).minus(&all).spans(), []);
    }
    Ok(())
}

fn check(intervals: &Intervals) {
    let spans = intervals.spans();
    assert!(spans.iter().all(|it| it.from < it.until), "{spans:?}");
    assert!(spans.is_sorted_by(|one, next| one.until < next.from), "{spans:?}");
    assert_eq!(intervals.within(WINDOW).spans(), spans);
}
