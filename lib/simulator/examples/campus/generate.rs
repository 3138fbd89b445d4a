//! Two made-up weeks of jobs in three rooms, the same on every run.

use jiff::Timestamp;

/// Midnight UTC on Monday 2 February 2026.
const ZERO: i64 = 1_769_990_400;
const MINUTE: i64 = 60;
const HOUR: i64 = 3_600;
const DAY: i64 = 86_400;
const DAYS: i64 = 14;
/// The logins begin three weeks before the jobs, for the forecast to learn from.
const FIRST_DAY: i64 = -21;

/// Each room's name, its number of desktops, and the most visits to one desktop on a weekday.
const ROOMS: [(&str, i64, i64); 3] = [("ada", 12, 1), ("bohr", 8, 1), ("curie", 6, 3)];
/// Weekly: the room, the day counted from Monday, and the hours of start and end.
const CLASSES: [(&str, i64, i64, i64); 10] = [
    ("ada", 0, 9, 11),
    ("ada", 1, 13, 16),
    ("ada", 2, 9, 11),
    ("ada", 3, 14, 17),
    ("ada", 4, 10, 12),
    ("bohr", 0, 14, 17),
    ("bohr", 1, 10, 12),
    ("bohr", 3, 9, 12),
    ("bohr", 4, 13, 15),
    ("curie", 2, 14, 16),
];

/// Each file's name and text.
pub fn files() -> [(&'static str, String); 3] {
    [
        ("workload.swf", workload(&mut Rng(1))),
        ("logins.csv", logins(&mut Rng(2))),
        ("timetable.ics", timetable()),
    ]
}

/// A linear congruential generator, so that no library's upgrade changes the files.
struct Rng(u64);

impl Rng {
    /// Returns a number from `least` to `most`, inclusive.
    fn between(&mut self, least: i64, most: i64) -> i64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        least + (self.0 >> 33).cast_signed() % (most - least + 1)
    }
}

fn workload(rng: &mut Rng) -> String {
    let mut submissions = Vec::new();
    // The last two days are left for the queue to drain.
    for day in 0..DAYS - 2 {
        for _ in 0..if day % 7 < 5 { 32 } else { 12 } {
            submissions.push(day * DAY + rng.between(7 * HOUR, 23 * HOUR));
        }
    }
    submissions.sort_unstable();
    let header = format!("; Version: 2.2\n; Note: made-up jobs\n; UnixStartTime: {ZERO}\n");
    let jobs = submissions.into_iter().zip(1..).map(|(submitted, number)| {
        let (hosts, user) = (1 << rng.between(0, 3), rng.between(1, 9));
        let walltime = (30 * MINUTE) << rng.between(0, 4);
        let ran = walltime * rng.between(30, 100) / 100;
        format!(
            "{number} {submitted} -1 {ran} {hosts} -1 -1 {hosts} {walltime} -1 1 {user} \
             -1 -1 -1 -1 -1 -1\n"
        )
    });
    [header].into_iter().chain(jobs).collect()
}

fn logins(rng: &mut Rng) -> String {
    let mut rows = Vec::new();
    for (room, desktops, visits) in ROOMS {
        for (seat, day) in
            (1..=desktops).flat_map(|seat| (FIRST_DAY..DAYS).map(move |day| (seat, day)))
        {
            for (login, logout) in sessions(rng, room, visits, day.rem_euclid(7)) {
                let time = |seconds| written(day * DAY + seconds, "%FT%TZ");
                let row = format!("{room}-{seat:02},{room},{},{}\n", time(login), time(logout));
                rows.push((day, login, row));
            }
        }
    }
    rows.sort();
    let rows = rows.into_iter().map(|(_, _, row)| row);
    ["host,room,login,logout\n".to_owned()].into_iter().chain(rows).collect()
}

/// One desktop's day, in seconds from midnight.
fn sessions(rng: &mut Rng, room: &str, visits: i64, weekday: i64) -> Vec<(i64, i64)> {
    let mut sessions = Vec::new();
    for (_, _, start, end) in CLASSES.iter().filter(|class| (class.0, class.1) == (room, weekday)) {
        if rng.between(1, 100) <= 85 {
            let login = start * HOUR + rng.between(-3 * MINUTE, 10 * MINUTE);
            sessions.push((login, end * HOUR + rng.between(-20 * MINUTE, 5 * MINUTE)));
        }
    }
    for _ in 0..rng.between(0, if weekday < 5 { visits } else { visits / 2 }) {
        let login = rng.between(4 * HOUR, 10 * HOUR) + rng.between(4 * HOUR, 10 * HOUR);
        let logout = login + rng.between(10 * MINUTE, 2 * HOUR);
        if sessions.iter().all(|&(from, until)| logout < from || until < login) {
            sessions.push((login, logout));
        }
    }
    sessions
}

fn timetable() -> String {
    let events = CLASSES.map(|(room, day, start, end)| {
        let time = |hour| written((FIRST_DAY + day) * DAY + hour * HOUR, "%Y%m%dT%H%M%SZ");
        let (start, end) = (time(start), time(end));
        format!(
            "BEGIN:VEVENT\nUID:{room}-{start}\nDTSTAMP:{start}\nSUMMARY:Class\nLOCATION:{room}\n\
             DTSTART:{start}\nDTEND:{end}\nRRULE:FREQ=WEEKLY;COUNT=5\nEND:VEVENT\n"
        )
    });
    let head = "BEGIN:VCALENDAR\nVERSION:2.0\nPRODID:-//Gleaner//Example campus//EN\n";
    format!("{head}{}END:VCALENDAR\n", events.concat()).replace('\n', "\r\n")
}

fn written(seconds: i64, format: &str) -> String {
    let time = Timestamp::from_second(ZERO + seconds).expect("the example is set in 2026");
    time.strftime(format).to_string()
}
