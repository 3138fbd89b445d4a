//! Serves the dashboard on a separate port, without authentication.

use std::sync::Arc;

use anyhow::Context;
use axum::{
    Router,
    extract::{Query, State},
    response::IntoResponse,
    routing::get,
};
use gleaner_http_server::Limits;
use gleaner_protocol::{
    dashboard::{HEADERS, TRY_AGAIN},
    wire,
};
use http::StatusCode;

use super::Dashboard;
use crate::{Address, Viewer};

const PORT: u16 = 8080;

impl Dashboard {
    /// Serves the pages to anybody who can reach the port.
    pub async fn serve_openly(self: Arc<Self>) -> anyhow::Result<()> {
        let listener = wire::listen(PORT).await.context("cannot listen for the dashboard")?;
        let routes = Router::new().route("/", get(page)).with_state(self);
        gleaner_http_server::serve(listener, Limits::USERS, async |stream| Ok(stream), routes).await
    }
}

async fn page(
    State(dashboard): State<Arc<Dashboard>>,
    Query(address): Query<Address>,
) -> impl IntoResponse {
    let page = dashboard.page(Viewer::Everybody, &address).await;
    page.map(|page| (HEADERS, page))
        .map_err(|cause| (StatusCode::INTERNAL_SERVER_ERROR, TRY_AGAIN, format!("{cause:#}")))
}
