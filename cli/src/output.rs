//! A result, in the form that `-o` asks for.

use std::io::{self, Write};

use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
    Csv,
}

/// JSON and YAML show `whole`, and the others the rows.
pub fn print<const N: usize>(
    format: Format,
    whole: &impl Serialize,
    columns: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match format {
        Format::Json => writeln!(out, "{}", serde_json::to_string_pretty(whole)?)?,
        Format::Yaml => write!(out, "{}", gleaner_crds::yaml::to_string(whole)?)?,
        Format::Csv => {
            let mut sheet = csv::Writer::from_writer(Vec::new());
            for row in [columns.map(str::to_owned)].into_iter().chain(rows) {
                sheet.write_record(row.map(as_text))?;
            }
            out.write_all(&sheet.into_inner()?)?;
        }
        Format::Table => {
            let rows: Vec<_> = [columns.map(str::to_uppercase)].into_iter().chain(rows).collect();
            let width = |column: usize| {
                rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
            };
            let widths: [usize; N] = std::array::from_fn(width);
            for row in &rows {
                let cells: Vec<_> =
                    row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
                writeln!(out, "{}", cells.join("   ").trim_end())?;
            }
        }
    }
    Ok(out.flush()?)
}

/// A spreadsheet would run a cell that begins like a formula, such as a file's name.
fn as_text(cell: String) -> String {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{cell}") } else { cell }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_cell_is_a_formula() {
        assert_eq!(["=1+1", "a=1"].map(String::from).map(super::as_text), ["'=1+1", "a=1"]);
    }
}
