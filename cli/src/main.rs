//! `gleaner`, also usable as `kubectl gleaner`.

mod broker;
mod connection;
mod explain;
mod hosts;
mod input;
mod logs;
mod name;
mod output;
mod simulate;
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
    /// Say when a job will start, and what stands between it and each desktop
    Explain(explain::Options),
    /// List the desktops, each with its chance of staying free for the next hour
    Hosts(hosts::Options),
    /// Print a job's output, during or after its run
    Logs(logs::Options),
    /// Replay a workload through the planner, to see what a campus would yield
    Simulate(simulate::Options),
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
        Command::Explain(options) => {
            explain::print(arguments.connection.connect().await?, &options).await
        }
        Command::Hosts(options) => {
            hosts::print(arguments.connection.connect().await?, &options).await
        }
        Command::Simulate(options) => simulate::run(&options),
        Command::Timetable(options) => timetable::print(&options),
    }
}

/// As when the output is piped into `head`.
fn reader_has_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
