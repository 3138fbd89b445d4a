//! Rows of times, in the form that `-o` asks for.

use std::io::{self, Write};

use jiff::Timestamp;
use serde_json::{Map, Value};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
    Csv,
}

const WIDTH: usize = "2027-01-01T00:00:00Z".len();

pub fn print<const N: usize>(
    format: Format,
    columns: [&str; N],
    rows: &[[Timestamp; N]],
) -> anyhow::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    let rows = rows.iter().map(|row| row.map(|time| time.to_string()));
    let objects = || -> Value {
        let object =
            |row: [String; N]| columns.map(str::to_owned).into_iter().zip(row.map(Value::from));
        rows.clone().map(|row| object(row).collect::<Map<_, _>>()).collect()
    };
    match format {
        Format::Json => writeln!(out, "{:#}", objects())?,
        Format::Yaml => write!(out, "{}", gleaner_crds::yaml::to_string(&objects())?)?,
        Format::Csv => {
            for row in [columns.map(str::to_owned)].into_iter().chain(rows) {
                writeln!(out, "{}", row.join(","))?;
            }
        }
        Format::Table => {
            for row in [columns.map(str::to_uppercase)].into_iter().chain(rows) {
                writeln!(
                    out,
                    "{}",
                    row.map(|cell| format!("{cell:WIDTH$}")).join("   ").trim_end()
                )?;
            }
        }
    }
    Ok(out.flush()?)
}
