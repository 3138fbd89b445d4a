//! What each part of an RRULE yields.

use gleaner_calendar::Intervals;
use gleaner_units::{Duration, Span};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};

use crate::{dates, event, print, read};

fn occurrences(start: &str, rule: &str, window: Span) -> Intervals {
    read(&event(&format!("DTSTART:{start}|DURATION:PT1S|RRULE:{rule}")), window).unwrap().all()
}

fn starts(start: &str, rule: &str, format: &str) -> String {
    let found = occurrences(start, rule, dates("2027-01-01", "2037-01-01"));
    found.spans().iter().map(|span| print(span.from, format)).collect::<Vec<_>>().join(" ")
}

#[test]
fn rules_choose_their_days() {
    for (start, rule, expected) in [
        ("270104", "DAILY;INTERVAL=10;COUNT=3", "270114 270124"),
        ("270108", "DAILY;BYDAY=MO,FR;COUNT=3", "270111 270115"),
        ("270104", "WEEKLY;UNTIL=20270118T090000Z", "270111 270118"),
        ("270104", "WEEKLY;UNTIL=20270118T085959", "270111"),
        ("270104", "WEEKLY;UNTIL=20270118", "270111 270118"),
        ("270104", "WEEKLY;COUNT=9;UNTIL=20270112;", "270111"),
        ("270104", "WEEKLY;BYDAY=WE;COUNT=2", "270106 270113"),
        ("270106", "WEEKLY;INTERVAL=2;BYDAY=WE,SU;COUNT=3", "270110 270120"),
        ("270106", "WEEKLY;INTERVAL=2;BYDAY=WE,SU;COUNT=3;WKST=SU", "270117 270120"),
        ("270106", "WEEKLY;BYDAY=MO,WE,FR;BYSETPOS=2;COUNT=2", "270113"),
        ("270131", "MONTHLY;COUNT=3", "270331 270531"),
        ("270131", "MONTHLY;BYMONTHDAY=-1,15;COUNT=3", "270215 270228"),
        ("270104", "MONTHLY;BYDAY=1MO,-1FR;COUNT=3", "270129 270201"),
        ("270129", "MONTHLY;BYDAY=-1FR,SU;COUNT=3", "270131 270207"),
        ("270129", "MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1;COUNT=3", "270226 270331"),
        ("280229", "YEARLY", "320229 360229"),
        ("270110", "YEARLY;BYMONTH=1,6;COUNT=3", "270610 280110"),
        ("270111", "YEARLY;BYDAY=2MO;COUNT=2", "280110"),
        ("270328", "YEARLY;BYMONTH=3;BYDAY=-1SU;COUNT=2", "280326"),
        ("270301", "YEARLY;BYYEARDAY=60,-1;COUNT=3", "271231 280229"),
        ("280103", "YEARLY;BYWEEKNO=1;BYDAY=MO;COUNT=3", "290101 291231"),
        ("270101", "YEARLY;BYWEEKNO=-1;BYDAY=FR;COUNT=2", "271231"),
    ] {
        let found = starts(&format!("20{start}T090000Z"), &format!("FREQ={rule}"), "%y%m%d");
        assert_eq!(found, format!("{start} {expected}"), "{rule}");
    }
}

#[test]
fn rules_choose_their_times() {
    for (rule, expected) in [
        ("DAILY;BYHOUR=8,9;BYMINUTE=0,30;COUNT=3", "04.093000 05.080000"),
        ("DAILY;BYHOUR=7,8,9;BYSETPOS=1,-1;COUNT=3", "05.070000 05.090000"),
        ("HOURLY;INTERVAL=10;COUNT=3", "04.190000 05.050000"),
        ("HOURLY;INTERVAL=5;BYHOUR=9;COUNT=2", "09.090000"),
        ("MINUTELY;INTERVAL=30;BYHOUR=9;BYDAY=MO;COUNT=3", "04.093000 11.090000"),
        ("MINUTELY;BYSECOND=0,20,60;COUNT=3", "04.090020 04.090100"),
        ("SECONDLY;INTERVAL=40;BYSECOND=0;COUNT=2", "04.090200"),
    ] {
        let found = starts("20270104T090000Z", &format!("FREQ={rule}"), "%d.%H%M%S");
        assert_eq!(found, format!("04.090000 {expected}"), "{rule}");
    }
}

fn any_rule() -> impl Strategy<Value = String> {
    let frequency =
        select(&["MINUTELY;BYMINUTE=0", "HOURLY", "DAILY", "WEEKLY", "MONTHLY", "YEARLY"][..]);
    let days = ["", "", "BYDAY=MO,SA", "BYMONTH=2,3", "BYMONTHDAY=1,-2", "BYWEEKNO=1,9"];
    let times = ["", "", "BYHOUR=3,9", "BYSECOND=0,30;BYSETPOS=-1", "WKST=TH"];
    let count = prop::option::of(1..200);
    (frequency, 1..9, select(days.to_vec()), select(times.to_vec()), count).prop_map(
        |(frequency, interval, days, times, count)| {
            let count = count.map(|count| format!("COUNT={count}")).unwrap_or_default();
            format!("FREQ={frequency};INTERVAL={interval};{days};{times};{count}")
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn skipping_ahead_finds_what_walking_from_the_start_does(
        rule in any_rule(),
        day in 10..28,
        hours in 0..3_000_u64,
    ) {
        let start = format!("202701{day}T090000Z");
        let whole = dates("2027-01-01", "2027-07-01");
        let late = Span { from: whole.from + Duration::from_mins(hours * 60), ..whole };
        let walked = occurrences(&start, &rule, whole).within(late);
        prop_assert_eq!(occurrences(&start, &rule, late), walked);
    }
}
