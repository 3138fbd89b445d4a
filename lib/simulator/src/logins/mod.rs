//! The login sessions on each desktop, read from a spreadsheet's export.

mod clock;
mod error;
mod sheet;
mod spelling;

use std::collections::BTreeMap;

use gleaner_calendar::Zone;
use gleaner_units::Span;
use unicode_normalization::UnicodeNormalization;

use self::{
    clock::Clock,
    error::{Cause, MOST_DESKTOPS, MOST_NAME_BYTES},
    sheet::{Row, Sheet},
};
pub use self::{
    clock::DateOrder,
    error::{LOGINS_LIMIT, LoginsError},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Logins {
    /// Sorted by name.
    pub desktops: Vec<Desktop>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Desktop {
    pub name: String,
    pub room: Option<String>,
    /// Sorted, and neither overlapping nor adjacent. A session may have zero length.
    pub sessions: Vec<Span>,
}

impl Logins {
    /// Reads a CSV file of logins. Times with no offset are in `zone`, or UTC. If `order` is `None`, some date in the file must
    /// show whether days or months come first.
    pub fn read(
        bytes: &[u8],
        zone: Option<&Zone>,
        order: Option<DateOrder>,
    ) -> Result<Self, LoginsError> {
        if bytes.len() > LOGINS_LIMIT {
            return Err(Cause::TooLarge.into());
        }
        let text =
            gleaner_text::decode_lines(bytes).map_err(|error| Cause::NotUtf8.at(error.line))?;
        let sheet = Sheet::find(&text)?;
        let clock = Clock::new(&sheet, zone, order);
        let mut known = BTreeMap::new();
        for row in sheet.rows() {
            let row = row?;
            add(&mut known, &row, &clock).map_err(|cause| cause.at(row.line))?;
        }
        let mut desktops: Vec<_> = known.into_values().map(|seen| seen.desktop).collect();
        if desktops.is_empty() {
            return Err(Cause::NoSession.into());
        }
        desktops.sort_by(|one, other| one.name.cmp(&other.name));
        for desktop in &mut desktops {
            merge(&mut desktop.sessions);
        }
        Ok(Self { desktops })
    }
}

struct Seen {
    desktop: Desktop,
    /// The line that first named the desktop's room.
    room_line: usize,
}

fn add(known: &mut BTreeMap<String, Seen>, row: &Row, clock: &Clock) -> Result<(), Cause> {
    // Normalise Unicode, because some programs write accents precomposed and others as combining characters.
    let [host, room] = [row.host(), row.room()].map(|cell| cell.nfc().collect::<String>());
    let (host, room) = (name("host", &host)?, name("room", &room)?);
    let host = host.ok_or(Cause::Empty("host"))?;
    let from = clock.instant("login", row.login())?;
    let until = clock.instant("logout", row.logout())?;
    if until < from {
        return Err(Cause::Backwards { login: row.login().into(), logout: row.logout().into() });
    }

    // As in DNS, host names are case-insensitive.
    let seen = known.entry(host.to_lowercase()).or_insert_with(|| Seen {
        desktop: Desktop { name: String::new(), room: None, sessions: Vec::new() },
        room_line: 0,
    });
    seen.desktop.sessions.push(Span { from, until });
    prefer_lower_case(&mut seen.desktop.name, host);
    match (&mut seen.desktop.room, room) {
        (_, None) => {}
        (None, Some(room)) => (seen.desktop.room, seen.room_line) = (Some(room.into()), row.line),
        (Some(first), Some(room)) if first.to_lowercase() == room.to_lowercase() => {
            prefer_lower_case(first, room);
        }
        (Some(first), Some(room)) => {
            let (host, room, first) = (host.into(), room.into(), first.as_str().into());
            return Err(Cause::TwoRooms { host, room, first, line: seen.room_line });
        }
    }
    if known.len() > MOST_DESKTOPS { Err(Cause::TooManyDesktops) } else { Ok(()) }
}

fn name<'a>(column: &'static str, cell: &'a str) -> Result<Option<&'a str>, Cause> {
    if cell.len() > MOST_NAME_BYTES || cell.contains(|c: char| c.is_control() && !c.is_whitespace())
    {
        return Err(Cause::Name(column, cell.into()));
    }
    Ok(Some(cell).filter(|cell| !cell.is_empty()))
}

/// Keeps the spelling that sorts last, so the order of rows makes no difference.
fn prefer_lower_case(kept: &mut String, spelling: &str) {
    if spelling > kept.as_str() {
        spelling.clone_into(kept);
    }
}

fn merge(sessions: &mut Vec<Span>) {
    sessions.sort_unstable();
    sessions.dedup_by(|next, kept| {
        let touches = next.from <= kept.until;
        if touches {
            kept.until = kept.until.max(next.until);
        }
        touches
    });
}
