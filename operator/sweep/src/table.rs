//! A table of cases, as a spreadsheet or a person has saved it.

use gleaner_text::table::{OpenQuote, Row, Table};

use crate::{Axis, GridError};

/// In bytes.
pub const LARGEST_TABLE: u64 = 32 << 20;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TableError {
    #[error("it has no cases; it needs a line of names, and a line for each case")]
    Empty,
    #[error("it is not text; save it as CSV")]
    Binary,
    #[error(transparent)]
    Encoding(#[from] gleaner_text::NotUtf8),
    #[error(transparent)]
    OpenQuote(#[from] OpenQuote),
    #[error(
        "line {line} is {cells} wide, and the header {names}; quote a value that has a {separator:?} in it"
    )]
    Width { line: usize, cells: usize, names: usize, separator: char },
    #[error("line {0}: column {1} has a value, but no name in the header")]
    Unnamed(usize, usize),
    #[error("line {0}: {1}")]
    Cell(usize, GridError),
}

impl Axis {
    pub fn table(bytes: &[u8]) -> Result<Self, TableError> {
        let text = gleaner_text::decode_lines(bytes)?;
        if text.contains('\0') {
            return Err(TableError::Binary);
        }
        let table = Table::new(&text);
        let (separator, mut rows) = (table.separator, table.rows());
        let Row { line, cells: header } = rows.next().ok_or(TableError::Empty)??;
        let names: Vec<_> = header.iter().map(str::trim).collect();
        let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let named = names.iter().filter(|name| !name.is_empty()).map(|&name| name.to_owned());
        let mut axis =
            Self::columns(named.collect()).map_err(|cause| TableError::Cell(line, cause))?;
        for row in rows {
            let Row { line, cells } = row?;
            let is_named = |column: usize| names.get(column).is_some_and(|name| !name.is_empty());
            match cells
                .iter()
                .enumerate()
                .position(|(column, cell)| !is_named(column) && !cell.trim().is_empty())
            {
                Some(column) if column < names.len() => {
                    return Err(TableError::Unnamed(line, column + 1));
                }
                None if cells.len() >= width => {}
                _ => {
                    return Err(TableError::Width {
                        line,
                        cells: cells.len(),
                        names: width,
                        separator,
                    });
                }
            }
            // Skip repeats of the header, which concatenated exports contain.
            if !cells.iter().map(str::trim).eq(names.iter().copied()) {
                let values = cells
                    .iter()
                    .enumerate()
                    .filter_map(|(column, cell)| is_named(column).then_some(cell));
                axis.push(values).map_err(|cause| TableError::Cell(line, cause))?;
            }
        }
        if axis.len() == 0 { Err(TableError::Empty) } else { Ok(axis) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Grid;

    #[test]
    fn a_table_from_a_spreadsheet_reads_like_a_clean_one() {
        let clean = "A,B\n1,\"é, \"\"x\"\"\"\n$(A),5\" disk\n";
        let grid = Grid::new(vec![Axis::table(clean.as_bytes()).unwrap()]).unwrap();
        assert_eq!([grid.values(0), grid.values(1)], [["1", "é, \"x\""], ["$(A)", "5\" disk"]]);

        let semicolons = ";;\r\nA;B;\r\n\r\n1;\"é, \"\"x\"\"\";\r\n;;\r\n$(A);5\" disk";
        let tabs = "\u{feff}A\tB\r1\t\"é, \"\"x\"\"\"\r$(A)\t5\" disk\r";
        let saved = [
            format!("\u{feff}sep=;\r\n{semicolons}").into_bytes(),
            semicolons.into(),
            tabs.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            "A,     B\n1   , \"é, \"\"x\"\"\" \nA, B\n$(A), 5\" disk\n\n".into(),
        ];
        for bytes in saved {
            assert_eq!(
                Axis::table(&bytes),
                Axis::table(clean.as_bytes()),
                "{}",
                bytes.escape_ascii()
            );
        }
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        let cases = [
            ("", "it has no cases"),
            ("A,B\n,\n", "it has no cases"),
            ("PK\x03\x04\0", "it is not text"),
            ("\nA,wind speed\n1,2", r#"line 2: "wind speed" cannot be a variable's name"#),
            ("A,A\n1,2", "line 1: A is named twice"),
            ("A,B\n\"1\n\",2\n\n3", "line 5 is 1 wide, and the header 2"),
            ("A\n1,5", "line 2 is 2 wide"),
            (",A\n0,1", "line 2: column 1 has a value"),
            ("A,B\n1,2\n3,\"4\n5,6\n", "line 3: a quotation mark"),
            ("A,B\n1,\"2", "line 2: a quotation mark"),
        ];
        for (text, expected) in cases {
            let refusal = Axis::table(text.as_bytes()).unwrap_err().to_string();
            assert!(refusal.starts_with(expected), "{text:?}: {refusal}");
        }
    }
}
