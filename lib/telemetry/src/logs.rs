//! The log, as text or as JSON.

use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

#[derive(Clone, clap::Args)]
pub struct Logs {
    /// The form of the log's lines.
    #[arg(long, global = true, default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logs {
    pub fn begin(&self) {
        // At INFO, kube's controller would put its own long prefix on every line.
        let levels = Targets::new().with_default(Level::WARN).with_target("gleaner", Level::INFO);
        let lines = tracing_subscriber::fmt().with_ansi(false);
        match self.log_format {
            Format::Text => lines.finish().with(levels).init(),
            Format::Json => lines.json().flatten_event(true).finish().with(levels).init(),
        }
    }
}
