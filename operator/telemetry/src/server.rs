//! The port on which Prometheus and the kubelet ask.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use gleaner_protocol::wire;
use http::{Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{sync::Semaphore, time::timeout};

const PORT: u16 = 9476;
/// Any pod can call, and must not be able to use up a desktop's memory.
const CALLERS_AT_ONCE: usize = 64;
const CALL_LIMIT: Duration = Duration::from_secs(15);
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Question {
    /// `/livez`: would a restart do no good?
    IsAlive,
    /// `/readyz`
    IsReady,
    /// `/metrics`
    Metrics,
}

/// `answer` gives the text, or why the answer is no. It returns only if it cannot listen.
pub async fn serve<A>(answer: impl Fn(Question) -> A + Send + Sync + 'static) -> io::Result<()>
where
    A: Future<Output = Result<String, &'static str>> + Send + 'static,
{
    let (listener, answer) = (wire::listen(PORT).await?, Arc::new(answer));
    let places = Arc::new(Semaphore::new(CALLERS_AT_ONCE));
    while let Ok(place) = places.clone().acquire_owned().await {
        let (stream, answer) = (wire::accept(&listener).await, answer.clone());
        let service =
            service_fn(move |request| respond(question(&request).map(|it| (it, answer(it)))));
        let call =
            http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move { drop((timeout(CALL_LIMIT, call).await, place)) });
    }
    Ok(())
}

fn question(request: &Request<Incoming>) -> Option<Question> {
    match request.uri().path() {
        "/livez" => Some(Question::IsAlive),
        "/readyz" => Some(Question::IsReady),
        "/metrics" => Some(Question::Metrics),
        _ => None,
    }
}

async fn respond(
    asked: Option<(Question, impl Future<Output = Result<String, &'static str>>)>,
) -> Result<Response<String>, Infallible> {
    let (status, kind, text) = match asked {
        None => (StatusCode::NOT_FOUND, "text/plain", "try /metrics, /livez or /readyz".to_owned()),
        Some((question, answer)) => match answer.await {
            Ok(text) if question == Question::Metrics => (StatusCode::OK, OPEN_METRICS, text),
            Ok(text) => (StatusCode::OK, "text/plain", text),
            Err(why) => (StatusCode::SERVICE_UNAVAILABLE, "text/plain", why.to_owned()),
        },
    };
    let response = Response::builder().status(status).header(CONTENT_TYPE, kind).body(text);
    Ok(response.expect("the header is valid"))
}
