//! Serving HTTP within bounds: with small headers, and for a limited time.

use std::{io, pin::pin, sync::Arc, time::Duration};

use axum::Router;
use gleaner_protocol::listener::{HandshakeLimits, Listener};
use hyper::{
    server::conn::http1,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, SetOnce},
    time::timeout,
};

const HANDSHAKE_LIMITS: HandshakeLimits = HandshakeLimits {
    max_pending: 1024,
    grace: Duration::from_secs(2),
    timeout: Duration::from_secs(30),
};
/// The command line sends no request on a connection that is older than five minutes.
/// The largest request about files arrives in the other ten at half a Mbit/s.
const CONNECTION_LIMIT: Duration = Duration::from_mins(15);
pub const LARGEST_HEAD: usize = 64 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reuse {
    OneRequest,
    ManyRequests,
}

/// Every request has one among its extensions.
#[derive(Clone, Default)]
pub struct Connection(Arc<SetOnce<OwnedSemaphorePermit>>);

impl Connection {
    /// The caller is a stranger no more. It keeps `turn` until the connection and every copy of this have gone.
    pub fn authenticate(&self, turn: OwnedSemaphorePermit) {
        self.0.set(turn).ok();
    }
}

/// `open` makes a connection ready for HTTP.
pub async fn serve<Opening, Stream>(
    listener: TcpListener,
    open: impl Fn(TcpStream) -> Opening,
    routes: Router,
    reuse: Reuse,
) -> !
where
    Opening: Future<Output = io::Result<Stream>> + Send + 'static,
    Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let mut incoming = Listener::new(listener, HANDSHAKE_LIMITS);
    loop {
        let (stream, handshake) = incoming.next().await;
        let (opening, routes) = (open(stream), routes.clone());
        tokio::spawn(async move {
            let connection = Connection::default();
            let mut call = pin!(async { answer(opening.await?, routes, reuse, &connection).await });
            let is_authenticated = handshake.run_handshake(async {
                tokio::select! {
                    ending = &mut call => ending.map(|()| false),
                    _ = connection.0.wait() => Ok(true),
                }
            });
            if is_authenticated.await? { timeout(CONNECTION_LIMIT, call).await? } else { Ok(()) }
        });
    }
}

async fn answer(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
    reuse: Reuse,
    connection: &Connection,
) -> io::Result<()> {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request| {
        request.extensions_mut().insert(connection.clone());
        routes.call(request)
    });
    let mut http = http1::Builder::new();
    http.keep_alive(reuse == Reuse::ManyRequests).max_buf_size(LARGEST_HEAD);
    // This also closes a connection that is idle.
    http.timer(TokioTimer::new()).header_read_timeout(HANDSHAKE_LIMITS.timeout);
    http.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use axum::{Extension, routing::get};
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
            serve(listener, async |stream| Ok(stream), routes, Reuse::OneRequest).await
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
        assert_eq!(count_answers(address, &request(LARGEST_HEAD / 2)).await, 1);
        assert_eq!(count_answers(address, &request(4 * LARGEST_HEAD)).await, 0);
    }

    #[tokio::test]
    async fn only_a_caller_that_is_let_in_may_stay_and_not_for_ever() {
        for (is_authenticated, takes, answers) in [
            (false, HANDSHAKE_LIMITS.timeout, 0),
            (true, HANDSHAKE_LIMITS.timeout, 1),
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
