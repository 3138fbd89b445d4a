//! `gleaner`, also usable as `kubectl gleaner`.

mod broker;
mod connection;
mod logs;
mod output;
mod timetable;

use std::{io, process::ExitCode};

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "gleaner", version, about = "Works with jobs on a campus's idle desktops")]
struct Arguments {
    #[command(flatten)]
    connection: connection::Options,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a job's output, during or after its run
    Logs(logs::Options),
    /// Print the times at which an iCalendar file is busy, as Gleaner understands it
    Timetable(timetable::Options),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match run(Arguments::parse()).await {
        Err(error) if !reader_has_left(&error) => {
            eprintln!("gleaner: {error:#}");
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

async fn run(arguments: Arguments) -> anyhow::Result<()> {
    match arguments.command {
        Command::Logs(options) => {
            logs::print(arguments.connection.connect().await?, &options).await
        }
        Command::Timetable(options) => timetable::print(&options),
    }
}

/// As when the output is piped into `head`.
fn reader_has_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
