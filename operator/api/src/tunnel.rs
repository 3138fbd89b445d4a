//! Accepts the command line's connection, which comes through the API server's service proxy.
//!
//! The proxy does not verify the operator's certificate. So the command line upgrades the connection to a plain tunnel, and opens
//! its own TLS session with the operator inside. The token and the files travel only in that inner session.

use std::{convert::Infallible, future::ready, io, sync::OnceLock};

use gleaner_http_server::Limits;
use gleaner_protocol::{api, tls::Acceptor};
use http::{
    HeaderValue, Request, Response, StatusCode,
    header::{CONNECTION, CONTENT_TYPE, UPGRADE},
};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

const OTHER_VERSION: &str = concat!(
    "this gleaner cannot talk to the cluster's operator, which has version ",
    env!("CARGO_PKG_VERSION"),
    "; upgrade gleaner to the build that your administrator has installed"
);

pub async fn accept(
    acceptor: Acceptor,
    stream: TcpStream,
) -> io::Result<impl AsyncRead + AsyncWrite + Unpin + Send> {
    let upgrade = OnceLock::new();
    let answer = service_fn(|request: Request<_>| {
        let is_current =
            request.headers().get(UPGRADE).is_some_and(|it| it == api::TUNNEL_PROTOCOL);
        if is_current {
            upgrade.set(hyper::upgrade::on(request)).ok();
        }
        ready(Ok::<_, Infallible>(response(is_current)))
    });
    let from_proxy = TokioIo::new(acceptor.accept(stream).await?);
    let exchange = http1::Builder::new()
        .max_buf_size(Limits::USERS.largest_head)
        .serve_connection(from_proxy, answer);
    exchange.with_upgrades().await.map_err(io::Error::other)?;
    let tunnel =
        upgrade.into_inner().ok_or(io::ErrorKind::InvalidData)?.await.map_err(io::Error::other)?;
    acceptor.accept_inside(TokioIo::new(tunnel)).await
}

fn response(is_current: bool) -> Response<String> {
    let (status, connection, text) = if is_current {
        (StatusCode::SWITCHING_PROTOCOLS, "Upgrade", "")
    } else {
        (StatusCode::UPGRADE_REQUIRED, "close", OTHER_VERSION)
    };
    let mut response = Response::new(text.to_owned());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain"));
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static(connection));
    response.headers_mut().insert(UPGRADE, HeaderValue::from_static(api::TUNNEL_PROTOCOL));
    response
}
