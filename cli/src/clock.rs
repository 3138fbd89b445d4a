//! Parses and formats times in the user's local time zone.

use jiff::{
    Timestamp, Zoned,
    civil::{DateTime, Time},
    tz::TimeZone,
};

/// Parses a time from a command-line argument.
pub fn moment(text: &str) -> Result<Timestamp, &'static str> {
    after(&Zoned::now(), text)
        .ok_or("expected a time such as 19:00, \"2027-03-01 19:00\" or 2027-03-01T18:00:00Z")
}

/// Parses a timestamp, a local date and time, or a time of day. A time of day means its next occurrence, counting the current
/// minute.
fn after(now: &Zoned, text: &str) -> Option<Timestamp> {
    let local = |time: DateTime| Some(time.to_zoned(now.time_zone().clone()).ok()?.timestamp());
    text.parse().ok().or_else(|| local(text.parse().ok()?)).or_else(|| {
        let time =
            Time::strptime("%H:%M", text).or_else(|_| Time::strptime("%H:%M:%S", text)).ok()?;
        let is_past = (time.hour(), time.minute()) < (now.hour(), now.minute());
        local(if is_past { now.date().tomorrow().ok()? } else { now.date() }.to_datetime(time))
    })
}

pub fn show(time: Timestamp) -> String {
    time.to_zoned(TimeZone::system()).strftime("%F %R %Z").to_string()
}

/// Formats a time for a table. The date is omitted if it is today.
pub fn show_short(time: Timestamp, now: &Zoned) -> String {
    let time = time.to_zoned(now.time_zone().clone());
    time.strftime(if time.date() == now.date() { "%R" } else { "%b %d %R" }).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_day_is_the_next_one_by_the_local_clock() {
        let now: Zoned = "2027-03-27T19:00:30[Europe/Paris]".parse().unwrap();
        let cases = [
            ("19:00", "2027-03-27T18:00:00Z"),
            ("9:30", "2027-03-28T07:30:00Z"),
            ("2027-04-01 08:00", "2027-04-01T06:00:00Z"),
            ("2027-04-01T08:00:00Z", "2027-04-01T08:00:00Z"),
        ];
        for (text, expected) in cases {
            assert_eq!(after(&now, text), expected.parse().ok(), "{text}");
        }
        assert_eq!(["7pm", "25:00", "19"].map(|text| after(&now, text)), [None; 3]);
    }
}
