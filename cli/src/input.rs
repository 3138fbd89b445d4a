//! Reads files that the user names. `-` means standard input.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, anyhow, ensure};
use gleaner_slurm::Diagnostic;

pub fn open(file: &Path) -> anyhow::Result<Box<dyn Read>> {
    if file == "-" {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?))
}

/// Reads up to `limit + 1` bytes. The parser, which knows the format, then rejects a file that is too large.
pub fn read(file: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut text = Vec::new();
    let read = open(file)?.take(limit as u64 + 1).read_to_end(&mut text);
    read.with_context(|| format!("cannot read {}", file.display()))?;
    Ok(text)
}

/// Reads a text file, and normalises its encoding and line endings.
pub fn text(file: &Path, mebibytes: usize) -> anyhow::Result<String> {
    let bytes = read(file, mebibytes << 20)?;
    ensure!(bytes.len() <= mebibytes << 20, "{} is larger than {mebibytes} MiB", file.display());
    let text = gleaner_text::decode(&bytes).map_err(|error| {
        anyhow!("{}:{}: {}", file.display(), error.line, gleaner_text::NOT_UTF8)
    })?;
    ensure!(!text.contains('\0'), "{} is not text", file.display());
    if !text.contains('\n') {
        return Ok(text.replace('\r', "\n"));
    }
    // Keep carriage returns inside a line, because a script may need them.
    Ok(text.split('\n').map(|line| line.trim_end_matches('\r')).collect::<Vec<_>>().join("\n"))
}

/// Formats a remark as `FILE:LINE: message`, like a compiler.
pub fn at_line(file: &Path, Diagnostic { line, message }: &Diagnostic) -> anyhow::Error {
    anyhow!("{}:{line}: {message}", file.display())
}
