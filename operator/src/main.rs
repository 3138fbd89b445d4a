//! Gleaner's operator: the controllers, the allocator, the broker, the store and the ledger.

mod election;
mod hooks;
mod metrics;

use std::{process::ExitCode, sync::Arc};

use anyhow::Context;
use clap::{Parser, Subcommand};
use gleaner_allocator::Allocator;
use gleaner_api::{
    maintenance::Maintenance,
    routes::{self, Server},
};
use gleaner_broker::{
    Broker,
    authority::{self, Authority},
};
use gleaner_common::settings::Settings;
use gleaner_controllers::{
    accounts,
    calendars::Calendars,
    config_maps::Publisher,
    desktops, janitor,
    job::{self, JobController},
    object_limit,
};
use gleaner_dashboard::service::Dashboard;
use gleaner_informers::{clients::Clients, cluster::Cluster};
use gleaner_ledger::Ledger;
use gleaner_network::controller::Network;
use gleaner_store::{Store, files::Files, identity, owners::Owners};
use gleaner_telemetry::Logs;
use kube::{ResourceExt, runtime::reflector::ObjectRef};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tracing::{error, info, warn};

use crate::{
    election::Election,
    metrics::{Sources, Vitals},
};

/// The C library's own takes a fifth of the operator's time on a large campus, and leaves its heap full of holes.
#[global_allocator]
static HEAP: mimalloc::MiMalloc = mimalloc::MiMalloc;
/// With the default of a second, what the passes of several controllers have freed adds up.
const PURGE_DELAY_MS: std::ffi::c_long = 25;

#[derive(Parser)]
#[command(version, about = "Runs HarvestJobs on idle desktops")]
struct Arguments {
    #[command(flatten)]
    logs: Logs,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Be the operator.
    Run(Box<Settings>),
    /// Run one small job, and say whether that has worked.
    Trial(hooks::trial::Options),
    /// Give every desktop back, once the operator and the agents have been deleted.
    Withdraw,
}

// Several controllers may be in the middle of a long pass, and the watches must be read meanwhile, also on one core.
#[tokio::main(worker_threads = 6)]
async fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    let Arguments { logs, command } = Arguments::parse();
    logs.begin();
    let doing = async {
        let clients = Clients::infer().await?;
        match command {
            Command::Run(settings) => Box::pin(run(clients, Arc::from(settings))).await,
            Command::Trial(options) => Box::pin(hooks::trial::run(clients.requests, options)).await,
            Command::Withdraw => Box::pin(hooks::withdrawal::run(clients.requests)).await,
        }
    };
    doing
        .await
        .inspect_err(|cause| error!("{cause:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn run(clients: Clients, settings: Arc<Settings>) -> anyhow::Result<()> {
    allow_many_connections();
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
    let (election, vitals) =
        (Election::new(&clients.unguarded, &settings), Arc::new(Vitals::new()));
    let told = vitals.clone();
    let probes = tokio::spawn(gleaner_telemetry::serve(None, move |it| told.clone().tell(it)));

    // Whatever ends the leadership ends the process, and so all of its work.
    let mut work = JoinSet::new();
    let leading = async {
        election.win().await;
        tokio::try_join!(election.hold(), lead(&mut work, clients, settings, vitals)).map(drop)
    };
    tokio::select! {
        result = leading => return result,
        result = probes => return result?.context("cannot serve the probes"),
        _ = terminate.recv() => {}
    }
    work.shutdown().await;
    election.resign().await
}

async fn stop_when_deposed(store: Store) -> anyhow::Result<()> {
    store.deposed().await;
    anyhow::bail!("another operator has claimed the store, or the store has been replaced")
}

/// Every launcher holds some, and runtimes start a container with a soft limit of 1,024.
fn allow_many_connections() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(cause) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        warn!(%cause, "cannot raise the limit on open files");
    }
}

/// Opens the installation's store, and brings one from an earlier release up to date.
async fn open_store(
    cluster: &Arc<Cluster>,
    settings: &Settings,
) -> anyhow::Result<(Store, Arc<Files>, Arc<Ledger>)> {
    let has_run_before = authority::exists(&cluster.client, settings).await?;
    let opened = identity::open(&cluster.client, settings, has_run_before).await?;
    let (store, namespaces) = (opened.store.clone(), cluster.namespaces.clone());
    let ledger = Ledger::load(store.clone()).await?;
    let uid_of = Box::new(move |name: &str| namespaces.get(&ObjectRef::new(name))?.uid());
    if opened.needs_migration {
        ledger.migrate().await.context("cannot migrate the ledger")?;
    }
    let charged = opened.needs_migration.then(|| ledger.sheet().namespaces());
    let owners = Owners::load(store.clone(), uid_of, charged)
        .await
        .context("cannot read who owns the store's files")?;
    opened.record(&cluster.client, settings).await?;
    let files = Files::new(store.clone(), owners.into(), settings.quotas.clone());
    Ok((store, files.into(), ledger.into()))
}

/// Starts every part. All state is read afresh, after the election.
async fn lead(
    work: &mut JoinSet<anyhow::Result<()>>,
    clients: Clients,
    settings: Arc<Settings>,
    vitals: Arc<Vitals>,
) -> anyhow::Result<()> {
    let cluster = Arc::new(Cluster::watch(&clients, &settings).await?);
    let (store, files, ledger) = open_store(&cluster, &settings).await?;
    let authority = Authority::load(&clients.requests, &settings).await?;
    authority::provide_for_agents(&clients.requests, &settings).await?;
    authority::provide_metrics_token(&clients.requests, &settings).await?;
    let address = gleaner_broker::address(&clients.requests, &settings).await?;
    let (namespace, certificate) = (settings.namespace.clone(), authority.certificate());
    let publisher = Publisher { cluster: cluster.clone(), namespace, certificate };
    // The command line can then verify the broker as soon as the operator is ready. A failure is tried again later.
    publisher.publish().await.ok();
    let network = Arc::new(Network::new(cluster.clone(), settings.clone()));
    let allocator = Arc::new(
        Allocator::new(
            cluster.clone(),
            settings.clone(),
            store.clone(),
            ledger.clone(),
            files.owners.clone(),
            network.clone(),
        )
        .await?,
    );
    let dashboard = Arc::new(
        Dashboard::new(
            cluster.clone(),
            settings.clone(),
            store.clone(),
            ledger.clone(),
            network.clone(),
        )
        .await?,
    );
    let maintenance = Arc::new(Maintenance::new(
        cluster.clone(),
        settings.clone(),
        store.clone(),
        files.clone(),
        ledger.clone(),
    ));
    let (broker, news) = Broker::new(cluster.clone(), store.clone(), files.clone());
    let (tokens, turns) = Default::default();
    let server = Arc::new(Server {
        cluster: cluster.clone(),
        settings: settings.clone(),
        store: store.clone(),
        files: files.clone(),
        broker: broker.clone(),
        allocator: allocator.clone(),
        dashboard: dashboard.clone(),
        maintenance,
        tokens,
        turns,
    });
    let credentials = authority.broker_credentials()?;

    work.spawn(publisher.run());
    work.spawn(object_limit::run(cluster.clone(), settings.namespace.clone()));
    work.spawn(stop_when_deposed(store.clone()));
    work.spawn(broker.clone().serve(credentials.mutual_acceptor()?));
    work.spawn(routes::serve(server, credentials.open_acceptor()?));
    let calendars = Calendars::new(cluster.clone(), store.clone(), &settings.namespace);
    work.spawn(network.run());
    work.spawn(desktops::run(cluster.clone(), settings.clone(), allocator.clone(), calendars));
    work.spawn(allocator.clone().run(vitals.cycles.clone()));
    work.spawn(dashboard.clone().keep_census(vitals.give_backs.clone()));
    if settings.open_dashboard {
        work.spawn(dashboard.clone().serve_openly());
    }
    work.spawn(vitals.clone().check_store(store.clone()));
    work.spawn(accounts::run(cluster.clone(), ledger.clone()));
    work.spawn(job::admit(cluster.clone(), settings.scripts.clone()));
    work.spawn(job::revoke(cluster.clone()));
    work.spawn(janitor::clear_objects(cluster.clone()));
    work.spawn(janitor::clear_store(cluster.clone(), store.clone(), files.clone()));
    let site = job::Site {
        image: settings.image.clone(),
        broker: address,
        rules: settings.rules(),
        scripts: settings.scripts.clone(),
    };
    let sources = Sources { cluster: cluster.clone(), ledger, dashboard, store: store.clone() };
    let (pacing, patience) = Default::default();
    work.spawn(
        JobController {
            cluster,
            broker,
            allocator,
            authority,
            store,
            files,
            site,
            pacing,
            patience,
        }
        .run(news),
    );

    vitals.sources.get_or_init(|| sources);
    info!("leading");
    work.join_next().await.context("nothing was started")???;
    anyhow::bail!("a part of the operator has stopped")
}
