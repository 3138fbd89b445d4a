//! `gleaner timetable`: shows how a policy would read a calendar. It needs no cluster.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use gleaner_calendar::{SIZE_LIMIT, Timetable, Zone};
use gleaner_units::{Instant, Span};
use jiff::{Timestamp, civil::DateTime};
use serde_json::json;

use crate::{
    input,
    output::{self, Format, note},
};

#[derive(clap::Args)]
pub struct Options {
    /// The calendar, or - for standard input
    #[arg(value_name = "ICS")]
    file: PathBuf,
    /// The start of the range, such as 2027-01-11T00:00:00Z. A date, or a time with no offset, is in --zone or UTC
    #[arg(long, value_name = "TIME")]
    from: String,
    /// The end of the range, exclusive
    #[arg(long, value_name = "TIME")]
    to: String,
    /// The zone for times without one, like a policy's timeZone; by default the calendar's own zone, or UTC
    #[arg(long)]
    zone: Option<Zone>,
    /// Only events at this LOCATION, and events with no LOCATION
    #[arg(long, value_name = "NAME")]
    room: Option<String>,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "csv")]
    output: Format,
}

pub fn print(options: &Options) -> anyhow::Result<()> {
    let (file, zone) = (options.file.display(), options.zone.as_ref());
    let window = Span {
        from: moment(&options.from, zone).context("--from")?,
        until: moment(&options.to, zone).context("--to")?,
    };
    ensure!(window.from < window.until, "--to must be later than --from");
    let text = input::read(&options.file, SIZE_LIMIT)?;
    let timetable = Timetable::read(&text, zone, window).with_context(|| file.to_string())?;
    if let Some(line) = timetable.assumed_utc() {
        note(format_args!(
            "{file}: line {line} has no time zone, so it is read as UTC; use --zone to choose another zone"
        ));
    }

    let busy = match &options.room {
        None => timetable.all(),
        Some(room) => {
            if !timetable.mentions(room) {
                let some: Vec<_> = timetable.locations().take(10).collect();
                note(format_args!(
                    "no event's LOCATION is {room:?}; the locations in {file} include {some:?}"
                ));
            }
            timetable.at(&[room])
        }
    };
    let row = |span: &Span| Ok([timestamp(span.from)?, timestamp(span.until)?]);
    let rows: Vec<[String; 2]> = busy.spans().iter().map(row).collect::<anyhow::Result<_>>()?;
    let whole: Vec<_> =
        rows.iter().map(|[start, end]| json!({"start": start, "end": end})).collect();
    output::print(options.output, &whole, ["start", "end"], rows)
}

fn moment(text: &str, zone: Option<&Zone>) -> anyhow::Result<Instant> {
    if let Ok(time) = text.parse::<Timestamp>() {
        return Ok(Instant::from_unix(time.as_second()));
    }
    match text.parse::<DateTime>().ok().and_then(|time| zone.unwrap_or(&Zone::UTC).at(time)) {
        Some(instant) => Ok(instant),
        None => bail!("{text:?} is not a time such as 2027-01-11 or 2027-01-11T08:00:00Z"),
    }
}

fn timestamp(instant: Instant) -> anyhow::Result<String> {
    Ok(Timestamp::from_second(instant.as_unix())?.to_string())
}
