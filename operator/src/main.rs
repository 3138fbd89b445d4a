//! Gleaner's operator: the controllers, the allocator, the broker, the store and the ledger.

mod accounts;
mod allocator;
mod authority;
mod broker;
mod cache;
mod calendars;
mod clock;
mod cluster;
mod desktops;
mod election;
mod events;
mod hours;
mod image;
mod janitor;
mod job;
mod ledger;
mod pace;
mod rulebook;
mod settings;
mod store;
mod words;

use std::sync::Arc;

use anyhow::Context;
use clap::Parser;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};
use tracing::{Level, info};
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    allocator::Allocator,
    authority::Authority,
    broker::Broker,
    calendars::Calendars,
    cluster::{Clients, Cluster},
    election::Election,
    job::JobController,
    ledger::Ledger,
    settings::Settings,
    store::{Store, files::Files},
};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let settings = Arc::new(Settings::parse());
    // At INFO, kube's controller would put its own long prefix on every line.
    let levels = Targets::new().with_default(Level::WARN).with_target(module_path!(), Level::INFO);
    tracing_subscriber::fmt().with_ansi(false).finish().with(levels).init();
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for signals")?;
    let clients = Clients::infer().await?;
    let election = Election::new(&clients.requests, &settings);

    // Whatever ends the leadership ends the process, and so all of its work.
    let mut work = JoinSet::new();
    let leading = async {
        election.win().await;
        tokio::try_join!(election.hold(), lead(&mut work, clients, settings)).map(drop)
    };
    tokio::select! {
        result = leading => return result,
        _ = terminate.recv() => {}
    }
    work.shutdown().await;
    election.resign().await
}

/// Starts every part. All state is read afresh, after the election.
async fn lead(
    work: &mut JoinSet<anyhow::Result<()>>,
    clients: Clients,
    settings: Arc<Settings>,
) -> anyhow::Result<()> {
    let store = Store::open(&settings.store).await?;
    let files = Arc::new(Files::new(store.clone(), settings.quotas.clone()));
    let authority = Authority::load(&clients.requests, &settings).await?;
    let address = broker::address(&clients.requests, &settings).await?;
    let cluster = Arc::new(Cluster::watch(&clients, &settings).await?);
    let ledger = Arc::new(Ledger::load(store.clone()).await?);
    let allocator = Arc::new(
        Allocator::new(cluster.clone(), settings.clone(), store.clone(), ledger.clone()).await?,
    );
    let (broker, news) = Broker::new(
        cluster.clone(),
        settings.clone(),
        store.clone(),
        files.clone(),
        allocator.clone(),
    );

    work.spawn(broker.clone().serve(authority.broker_credentials()?));
    let calendars = Calendars::new(cluster.clone(), store.clone(), &settings.namespace);
    work.spawn(desktops::run(cluster.clone(), settings.clone(), calendars));
    work.spawn(allocator.clone().run());
    work.spawn(accounts::run(cluster.clone(), ledger));
    work.spawn(job::admit(cluster.clone(), settings.scripts.clone()));
    work.spawn(janitor::clear_objects(cluster.clone()));
    work.spawn(janitor::clear_store(cluster.clone(), store.clone(), files.clone()));
    let site = job::Site {
        image: settings.image.clone(),
        broker: address,
        rules: settings.rules(),
        scripts: settings.scripts.clone(),
    };
    let pacing = job::Pacing::default();
    work.spawn(
        JobController { cluster, broker, allocator, authority, store, files, site, pacing }
            .run(news),
    );

    info!("leading");
    work.join_next().await.context("nothing was started")???;
    anyhow::bail!("a part of the operator has stopped")
}
