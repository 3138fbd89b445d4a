//! Tables as spreadsheets and people save them: with any usual separator, padding, empty rows, or Excel's `sep=` line.

use std::borrow::Cow;

use csv::{Reader, ReaderBuilder, StringRecord};

/// If two separators split the header into equally many cells, the later separator wins.
const SEPARATORS: [char; 4] = ['|', '\t', ';', ','];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: a quotation mark opens here and is never closed")]
pub struct OpenQuote {
    pub line: usize,
}

pub struct Table<'a> {
    text: Cow<'a, str>,
    pub separator: char,
}

pub struct Row {
    /// The line on which the row begins, from 1.
    pub line: usize,
    pub cells: StringRecord,
}

impl<'a> Table<'a> {
    /// `text` has LF for its line ends. The separator is the one that splits the header into the most cells.
    pub fn new(text: &'a str) -> Self {
        let (first, rest) = text.split_at(text.find('\n').unwrap_or(text.len()));
        let text =
            if first.trim_matches('"').to_lowercase().starts_with("sep=") { rest } else { text };
        let header =
            text.lines().find(|line| line.contains(char::is_alphanumeric)).unwrap_or_default();
        let width = |&separator: &char| {
            reader(header, separator).records().flatten().next().map(|cells| cells.len())
        };
        let separator = SEPARATORS.into_iter().max_by_key(width).unwrap_or(',');
        let is_padded = header.trim_end().contains(&format!("{separator} "));
        Self {
            separator,
            text: if is_padded { without_padding(text, separator).into() } else { text.into() },
        }
    }

    /// The rows that are not empty, beginning with the header.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row, OpenQuote>> {
        let (text, mut reader) = (&*self.text, reader(&self.text, self.separator));
        let (mut start, mut lines) = (0, 0);
        let all = std::iter::from_fn(move || {
            let mut cells = StringRecord::new();
            // Reading cannot fail: the text is valid and in memory, and rows may have any length.
            reader.read_record(&mut cells).ok().filter(|&is_read| is_read)?;
            let raw = text.get(start..reader.position().byte().try_into().ok()?)?;
            // The CSV reader's own line number would point at the empty lines before a row.
            let line = lines + 1 + raw.bytes().take_while(|&byte| byte == b'\n').count();
            (start, lines) = (start + raw.len(), lines + raw.matches('\n').count());
            // The CSV reader silently ends an unclosed quote at the next quotation mark or at the end of the text.
            let last = cells.iter().next_back().unwrap_or_default().replace('"', "\"\"");
            let is_open_at_end = start == text.len() && raw.ends_with(&format!("\"{last}"));
            let is_open =
                raw.matches('"').count() % 2 == 1 && (is_open_at_end || raw.trim().contains('\n'));
            Some(if is_open { Err(OpenQuote { line }) } else { Ok(Row { line, cells }) })
        });
        all.filter(
            |row| !matches!(row, Ok(row) if row.cells.iter().all(|cell| cell.trim().is_empty())),
        )
    }
}

fn reader(text: &str, separator: char) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder
        .delimiter(separator as u8)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
}

/// Removes the spaces around separators, except inside quotation marks.
fn without_padding(text: &str, separator: char) -> String {
    let (mut plain, mut is_quoted) = (String::with_capacity(text.len()), false);
    for next in text.chars() {
        let is_at_start = !is_quoted && (plain.is_empty() || plain.ends_with([separator, '\n']));
        if !is_quoted && [separator, '\n'].contains(&next) {
            plain.truncate(plain.trim_end_matches(' ').len());
        }
        is_quoted ^= next == '"' && (is_quoted || is_at_start || plain.ends_with('"'));
        plain.extend((next != ' ' || !is_at_start).then_some(next));
    }
    plain
}
