//! Gathers the dashboard's data, and keeps the census up to date.

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use axum::{
    Router,
    extract::{Query, State},
    response::IntoResponse,
    routing::get,
};
use gleaner_common::{
    clock,
    settings::{Settings, levels_to_room},
};
use gleaner_http_server::Limits;
use gleaner_informers::informers::Informers;
use gleaner_ledger::Ledger;
use gleaner_network::controller::Network;
use gleaner_protocol::{
    dashboard::{HEADERS, TRY_AGAIN},
    wire,
};
use gleaner_store::{Document, Store};
use http::StatusCode;
use kube::{ResourceExt, runtime::reflector::ObjectRef};
use parking_lot::RwLock;
use prometheus_client::metrics::histogram::Histogram;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tracing::warn;

use crate::{Address, Census, Desktop, Scene, Sleep, Spent, Viewer, render};

/// The port on which the pages are served without authentication.
const OPEN_PORT: u16 = 8080;
const LEDGER_LIMIT: Duration = Duration::from_secs(5);
const COUNT_EVERY: Duration = Duration::from_secs(5);
/// How often the census is stored. A restart loses the samples taken since the last write.
const STORE_EVERY: Duration = Duration::from_mins(5);
/// After a give-back, the census is stored once this much time has passed since the last write.
const SOONEST_STORE: Duration = Duration::from_secs(30);

pub struct Dashboard {
    informers: Arc<Informers>,
    settings: Arc<Settings>,
    store: Store,
    ledger: Arc<Ledger>,
    network: Arc<Network>,
    census: RwLock<Census>,
}

impl Dashboard {
    pub async fn new(
        informers: Arc<Informers>,
        settings: Arc<Settings>,
        store: Store,
        ledger: Arc<Ledger>,
        network: Arc<Network>,
    ) -> anyhow::Result<Self> {
        let census =
            store.document(Document::Census).await.context("cannot read the stored census")?;
        Ok(Self { informers, settings, store, ledger, network, census: RwLock::new(census) })
    }

    pub async fn page(&self, viewer: Viewer<'_>, address: &Address) -> anyhow::Result<String> {
        let job = address.job().and_then(|(namespace, name)| {
            self.informers.job(&ObjectRef::new(name).within(namespace))
        });
        let attempts = match job.and_then(|job| job.uid()) {
            Some(uid) => self.store.attempts(&uid).await?,
            None => Vec::new(),
        };
        let spent = if address.has_totals() { self.spent().await } else { None };
        tokio::task::block_in_place(|| {
            let model = self.network.model.read();
            let scene = Scene {
                network: &model.outline,
                now: clock::now(),
                zone: &self.settings.time_zone,
                viewer,
                desktops: self.desktops(),
                jobs: self.informers.all_jobs(),
                clusters: self.informers.clusters.all(),
                census: &self.census.read(),
                spent,
                attempts,
            };
            Ok(render(&scene, address)?)
        })
    }

    /// Serves the pages to anybody who can reach the port.
    pub async fn serve_openly(self: Arc<Self>) -> anyhow::Result<()> {
        let listener = wire::listen(OPEN_PORT).await.context("cannot listen for the dashboard")?;
        let routes = Router::new().route("/", get(open_page)).with_state(self);
        gleaner_http_server::serve(listener, Limits::USERS, async |stream| Ok(stream), routes).await
    }

    pub fn sleep(&self) -> Sleep {
        self.census.read().sleep
    }

    pub async fn update_census(self: Arc<Self>, give_backs: Histogram) -> anyhow::Result<()> {
        let (mut ticks, mut stored_at, mut has_new_give_back) =
            (interval(COUNT_EVERY), tokio::time::Instant::now(), false);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let (now, clusters) = (ticks.tick().await, self.informers.clusters.all());
            let text = {
                let (desktops, mut census) = (self.desktops(), self.census.write());
                for seconds in census.count(&desktops, &clusters, clock::now()) {
                    give_backs.observe(seconds);
                    has_new_give_back = true;
                }
                if now < stored_at + if has_new_give_back { SOONEST_STORE } else { STORE_EVERY } {
                    continue;
                }
                serde_json::to_vec(&*census)?
            };
            (stored_at, has_new_give_back) = (now, false);
            if let Err(cause) = self.store.put_document(Document::Census, text.into()).await {
                warn!(%cause, "cannot store the census");
            }
        }
    }

    /// Returns None if the ledger fails or is slow, since the rest of a page matters most when the store is down.
    async fn spent(&self) -> Option<Vec<Spent>> {
        let totals = timeout(LEDGER_LIMIT, self.ledger.totals()).await.ok()?;
        let totals = totals.inspect_err(|cause| warn!(%cause, "cannot read the ledger")).ok()?;
        let spent = totals.into_iter().map(|usage| Spent {
            namespace: usage.name,
            cpu_hours: usage.cpu_hours,
            lost_cpu_hours: usage.lost_cpu_hours,
        });
        Some(spent.collect())
    }

    fn desktops(&self) -> Vec<Desktop> {
        let levels = &self.settings.levels[..levels_to_room(&self.settings.levels)];
        let labels: Vec<_> = levels.iter().map(|level| &*level.label).collect();
        let desktop = |node: Arc<_>| {
            let host = self.informers.hosts.get(&ObjectRef::new(&ResourceExt::name_any(&*node)))?;
            Some(Desktop::new(host, &*node, &labels))
        };
        self.informers.nodes.all().into_iter().filter_map(desktop).collect()
    }
}

async fn open_page(
    State(dashboard): State<Arc<Dashboard>>,
    Query(address): Query<Address>,
) -> impl IntoResponse {
    let page = dashboard.page(Viewer::Everybody, &address).await;
    page.map(|page| (HEADERS, page))
        .map_err(|cause| (StatusCode::INTERNAL_SERVER_ERROR, TRY_AGAIN, format!("{cause:#}")))
}
