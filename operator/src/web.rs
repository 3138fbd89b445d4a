//! Serving HTTP within bounds: one request on each connection, with small headers, in a limited time.

use std::{io, time::Duration};

use axum::Router;
use gleaner_protocol::door::{Door, Lobby};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
};

/// The largest request about files arrives in this time at half a Mbit/s.
const LOBBY: Lobby =
    Lobby { places: 1024, grace: Duration::from_secs(2), patience: Duration::from_mins(10) };
const LARGEST_HEAD: usize = 64 << 10;
const HEAD_LIMIT: Duration = Duration::from_secs(30);

/// `open` makes a connection ready for HTTP.
pub async fn serve<Opening, Stream>(
    listener: TcpListener,
    open: impl Fn(TcpStream) -> Opening,
    routes: Router,
) -> !
where
    Opening: Future<Output = io::Result<Stream>> + Send + 'static,
    Stream: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let (mut door, mut http) = (Door::new(listener, LOBBY), http1::Builder::new());
    http.keep_alive(false).max_buf_size(LARGEST_HEAD);
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_LIMIT);
    loop {
        let (stream, stranger) = door.next().await;
        let (opening, http) = (open(stream), http.clone());
        let service = TowerToHyperService::new(routes.clone());
        tokio::spawn(stranger.stays_for(async move {
            let stream = TokioIo::new(opening.await?);
            http.serve_connection(stream, service).await.map_err(io::Error::other)
        }));
    }
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn a_connection_carries_one_request_and_a_huge_head_is_refused() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let routes = Router::new().route("/", get(async || "fine"));
        tokio::spawn(async { serve(listener, async |stream| Ok(stream), routes).await });
        let ask = async |requests: String| {
            let (mut caller, mut answer) = (TcpStream::connect(address).await.unwrap(), Vec::new());
            caller.write_all(requests.as_bytes()).await.ok();
            caller.read_to_end(&mut answer).await.ok();
            String::from_utf8(answer).unwrap().matches("fine").count()
        };
        let request = |padding| format!("GET / HTTP/1.1\r\nA: {}\r\n\r\n", "a".repeat(padding));
        assert_eq!(ask(request(1).repeat(2)).await, 1);
        assert_eq!(ask(request(LARGEST_HEAD / 2)).await, 1);
        assert_eq!(ask(request(4 * LARGEST_HEAD)).await, 0);
    }
}
