//! A result, in the form that `-o` asks for.

use std::io::{self, Write};

use gleaner_sweep::as_text;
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
                sheet.write_record(row.iter().map(|cell| as_text(cell).into_owned()))?;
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
