//! The agent's command-line options, which the chart sets.

use std::path::PathBuf;

use clap::Parser;
use gleaner_telemetry::Logs;

#[derive(Clone, Parser)]
#[command(version, about)]
pub struct Settings {
    /// The node that this agent runs on.
    #[arg(long, env = "GLEANER_NODE")]
    pub node: String,
    /// Where the desktop's /sys is mounted, with its cgroups.
    #[arg(long)]
    pub sys: PathBuf,
    /// Where the desktop's /dev/input is mounted. Without it, no device is read.
    #[arg(long)]
    pub input: Option<PathBuf>,
    /// A directory on the disk where jobs keep their files.
    #[arg(long)]
    pub scratch: PathBuf,
    /// A directory that outlasts the agent, and is empty after a boot.
    #[arg(long)]
    pub state: PathBuf,
    /// Where the certificate that the agents share is mounted, once the operator has made it.
    #[arg(long)]
    pub credentials: PathBuf,
    /// The file with the bearer token that opens the metrics.
    #[arg(long)]
    pub metrics_token: PathBuf,
    #[command(flatten)]
    pub logs: Logs,
}
