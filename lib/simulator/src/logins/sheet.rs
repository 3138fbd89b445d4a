//! The table inside an export: its header and its rows.

use csv::StringRecord;
use gleaner_text::table::Table;

use super::error::{Cause, LoginsError, MOST_TITLE_LINES};

const MOST_HEADER_BYTES: usize = 64 << 10;

/// Each column's name, and the aliases that are accepted if no column has that name.
const COLUMNS: [(&str, &[&str]); 4] = [
    ("host", &["hostname", "computer", "computername", "desktop", "machine", "station"]),
    ("login", &["logintime", "logon", "logontime", "start", "starttime"]),
    ("logout", &["logouttime", "logoff", "logofftime", "end", "endtime"]),
    ("room", &["roomname", "lab", "location"]),
];
/// The index in a row of each of `COLUMNS`.
type Places = [Option<usize>; 4];

pub(super) struct Sheet<'a> {
    /// The table, starting at its header.
    table: Table<'a>,
    header_line: usize,
    places: Places,
}

pub(super) struct Row {
    pub line: usize,
    cells: StringRecord,
    places: Places,
}

impl<'a> Sheet<'a> {
    /// `text` has LF for its line ends. Lines before the header, such as a title, are skipped.
    pub fn find(text: &'a str) -> Result<Self, LoginsError> {
        let (mut start, mut nearest) = (0, None);
        for (header_line, line) in (1..=MOST_TITLE_LINES).zip(text.split_inclusive('\n')) {
            let rest = &text[start..];
            start += line.len();
            let header = (line.len() <= MOST_HEADER_BYTES).then(|| Table::new(line).rows().next());
            let Some(Some(Ok(header))) = header else { continue };
            let found = find_columns(&header.cells);
            let missing: Vec<_> = (0..3).filter(|&column| found[column].is_empty()).collect();
            if let [column] = missing[..] {
                nearest.get_or_insert(Cause::NoColumn(COLUMNS[column].0).at(header_line));
            }
            if missing.is_empty() {
                if let Some(column) = found.iter().position(|places| places.len() > 1) {
                    return Err(Cause::TwoColumns(COLUMNS[column].0).at(header_line));
                }
                let places = found.map(|places| places.first().copied());
                return Ok(Self { table: Table::new(rest), header_line, places });
            }
        }
        Err(nearest.unwrap_or(Cause::NoHeader.into()))
    }

    /// Returns the data rows. Empty rows are skipped, and so is the header, which concatenated exports repeat.
    pub fn rows(&self) -> impl Iterator<Item = Result<Row, LoginsError>> {
        let (lines_before, mut title) = (self.header_line - 1, None);
        let rows = self.table.rows().map(move |row| match row {
            Ok(row) => {
                Ok(Row { line: lines_before + row.line, cells: row.cells, places: self.places })
            }
            Err(quote) => Err(Cause::OpenQuote.at(lines_before + quote.line)),
        });
        rows.filter(move |row| {
            let Ok(row) = row else { return true };
            !row.login().eq_ignore_ascii_case(title.get_or_insert_with(|| row.login().to_owned()))
        })
    }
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
        // The CSV reader treats quotes that follow a space as part of the cell.
        cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell).trim()
    }
}
