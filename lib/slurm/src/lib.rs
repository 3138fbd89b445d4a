//! Slurm's formats, as its version 22.05 reads them. No I/O.
//!
//! The command line turns a [`Batch`] into a job, and the launcher runs its [`Step`]s.

mod batch;
mod directives;
pub mod file_name;
mod getopt;
pub mod host_list;
mod pbs;
mod shape;
mod step;
mod topology;
mod values;

pub use batch::{Batch, Gpus, Memory};
pub use shape::{Shape, spread};
pub use step::{Step, StepError};
pub use topology::Topology;
pub use values::{Array, Dependency, Ending};

/// An error or a warning about one line of a file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct Remark {
    pub line: usize,
    pub message: String,
}

impl Remark {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

/// Quotes input for a message, and truncates it if it is long.
fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(60)];
    format!("{shown:?}{}", if shown.len() < text.len() { "..." } else { "" })
}
