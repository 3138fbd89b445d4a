//! Groups lines into components, nested by their BEGIN and END.

use super::{
    CalendarError,
    error::Cause,
    line::{self, Line},
};
use crate::excerpt::Excerpt;

/// The components that affect time and place, each with its required parent.
const COMPONENTS: [(&str, &str); 5] = [
    ("VCALENDAR", "no component"),
    ("VEVENT", "VCALENDAR"),
    ("VTIMEZONE", "VCALENDAR"),
    ("STANDARD", "VTIMEZONE"),
    ("DAYLIGHT", "VTIMEZONE"),
];

/// The properties that affect time and place. All others, which make up most of a file, are dropped.
const PROPERTIES: [&str; 16] = [
    "DTEND",
    "DTSTART",
    "DURATION",
    "EXDATE",
    "EXRULE",
    "LOCATION",
    "RDATE",
    "RECURRENCE-ID",
    "RRULE",
    "SEQUENCE",
    "STATUS",
    "TZID",
    "TZOFFSETFROM",
    "TZOFFSETTO",
    "UID",
    "X-WR-TIMEZONE",
];

/// The limit on nesting. Real files nest four deep.
const MOST_DEPTH: usize = 16;

pub(super) struct Component<'a> {
    /// The line number of the component's BEGIN.
    pub line: usize,
    /// The component's name in [`COMPONENTS`], or empty if it is not listed.
    kind: &'static str,
    pub properties: Vec<(&'static str, Line<'a>)>,
    pub children: Vec<Self>,
}

impl<'a> Component<'a> {
    pub fn children(&self, kind: &str) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(move |child| child.kind == kind)
    }

    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &Line<'a>> {
        debug_assert!(PROPERTIES.contains(&name), "{name} is not kept");
        self.properties.iter().filter(move |(kept, _)| *kept == name).map(|(_, line)| line)
    }

    /// Returns a property that may occur at most once. Two different values are an error, since choosing one would be a guess.
    pub fn optional(&self, name: &'static str) -> Result<Option<&Line<'a>>, CalendarError> {
        let mut lines = self.all(name);
        let first = lines.next();
        match lines.find(|other| first.is_some_and(|first| first.text != other.text)) {
            Some(other) => Err(Cause::Repeated(name).on(other.number)),
            None => Ok(first),
        }
    }

    pub fn required(&self, name: &'static str) -> Result<&Line<'a>, CalendarError> {
        self.optional(name)?.ok_or_else(|| Cause::Missing(self.kind, name).on(self.line))
    }
}

/// A component whose END has not come yet.
struct Open<'a> {
    begin: Line<'a>,
    component: Component<'a>,
}

impl<'a> Open<'a> {
    fn new(begin: Line<'a>, kind: &'static str) -> Self {
        let (line, properties, children) = (begin.number, Vec::new(), Vec::new());
        Self { begin, component: Component { line, kind, properties, children } }
    }

    fn excerpt(&self) -> Excerpt {
        self.begin.text.as_ref().into()
    }

    fn misplaced(&self, found: &Line<'_>) -> CalendarError {
        let (open, line) = (self.excerpt(), self.begin.number);
        Cause::Misplaced { found: found.text.as_ref().into(), open, line }.on(found.number)
    }
}

/// Parses every VCALENDAR of a file.
pub(super) fn calendars(bytes: &[u8]) -> Result<Vec<Component<'_>>, CalendarError> {
    let (mut calendars, mut stack) = (Vec::new(), Vec::<Open<'_>>::new());
    let mut lines = line::unfold(bytes).peekable();
    while let Some(line) = lines.next().transpose()? {
        let is_last = lines.peek().is_none();
        let of_calendar = line.times().eq_ignore_ascii_case("VCALENDAR");
        let depth = stack.len();
        let Some(open) = stack.last_mut() else {
            if !(line.is("BEGIN") && of_calendar) {
                return Err(Cause::NotACalendar(line.text.as_ref().into()).on(line.number));
            }
            stack.push(Open::new(line, "VCALENDAR"));
            continue;
        };

        if is_last && !of_calendar {
            // The file may be truncated within this line, so any other error about the line would mislead.
            let calendar = &stack[0];
            return Err(Cause::Truncated(calendar.excerpt(), calendar.begin.number).on(line.number));
        } else if line.is("BEGIN") {
            let name = line.value()?;
            let known = COMPONENTS.iter().find(|(kind, _)| kind.eq_ignore_ascii_case(name));
            let (kind, parent) = known.copied().unwrap_or(("", open.component.kind));
            if parent != open.component.kind || depth == MOST_DEPTH {
                return Err(open.misplaced(&line));
            }
            stack.push(Open::new(line, kind));
        } else if line.is("END") {
            if !line.value()?.eq_ignore_ascii_case(open.begin.value()?) {
                return Err(open.misplaced(&line));
            }
            let closed = stack.pop().map(|open| open.component);
            let siblings = stack.last_mut().map_or(&mut calendars, |up| &mut up.component.children);
            siblings.extend(closed.filter(|component| !component.kind.is_empty()));
        } else {
            let name = line.name();
            if !line.text.contains(':') || name.contains('=') {
                return Err(line.malformed());
            }
            if let Some(kept) = PROPERTIES.iter().find(|kept| kept.eq_ignore_ascii_case(name)) {
                open.component.properties.push((kept, line));
            }
        }
    }
    match stack.last() {
        Some(Open { begin, .. }) => {
            Err(Cause::Truncated(begin.text.as_ref().into(), begin.number).on(begin.number))
        }
        None if calendars.is_empty() => Err(Cause::Empty.on(1)),
        None => Ok(calendars),
    }
}
