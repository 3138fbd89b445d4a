//! The table inside an export: its encoding, separator, header and rows.

use csv::{Reader, ReaderBuilder, StringRecord};

use super::error::{Cause, LoginsError};

/// How far down the header is looked for.
pub(super) const MOST_TITLE_LINES: usize = 100;
const MOST_HEADER_BYTES: usize = 64 << 10;
const SEPARATORS: [u8; 4] = *b",;\t|";

/// Each column's name, and what else it goes by when no column has that name.
const COLUMNS: [(&str, &[&str]); 4] = [
    ("host", &["hostname", "computer", "computername", "desktop", "machine", "station"]),
    ("login", &["logintime", "logon", "logontime", "start", "starttime"]),
    ("logout", &["logouttime", "logoff", "logofftime", "end", "endtime"]),
    ("room", &["roomname", "lab", "location"]),
];
/// Where each of `COLUMNS` is.
type Places = [Option<usize>; 4];

pub(super) struct Sheet {
    /// From the header on, with LF for line ends.
    text: String,
    header_line: usize,
    separator: u8,
    places: Places,
}

pub(super) struct Row {
    pub line: usize,
    cells: StringRecord,
    places: Places,
}

impl Sheet {
    pub fn read(bytes: &[u8]) -> Result<Self, LoginsError> {
        let mut text =
            gleaner_text::decode_lines(bytes).map_err(|error| Cause::NotUtf8.at(error.line))?;

        let (mut start, mut nearest) = (0, None);
        for (header_line, line) in (1..=MOST_TITLE_LINES).zip(text.split_inclusive('\n')) {
            for separator in SEPARATORS.into_iter().filter(|_| line.len() <= MOST_HEADER_BYTES) {
                let Some(Ok(cells)) = reader(line, separator).records().next() else { continue };
                let found = find_columns(&cells);
                let missing: Vec<_> = (0..3).filter(|&column| found[column].is_empty()).collect();
                if let [column] = missing[..] {
                    nearest.get_or_insert(Cause::NoColumn(COLUMNS[column].0).at(header_line));
                }
                if !missing.is_empty() {
                    continue;
                }
                if let Some(column) = found.iter().position(|places| places.len() > 1) {
                    return Err(Cause::TwoColumns(COLUMNS[column].0).at(header_line));
                }
                text.drain(..start);
                let places = found.map(|places| places.first().copied());
                return Ok(Self { text, header_line, separator, places });
            }
            start += line.len();
        }
        Err(nearest.unwrap_or(Cause::NoHeader.into()))
    }

    /// Those that are neither empty nor the header, which joined exports repeat.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row, LoginsError>> {
        let mut reader = reader(&self.text, self.separator);
        let (mut header, mut start, mut next_line) = (None, 0, self.header_line);
        std::iter::from_fn(move || {
            loop {
                let mut cells = StringRecord::new();
                // Valid text in memory, in rows of any length, gives no error.
                reader.read_record(&mut cells).ok().filter(|&is_read| is_read)?;
                let end = usize::try_from(reader.position().byte()).ok()?;
                // The reader's own count would name the empty lines before a row.
                let raw = self.text.get(std::mem::replace(&mut start, end)..end)?;
                let line = next_line + raw.len() - raw.trim_start_matches('\n').len();
                next_line += raw.matches('\n').count();
                if raw.trim().contains('\n') && raw.matches('"').count() % 2 == 1 {
                    return Some(Err(Cause::OpenQuote.at(line)));
                }
                let row = Row { line, cells, places: self.places };
                let title = header.get_or_insert_with(|| row.login().to_lowercase());
                let is_empty = row.cells.iter().all(|cell| cell.trim().is_empty());
                if !is_empty && !row.login().eq_ignore_ascii_case(title) {
                    return Some(Ok(row));
                }
            }
        })
    }
}

fn reader(text: &str, separator: u8) -> Reader<&[u8]> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).from_reader(text.as_bytes())
}

fn find_columns(cells: &StringRecord) -> [Vec<usize>; 4] {
    let plain = |cell: &str| cell.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let titles: Vec<_> = cells.iter().map(plain).collect();
    let called = |names: &[&str]| -> Vec<_> {
        (0..titles.len()).filter(|&place| names.contains(&titles[place].as_str())).collect()
    };
    COLUMNS.map(|(name, others)| {
        Some(called(&[name])).filter(|places| !places.is_empty()).unwrap_or_else(|| called(others))
    })
}

impl Row {
    pub fn host(&self) -> &str {
        self.cell(0)
    }

    pub fn login(&self) -> &str {
        self.cell(1)
    }

    pub fn logout(&self) -> &str {
        self.cell(2)
    }

    pub fn room(&self) -> &str {
        self.cell(3)
    }

    fn cell(&self, column: usize) -> &str {
        let cell = self.places[column].and_then(|place| self.cells.get(place)).unwrap_or("").trim();
        // After a space, the reader takes quotes for part of the cell.
        cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell).trim()
    }
}
