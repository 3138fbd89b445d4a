//! `gleaner dashboard`: serves the operator's pages on this machine's loopback address, with the caller's own permissions.

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::Context;
use axum::{
    Router,
    extract::State,
    response::{IntoResponse, Response},
    routing::get,
};
use gleaner_protocol::api;
use gleaner_protocol::dashboard::{HEADERS, TRY_AGAIN};
use http::{HeaderMap, StatusCode, Uri, header::HOST, uri::Authority};
use kube::Client;
use tokio::net::TcpListener;

use crate::{
    broker::Broker,
    output::{note, say},
};

#[derive(clap::Args)]
pub struct Options {
    /// The local port, or 0 for any free port
    #[arg(long, default_value = "7480")]
    port: u16,
    /// Show the names of jobs in all namespaces. Requires the edit role in Gleaner's namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

pub async fn serve(
    client: Client,
    Options { port, all_namespaces }: &Options,
) -> anyhow::Result<()> {
    let broker = Broker::find(client).await?;
    let broker = if *all_namespaces { broker.into_admin() } else { broker };
    broker.get(&api::dashboard_path(broker.namespace())).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {port}; see --port"))?;
    say(format_args!("http://{}/", listener.local_addr()?))?;
    note("open this address in a browser; press Ctrl-C to stop");
    Ok(axum::serve(listener, Router::new().route("/", get(page)).with_state(Arc::new(broker)))
        .await?)
}

async fn page(State(broker): State<Arc<Broker>>, uri: Uri, headers: HeaderMap) -> Response {
    // Guard against DNS rebinding: a website could point its own name at this address, and then read the pages.
    let host = headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    if !host.is_some_and(|it| ["127.0.0.1", "localhost", "[::1]"].contains(&it.host())) {
        return (StatusCode::FORBIDDEN, "The dashboard answers only requests for localhost.")
            .into_response();
    }
    let path =
        format!("{}?{}", api::dashboard_path(broker.namespace()), uri.query().unwrap_or_default());
    match broker.get(&path).await {
        Ok(page) => (HEADERS, page.into_body()).into_response(),
        Err(error) => (StatusCode::BAD_GATEWAY, TRY_AGAIN, error.to_string()).into_response(),
    }
}
