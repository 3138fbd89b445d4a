//! Keeps one namespace's failing writes from holding up the controllers, and remembers them for `gleaner doctor`.
//!
//! A write waits for every admission webhook that matches it.
//! If a webhook hangs, each write of that resource in that namespace takes many seconds to fail.
//! So after the first slow failure, the guard refuses further writes at once, until a dry run is quick again.

use std::{collections::HashMap, sync::Arc, time::Duration};

use gleaner_protocol::api::FailingWrite;
use http::{Method, Request, Response, StatusCode};
use kube::{Client, client::Body, core::Status};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};

/// A write that fails after this long suspends its scope.
const SLOW: Duration = Duration::from_secs(2);
const PROBE_PAUSE: Duration = Duration::from_millis(500);
/// Every controller retries within this time, so an older failure no longer applies.
const REMEMBERED: Duration = Duration::from_secs(30);

pub struct WriteGuard {
    client: Client,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The cause of each suspension.
    suspended: HashMap<Scope, String>,
    /// By the request's path.
    failures: HashMap<String, (FailingWrite, Instant)>,
}

/// The writes that are suspended together: those of one resource in one namespace, or those of one cluster-wide object.
///
/// A webhook may match only some operations, so each method and each subresource has its own scope.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Scope {
    method: Method,
    namespace: Option<String>,
    resource: String,
    subresource: Option<String>,
}

impl Scope {
    fn of<B>(request: &Request<B>) -> Self {
        let (method, path) = (request.method().clone(), request.uri().path());
        let parts: Vec<_> =
            path.split('/').skip(if path.starts_with("/apis/") { 4 } else { 3 }).collect();
        let (namespace, resource, subresource) = match parts[..] {
            ["namespaces", namespace, resource, ..] => {
                (Some(namespace.to_owned()), resource.to_owned(), parts.get(4))
            }
            _ => (None, parts[..parts.len().min(2)].join("/"), parts.get(2)),
        };
        Self { method, namespace, resource, subresource: subresource.map(ToString::to_string) }
    }
}

impl WriteGuard {
    /// Also returns a client whose writes go through the guard.
    pub fn around(client: Client) -> (Arc<Self>, Client) {
        let namespace = client.default_namespace().to_owned();
        let guard = Arc::new(Self { client, state: Mutex::default() });
        let own = guard.clone();
        (guard, Client::new(tower::service_fn(move |request| own.clone().send(request)), namespace))
    }

    /// Returns the writes that failed recently and have not succeeded since, one for each namespace and resource.
    pub fn failing(&self) -> Vec<FailingWrite> {
        let mut state = self.state.lock();
        state.failures.retain(|_, (_, time)| time.elapsed() < REMEMBERED);
        let mut failing: Vec<_> = state.failures.values().map(|(write, _)| write.clone()).collect();
        failing.sort();
        failing.dedup_by(|a, b| (&a.namespace, &a.resource) == (&b.namespace, &b.resource));
        failing
    }

    async fn send(self: Arc<Self>, request: Request<Body>) -> kube::Result<Response<Body>> {
        if request.method() == Method::GET {
            return self.client.send(request).await;
        }
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, body.collect_bytes().await?);
        let scope = Scope::of(&request);
        if let Some(cause) = self.state.lock().suspended.get(&scope) {
            return Ok(refusal(cause));
        }
        let began = Instant::now();
        let (response, failure) = self.exchange(request.clone()).await;
        if let Some(cause) = failure.filter(|_| began.elapsed() >= SLOW)
            && self.state.lock().suspended.insert(scope.clone(), cause).is_none()
        {
            tokio::spawn(self.clone().probe(scope, request));
        }
        response
    }

    /// Repeats a write as a dry run until it is answered quickly, and then lifts the suspension.
    async fn probe(self: Arc<Self>, scope: Scope, mut request: Request<bytes::Bytes>) {
        let path = request.uri().path().to_owned();
        if request.method() == Method::DELETE {
            // A deletion takes its options from its body.
            *request.body_mut() = json!({"dryRun": ["All"]}).to_string().into();
        } else {
            let query = request.uri().query().unwrap_or_default();
            *request.uri_mut() =
                format!("{path}?{query}&dryRun=All").parse().expect("the address was valid before");
        }
        loop {
            sleep(PROBE_PAUSE).await;
            let began = Instant::now();
            let (_, failure) = self.exchange(request.clone()).await;
            if failure.is_none() || began.elapsed() < SLOW {
                self.state.lock().suspended.remove(&scope);
                return;
            }
        }
    }

    /// Sends a write, and records how it went. Also returns the cause if it has failed.
    async fn exchange(
        &self,
        request: Request<bytes::Bytes>,
    ) -> (kube::Result<Response<Body>>, Option<String>) {
        let (path, scope) = (request.uri().path().to_owned(), Scope::of(&request));
        let (response, failure) = match self.client.send(request.map(Body::from)).await {
            Ok(response) if is_failure(&path, response.status()) => {
                let (head, body) = response.into_parts();
                let body = body.collect_bytes().await.unwrap_or_default();
                let cause = serde_json::from_slice::<Status>(&body)
                    .map_or_else(|_| head.status.to_string(), |it| it.message);
                (Ok(Response::from_parts(head, body.into())), Some(cause))
            }
            Ok(response) => (Ok(response), None),
            Err(error) => {
                let cause = format!("the API server did not answer: {error}");
                (Err(error), Some(cause))
            }
        };
        let failures = &mut self.state.lock().failures;
        if let Some(cause) = failure.clone() {
            let Scope { namespace, resource, .. } = scope;
            failures.retain(|_, (_, time)| time.elapsed() < REMEMBERED);
            failures.insert(path, (FailingWrite { namespace, resource, cause }, Instant::now()));
        } else {
            failures.remove(&path);
        }
        (response, failure)
    }
}

/// Whether a response counts as a failing write.
/// Other rejections, such as of a pod over a quota, are for the user to fix, and the job's status reports them.
fn is_failure(path: &str, status: StatusCode) -> bool {
    status.is_server_error()
        || (path.ends_with("/status") && matches!(status.as_u16(), 400 | 403 | 422))
}

/// Builds the response to a write that the guard did not send.
fn refusal(cause: &str) -> Response<Body> {
    let code = StatusCode::FAILED_DEPENDENCY;
    let status = json!({"status": "Failure", "code": code.as_u16(), "reason": "FailedDependency", "message": cause});
    let mut response = Response::new(status.to_string().into_bytes().into());
    *response.status_mut() = code;
    response
}

/// Whether a write that has failed with this error has certainly not been stored.
pub fn is_refusal(error: &kube::Error) -> bool {
    // Admission comes before storage, and the API server has no code of its own for a webhook that fails.
    matches!(error, kube::Error::Api(status)
        if (400..500).contains(&status.code) || status.message.contains("failed calling webhook"))
}

#[cfg(test)]
mod tests {
    use std::{
        convert::Infallible,
        sync::atomic::{AtomicBool, Ordering::Relaxed},
    };

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_scope_whose_writes_hang_is_refused_at_once_until_it_answers_again() {
        static HANGS: AtomicBool = AtomicBool::new(true);
        let api_server = tower::service_fn(async |request: Request<Body>| {
            let mut response = Response::new(Body::empty());
            let is_matched =
                request.uri().path().contains("/stuck/") && request.method() == Method::POST;
            if is_matched && HANGS.load(Relaxed) {
                sleep(5 * SLOW).await;
                *response.status_mut() = StatusCode::INTERNAL_SERVER_ERROR;
            }
            Ok::<_, Infallible>(response)
        });
        let (guard, client) = WriteGuard::around(Client::new(api_server, "default"));
        let write = async |namespace: &str| {
            let request =
                Request::post(format!("/api/v1/namespaces/{namespace}/pods")).body(Body::empty());
            client.send(request.unwrap()).await.unwrap().status().as_u16()
        };
        assert_eq!(
            [write("stuck").await, write("stuck").await, write("other").await],
            [500, 424, 200]
        );
        assert_eq!(guard.failing()[0].namespace.as_deref(), Some("stuck"));
        let deletion = Request::delete("/api/v1/namespaces/stuck/pods/old").body(Body::empty());
        assert_eq!(client.send(deletion.unwrap()).await.unwrap().status(), StatusCode::OK);

        HANGS.store(false, Relaxed);
        sleep(10 * SLOW).await;
        assert_eq!((write("stuck").await, guard.failing()), (200, Vec::new()));
    }
}
