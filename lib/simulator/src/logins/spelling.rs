//! The ways that people and spreadsheets spell a date and time.

use jiff::{
    Timestamp,
    civil::{DateTime, Time},
    tz::Offset,
};

const MOST_BYTES: usize = 80;
const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

/// What a cell says, before the file's zone and order of dates are applied.
pub(super) enum Written {
    Exact(Timestamp),
    Wall { day: Day, time: Time, offset: Option<Offset> },
}

#[derive(Clone, Copy)]
pub(super) enum Day {
    Known {
        year: i16,
        month: i8,
        day: i8,
    },
    /// A day and a month in either order, as in 03/04/2026.
    Either {
        year: i16,
        first: i8,
        second: i8,
    },
}

impl Written {
    pub fn read(cell: &str) -> Option<Self> {
        if cell.len() > MOST_BYTES {
            return None;
        }
        if let Some(exact) = cell.parse().ok().or_else(|| unix(cell)) {
            return Some(Self::Exact(exact));
        }
        // Require the `T`, or a date alone would be parsed as midnight.
        if let Some(wall) = cell.contains('T').then(|| cell.parse::<DateTime>().ok()).flatten() {
            let day = Day::Known { year: wall.year(), month: wall.month(), day: wall.day() };
            return Some(Self::Wall { day, time: wall.time(), offset: None });
        }
        loose(&cell.to_lowercase().replace("a.m.", "am").replace("p.m.", "pm"))
    }
}

fn unix(cell: &str) -> Option<Timestamp> {
    let count = number(cell.strip_suffix(".0").unwrap_or(cell), 9..=13)?;
    match count {
        ..10_000_000_000 => Timestamp::from_second(count).ok(),
        1_000_000_000_000.. => Timestamp::from_millisecond(count).ok(),
        _ => None,
    }
}

/// Parses a free-form date and time. The time is found by its colon, and the date is the text around it.
fn loose(text: &str) -> Option<Written> {
    let before = text[..text.find(':')?].trim_end_matches(|c: char| c.is_ascii_digit());
    let rest = &text[before.len()..];
    let is_clock = |c: char| c.is_ascii_digit() || ":.".contains(c);
    let (clock, rest) = rest.split_at(rest.find(|c| !is_clock(c)).unwrap_or(rest.len()));
    let before = match before.strip_suffix('t') {
        Some(date) if date.ends_with(|c: char| c.is_ascii_digit()) => date,
        _ => before,
    };

    let (mut date, mut is_afternoon, mut offset) = (before.to_owned(), None, None);
    for word in rest.split_whitespace() {
        let unnamed = word.trim_start_matches("utc").trim_start_matches("gmt");
        match word {
            "am" | "pm" => is_afternoon = Some(word == "pm"),
            "z" | "utc" | "gmt" => offset = offset.or(Some(Offset::UTC)),
            _ if unnamed.starts_with(['+', '-']) => offset = Some(read_offset(unnamed)?),
            _ => date.extend([" ", word]),
        }
    }
    Some(Written::Wall { day: read_day(&date)?, time: read_time(clock, is_afternoon)?, offset })
}

fn read_time(clock: &str, is_afternoon: Option<bool>) -> Option<Time> {
    let (hour, minute, second) = match clock.split(':').collect::<Vec<_>>()[..] {
        [hour, minute] => (hour, minute, "00"),
        [hour, minute, second] => (hour, minute, second.split('.').next()?),
        _ => return None,
    };
    let hour = match (number(hour, 1..=2)?, is_afternoon) {
        (hour, None) => hour,
        (hour @ 1..=12, Some(is_afternoon)) => hour % 12 + 12 * i8::from(is_afternoon),
        _ => return None,
    };
    Time::new(hour, number(minute, 2..=2)?, number(second, 2..=2)?, 0).ok()
}

fn read_offset(word: &str) -> Option<Offset> {
    let (sign, digits) = word.split_at_checked(1)?;
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "00"),
    };
    let seconds = number::<i32>(hours, 1..=2)? * 3_600 + number::<i32>(minutes, 2..=2)? * 60;
    Offset::from_seconds(if sign == "-" { -seconds } else { seconds }).ok()
}

fn read_day(text: &str) -> Option<Day> {
    let words = text.split(|c: char| !c.is_alphanumeric());
    let words = words.filter(|word| !["", "at"].contains(word) && among(WEEKDAYS, word).is_none());
    let [one, two, three] = words.collect::<Vec<_>>()[..] else { return None };
    let small = |word: &str| {
        let ordinal = ["st", "nd", "rd", "th"].iter().find_map(|end| word.strip_suffix(end));
        number(ordinal.unwrap_or(word), 1..=2)
    };
    if let Some(year) = number(one, 4..=4) {
        let month = among(MONTHS, two).or_else(|| small(two))?;
        return Some(Day::Known { year, month, day: small(three)? });
    }
    let short_year = |year: i16| year + if year < 70 { 2000 } else { 1900 };
    let year = number(three, 4..=4).or_else(|| number(three, 2..=2).map(short_year))?;
    match (among(MONTHS, one), among(MONTHS, two)) {
        (Some(month), _) => Some(Day::Known { year, month, day: small(two)? }),
        (_, Some(month)) => Some(Day::Known { year, month, day: small(one)? }),
        // In 26-01-05, the year could also come first, so reject the date.
        _ if three.len() == 2 && text.contains('-') => None,
        _ => Some(Day::Either { year, first: small(one)?, second: small(two)? }),
    }
}

/// Returns the position, from 1, of the name that starts with `word`. The word must have at least three letters.
fn among(names: &str, word: &str) -> Option<i8> {
    let mut numbered = names.split(' ').zip(1..);
    numbered.find(|(name, _)| word.len() >= 3 && name.starts_with(word)).map(|(_, place)| place)
}

fn number<T: std::str::FromStr>(word: &str, digits: std::ops::RangeInclusive<usize>) -> Option<T> {
    let fits = digits.contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_digit());
    fits.then(|| word.parse().ok())?
}
