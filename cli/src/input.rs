//! Files that the user names, of which `-` is standard input.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::Context;

pub fn open(file: &Path) -> anyhow::Result<Box<dyn Read>> {
    if file == "-" {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(file).with_context(|| format!("cannot read {}", file.display()))?))
}

/// It reads one byte past the limit, and leaves the refusal to whoever knows the format.
pub fn read(file: &Path, limit: usize) -> anyhow::Result<Vec<u8>> {
    let mut text = Vec::new();
    let read = open(file)?.take(limit as u64 + 1).read_to_end(&mut text);
    read.with_context(|| format!("cannot read {}", file.display()))?;
    Ok(text)
}
