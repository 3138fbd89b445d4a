//! The HTTP server for Prometheus's scrapes and the kubelet's probes.

use std::{
    convert::Infallible,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use gleaner_http_server::Limits;
use gleaner_protocol::{listener::HandshakeLimits, wire};
use http::{
    Request, Response, StatusCode,
    header::{AUTHORIZATION, CONTENT_TYPE},
};
use hyper::body::Incoming;
use tokio::net::TcpListener;

const PORT: u16 = 9476;
const LIMITS: Limits = Limits {
    // There is no grace period, since the kubelet must never wait.
    handshake: HandshakeLimits {
        max_pending: 64,
        grace: Duration::ZERO,
        timeout: Duration::from_secs(15),
    },
    largest_head: 16 << 10,
    keep_alive: false,
};
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Endpoint {
    /// `/livez`, which fails only if a restart would help.
    IsAlive,
    /// `/readyz`
    IsReady,
    /// `/metrics`
    Metrics,
}

/// Serves the probes and the metrics. Returns only if it cannot listen.
///
/// `answer` returns the response body, or the reason for a 503. With a `token_file`, `/metrics` requires the file's content as a
/// bearer token.
pub async fn serve<A>(
    token_file: Option<PathBuf>,
    answer: impl Fn(Endpoint) -> A + Send + Sync + 'static,
) -> io::Result<()>
where
    A: Future<Output = Result<String, &'static str>> + Send + 'static,
{
    answer_on(wire::listen(PORT).await?, token_file, answer).await
}

async fn answer_on<A>(
    listener: TcpListener,
    token_file: Option<PathBuf>,
    answer: impl Fn(Endpoint) -> A + Send + Sync + 'static,
) -> !
where
    A: Future<Output = Result<String, &'static str>> + Send + 'static,
{
    let answer = Arc::new(answer);
    let routes = tower::service_fn(move |request| {
        respond(endpoint(&request, token_file.as_deref()).map(|it| (it, answer(it))))
    });
    gleaner_http_server::serve(listener, LIMITS, async |stream| Ok(stream), routes).await
}

/// The status and the body of an error response.
type Refusal = (StatusCode, &'static str);

fn endpoint(request: &Request<Incoming>, token_file: Option<&Path>) -> Result<Endpoint, Refusal> {
    match request.uri().path() {
        "/livez" => Ok(Endpoint::IsAlive),
        "/readyz" => Ok(Endpoint::IsReady),
        "/metrics" if token_file.is_none_or(|file| has_token(request, file)) => {
            Ok(Endpoint::Metrics)
        }
        "/metrics" => Err((
            StatusCode::UNAUTHORIZED,
            "the metrics require the bearer token in the Secret gleaner-metrics",
        )),
        _ => Err((StatusCode::NOT_FOUND, "try /metrics, /livez or /readyz")),
    }
}

/// Checks the bearer token. The file is read each time, since the kubelet may mount it after startup. The hashes are compared in
/// constant time.
fn has_token(request: &Request<Incoming>, file: &Path) -> bool {
    let shown =
        request.headers().get(AUTHORIZATION).and_then(|it| it.as_bytes().strip_prefix(b"Bearer "));
    shown
        .zip(fs::read(file).ok())
        .is_some_and(|(shown, token)| blake3::hash(shown) == blake3::hash(&token))
}

async fn respond(
    asked: Result<(Endpoint, impl Future<Output = Result<String, &'static str>>), Refusal>,
) -> Result<Response<String>, Infallible> {
    let (status, kind, text) = match asked {
        Err((status, why)) => (status, "text/plain", why.to_owned()),
        Ok((endpoint, answer)) => match answer.await {
            Ok(text) if endpoint == Endpoint::Metrics => (StatusCode::OK, OPEN_METRICS, text),
            Ok(text) => (StatusCode::OK, "text/plain", text),
            Err(why) => (StatusCode::SERVICE_UNAVAILABLE, "text/plain", why.to_owned()),
        },
    };
    let response = Response::builder().status(status).header(CONTENT_TYPE, kind).body(text);
    Ok(response.expect("the header is valid"))
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpStream,
        time::timeout,
    };

    use super::*;

    #[tokio::test]
    async fn callers_that_say_nothing_are_turned_out_for_one_that_asks() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async { answer_on(listener, None, async |_| Ok("fine".to_owned())).await });
        let mut silent = Vec::new();
        for _ in 0..3 * LIMITS.handshake.max_pending {
            silent.push(TcpStream::connect(address).await.unwrap());
        }
        let (mut probe, mut answer) = (TcpStream::connect(address).await.unwrap(), String::new());
        probe.write_all(b"GET /livez HTTP/1.1\r\n\r\n").await.unwrap();
        timeout(LIMITS.handshake.timeout / 2, probe.read_to_string(&mut answer))
            .await
            .unwrap()
            .unwrap();
        assert!(answer.ends_with("fine"), "{answer}");
        assert_eq!(
            timeout(LIMITS.handshake.timeout / 2, silent[0].read(&mut [0])).await.unwrap().unwrap(),
            0
        );
    }
}
