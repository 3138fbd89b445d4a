//! Turns bytes into unfolded lines of the form `NAME;PARAMETER=x:value`.

use std::{borrow::Cow, io::Read, iter};

use super::{CalendarError, error::Cause, value::Time};

/// Converts UTF-16 to UTF-8. Other text is decoded only after unfolding, because a fold may split a character.
pub(super) fn utf16_to_utf8(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(bytes.len());
    // Reading from memory cannot fail.
    gleaner_text::utf16_to_utf8(bytes).read_to_end(&mut text).ok();
    text
}

/// The lines that are not blank, each joined with its continuations.
pub(super) fn unfold(bytes: &[u8]) -> impl Iterator<Item = Result<Line<'_>, CalendarError>> {
    let mut rows = rows(bytes).zip(1..).filter(|(row, _)| !row.is_empty()).peekable();
    let lines = iter::from_fn(move || {
        let (first, number) = rows.next()?;
        let mut joined = Cow::Borrowed(first);
        while let Some((row, _)) = rows.next_if(|(row, _)| matches!(row, [b' ' | b'\t', ..])) {
            joined.to_mut().extend_from_slice(&row[1..]);
        }
        let text = match joined {
            Cow::Borrowed(bytes) => text(bytes),
            Cow::Owned(bytes) => text(&bytes).map(|text| text.into_owned().into()),
        };
        Some(text.map(|text| Line { number, text }).map_err(|_| Cause::NotUtf8.on(number)))
    });
    lines.filter(|line| !line.as_ref().is_ok_and(|line| line.text.is_empty()))
}

/// Splits the bytes into physical lines, which end in CR, LF or CRLF.
fn rows(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let row = rest.split(|byte| matches!(byte, b'\r' | b'\n')).next()?;
        rest = match &rest[row.len()..] {
            [] if row.is_empty() => return None,
            [b'\r', b'\n', after @ ..] | [_, after @ ..] | after @ [] => after,
        };
        Some(gleaner_text::strip_bom(row))
    })
}

fn text(bytes: &[u8]) -> Result<Cow<'_, str>, gleaner_text::NotUtf8> {
    gleaner_text::decode(bytes.trim_ascii())
}

pub(super) struct Line<'a> {
    /// The number of the physical line on which this line starts.
    pub number: usize,
    pub text: Cow<'a, str>,
}

impl Line<'_> {
    pub fn name(&self) -> &str {
        self.text.split([';', ':']).next().unwrap_or_default().trim_end()
    }

    pub fn is(&self, name: &str) -> bool {
        self.name().eq_ignore_ascii_case(name)
    }

    /// Returns the text after the first colon that is not in quotes.
    pub fn value(&self) -> Result<&str, CalendarError> {
        let (_, value) = self.text.split_once(unquoted(':')).ok_or_else(|| self.malformed())?;
        Ok(value.trim())
    }

    /// Returns the text after the last colon, for a line whose value is a time. A time has no colon, but Outlook leaves a zone
    /// such as `(UTC+01:00) Paris` unquoted.
    pub fn times(&self) -> &str {
        self.text.rsplit(':').next().unwrap_or_default().trim()
    }

    /// Returns the comma-separated entries of [`Self::times`].
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.times().split(',').map(str::trim).filter(|item| !item.is_empty())
    }

    /// Reads a piece of this line as a date or time.
    pub fn time(&self, piece: &str) -> Result<Time, CalendarError> {
        Time::parse(piece).ok_or_else(|| self.refuse(piece, Time::EXPECTED))
    }

    /// A parameter of a line whose value is [`Self::times`].
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let (head, _) = self.text.rsplit_once(':')?;
        let mut parameters = head.split(unquoted(';')).filter_map(|part| part.split_once('='));
        let (_, value) = parameters.find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
        Some(value.trim().trim_matches('"'))
    }

    pub fn malformed(&self) -> CalendarError {
        self.refuse(&self.text, "a line of the form NAME:value")
    }

    /// Returns the error for a malformed piece of this line.
    pub fn refuse(&self, piece: &str, expected: &'static str) -> CalendarError {
        Cause::Malformed(piece.into(), expected).on(self.number)
    }
}

fn unquoted(wanted: char) -> impl FnMut(char) -> bool {
    let mut quoted = false;
    move |character| {
        quoted ^= character == '"';
        character == wanted && !quoted
    }
}
