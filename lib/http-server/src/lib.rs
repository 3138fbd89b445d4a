//! Serves HTTP with limits on what an unauthenticated caller can use: connections, time, and the size of headers.

use std::{convert::Infallible, io, pin::pin, sync::Arc, time::Duration};

use gleaner_protocol::listener::{HandshakeLimits, Listener};
use http::{Request, Response};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, SetOnce},
    time::timeout,
};
use tower::{Service, ServiceExt};

/// How long an authenticated connection may last. The command line sends no request on a connection that is older than five
/// minutes. The remaining ten minutes are enough for its largest request at 0.5 Mbit/s.
const CONNECTION_LIMIT: Duration = Duration::from_mins(15);

#[derive(Clone, Copy)]
pub struct Limits {
    pub handshake: HandshakeLimits,
    /// The maximum size of the request line and the headers, in bytes.
    pub largest_head: usize,
    /// Whether a connection may carry several requests.
    pub keep_alive: bool,
}

impl Limits {
    /// For a port that many people use.
    pub const USERS: Self = Self {
        handshake: HandshakeLimits {
            max_pending: 1024,
            grace: Duration::from_secs(2),
            timeout: Duration::from_secs(30),
        },
        largest_head: 64 << 10,
        keep_alive: false,
    };
}

/// A handle to a request's connection. Every request has one in its extensions.
#[derive(Clone, Default)]
pub struct Connection(Arc<SetOnce<OwnedSemaphorePermit>>);

impl Connection {
    /// Lifts the handshake limits. The permit is held until the connection has closed and every clone of this handle is dropped.
    pub fn authenticate(&self, permit: OwnedSemaphorePermit) {
        self.0.set(permit).ok();
    }
}

/// Serves `routes` forever. `open` prepares each connection for HTTP, for example with a TLS handshake.
pub async fn serve<Opening, Stream, Routes, Reply>(
    listener: TcpListener,
    limits: Limits,
    open: impl Fn(TcpStream) -> Opening,
    routes: Routes,
) -> !
where
    Opening: Future<Output = io::Result<Stream>> + Send + 'static,
    Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    Routes: Service<Request<Incoming>, Response = Response<Reply>, Error = Infallible, Future: Send>
        + Clone
        + Send
        + 'static,
    Reply: Body<Data: Send, Error: std::error::Error + Send + Sync> + Send + 'static,
{
    let mut incoming = Listener::new(listener, limits.handshake);
    let mut http = http1::Builder::new();
    http.keep_alive(limits.keep_alive).max_buf_size(limits.largest_head);
    // This timeout also closes idle connections.
    http.timer(TokioTimer::new()).header_read_timeout(limits.handshake.timeout);
    loop {
        let (stream, handshake) = incoming.next().await;
        let (opening, routes, http) = (open(stream), routes.clone(), http.clone());
        let connection = Connection::default();
        let authenticated = connection.0.clone();
        let service = service_fn(move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(connection.clone());
            routes.clone().oneshot(request)
        });
        tokio::spawn(async move {
            let mut serving = pin!(async move {
                http.serve_connection(TokioIo::new(opening.await?), service)
                    .await
                    .map_err(io::Error::other)
            });
            let is_authenticated = handshake.run_handshake(async {
                tokio::select! {
                    ending = &mut serving => ending.map(|()| false),
                    _ = authenticated.wait() => Ok(true),
                }
            });
            if is_authenticated.await? { timeout(CONNECTION_LIMIT, serving).await? } else { Ok(()) }
        });
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use axum::{Extension, Router, routing::get};
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        sync::Semaphore,
        time::sleep,
    };

    use super::*;

    async fn start(routes: Router) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async {
            serve(listener, Limits::USERS, async |stream| Ok(stream), routes).await
        });
        address
    }

    async fn count_answers(address: SocketAddr, requests: &str) -> usize {
        let (mut caller, mut answer) = (TcpStream::connect(address).await.unwrap(), Vec::new());
        caller.write_all(requests.as_bytes()).await.ok();
        caller.read_to_end(&mut answer).await.ok();
        String::from_utf8(answer).unwrap().matches("fine").count()
    }

    #[tokio::test]
    async fn a_connection_carries_one_request_and_a_huge_head_is_refused() {
        let address = start(Router::new().route("/", get(async || "fine"))).await;
        let request = |padding| format!("GET / HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(padding));
        assert_eq!(count_answers(address, &request(1).repeat(2)).await, 1);
        assert_eq!(count_answers(address, &request(Limits::USERS.largest_head / 2)).await, 1);
        assert_eq!(count_answers(address, &request(4 * Limits::USERS.largest_head)).await, 0);
    }

    #[tokio::test]
    async fn only_a_caller_that_is_let_in_may_stay_and_not_for_ever() {
        for (is_authenticated, takes, answers) in [
            (false, Limits::USERS.handshake.timeout, 0),
            (true, Limits::USERS.handshake.timeout, 1),
            (true, CONNECTION_LIMIT, 0),
        ] {
            let slow = async move |Extension(connection): Extension<Connection>| {
                if is_authenticated {
                    connection
                        .authenticate(Arc::new(Semaphore::new(1)).try_acquire_owned().unwrap());
                }
                tokio::time::pause();
                sleep(takes + Duration::from_secs(1)).await;
                "fine"
            };
            let address = start(Router::new().route("/", get(slow))).await;
            assert_eq!(count_answers(address, "GET / HTTP/1.1\r\n\r\n").await, answers);
            tokio::time::resume();
        }
    }
}
