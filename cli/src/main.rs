//! `gleaner`, also usable as `kubectl gleaner`.

mod broker;
mod connection;
mod explain;
mod files;
mod hosts;
mod input;
mod logs;
mod name;
mod output;
mod quote;
mod simulate;
mod timetable;
mod usage;

use std::{io, process::ExitCode};

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "gleaner", version, about = "Works with jobs on a campus's idle desktops")]
struct Arguments {
    #[command(flatten)]
    connection: connection::Connection,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Say when a job will start, and what stands between it and each desktop
    Explain(explain::Options),
    /// Download a job's outputs
    Fetch(files::fetch::Options),
    /// Download a file or a folder from the namespace's store
    Get(files::fetch::GetOptions),
    /// List the desktops, each with its chance of staying free for the next hour
    Hosts(hosts::Options),
    /// Print a job's output, during or after its run
    Logs(logs::Options),
    /// List the namespace's files, and how much of its quota they take
    Ls(files::list::Options),
    /// Upload a file or a folder to the namespace's store, for jobs' inputs
    Put(files::put::Options),
    /// Say when a job could run and what it would cost, from the soonest to the cheapest
    Quote(quote::Options),
    /// Remove files from the namespace's store
    Rm(files::RemoveOptions),
    /// Replay a workload through the planner, to see what a campus would yield
    Simulate(simulate::Options),
    /// Print the times at which an iCalendar file is busy, as Gleaner understands it
    Timetable(timetable::Options),
    /// Report CPU hours and credits by namespace, job, room or month
    Usage(usage::Options),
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
    let client = async || arguments.connection.connect().await;
    match arguments.command {
        Command::Explain(options) => explain::print(client().await?, &options).await,
        Command::Fetch(options) => files::fetch::outputs(client().await?, &options).await,
        Command::Get(options) => files::fetch::path(client().await?, &options).await,
        Command::Hosts(options) => hosts::print(client().await?, &options).await,
        Command::Logs(options) => logs::print(client().await?, &options).await,
        Command::Ls(options) => files::list::print(client().await?, options).await,
        Command::Put(options) => files::put::run(client().await?, &options).await,
        Command::Quote(options) => quote::run(&arguments.connection, &options).await,
        Command::Rm(options) => files::remove(client().await?, options).await,
        Command::Simulate(options) => simulate::run(&options),
        Command::Timetable(options) => timetable::print(&options),
        Command::Usage(options) => usage::print(client().await?, &options).await,
    }
}

/// As when the output is piped into `head`.
fn reader_has_left(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
