//! Accepts connections from anybody, and limits the connections that have not authenticated yet.
//!
//! Any pod can connect, and must neither use up the listener's memory nor lock others out. So only a limited number of
//! connections may be unauthenticated at once. At the limit, a new connection evicts the oldest.

use std::{collections::VecDeque, io, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
    time::{Instant, timeout_at},
};

use crate::wire;

#[derive(Clone, Copy)]
pub struct HandshakeLimits {
    pub max_pending: usize,
    /// No connection is evicted sooner than this, so a burst of legitimate callers only has to wait.
    pub grace: Duration,
    /// How long a connection may take to authenticate.
    pub timeout: Duration,
}

pub struct Listener {
    socket: TcpListener,
    limits: HandshakeLimits,
    /// The arrival time of each unauthenticated connection, with a sender that evicts the connection when dropped.
    pending: VecDeque<(Instant, oneshot::Sender<()>)>,
}

/// A connection that counts against the limit.
pub struct Unauthenticated {
    until: Instant,
    evicted: oneshot::Receiver<()>,
}

impl Listener {
    pub fn new(socket: TcpListener, limits: HandshakeLimits) -> Self {
        Self { socket, limits, pending: VecDeque::new() }
    }

    pub async fn next(&mut self) -> (TcpStream, Unauthenticated) {
        let stream = wire::accept(&self.socket).await;
        if self.pending.len() >= self.limits.max_pending {
            self.pending.retain(|(_, sender)| !sender.is_closed());
        }
        if self.pending.len() >= self.limits.max_pending
            && let Some((arrived, mut oldest)) = self.pending.pop_front()
        {
            timeout_at(arrived + self.limits.grace, oldest.closed()).await.ok();
        }
        let (now, (sender, evicted)) = (Instant::now(), oneshot::channel());
        self.pending.push_back((now, sender));
        (stream, Unauthenticated { until: now + self.limits.timeout, evicted })
    }
}

impl Unauthenticated {
    /// Runs the handshake, unless the connection is evicted or times out first. Afterwards the connection is no longer counted.
    pub async fn run_handshake<T>(
        self,
        work: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        tokio::select! {
            done = timeout_at(self.until, work) => done?,
            _ = self.evicted => Err(io::Error::other("the handshake was dropped to make room for a newer connection")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{future::pending, net::SocketAddr};

    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    const LONG: Duration = Duration::from_hours(1);

    /// One byte proves a caller's right. It is echoed, and so is the next.
    async fn echo(limits: HandshakeLimits) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, mut incoming) =
            (listener.local_addr().unwrap(), Listener::new(listener, limits));
        tokio::spawn(async move {
            loop {
                let (mut stream, handshake) = incoming.next().await;
                tokio::spawn(async move {
                    let proof = handshake.run_handshake(stream.read_u8()).await?;
                    stream.write_u8(proof).await?;
                    let next = stream.read_u8().await?;
                    stream.write_u8(next).await?;
                    pending::<io::Result<()>>().await
                });
            }
        });
        address
    }

    async fn call(address: SocketAddr, count: usize) -> Vec<TcpStream> {
        let mut callers = Vec::new();
        for _ in 0..count {
            callers.push(TcpStream::connect(address).await.unwrap());
        }
        callers
    }

    async fn is_answered(caller: &mut TcpStream) -> bool {
        caller.write_u8(7).await.is_ok() && caller.read_u8().await.is_ok()
    }

    #[tokio::test]
    async fn the_oldest_strangers_make_way_and_a_known_caller_stays() {
        let address =
            echo(HandshakeLimits { max_pending: 2, grace: Duration::ZERO, timeout: LONG }).await;
        let mut known = call(address, 1).await.remove(0);
        assert!(is_answered(&mut known).await);
        let mut callers = call(address, 5).await;
        for caller in &mut callers[..3] {
            assert!(caller.read_u8().await.is_err());
        }
        for caller in callers[3..].iter_mut().chain([&mut known]) {
            assert!(is_answered(caller).await);
        }
    }

    #[tokio::test]
    async fn a_burst_waits_its_turn_within_the_grace() {
        let address = echo(HandshakeLimits { max_pending: 2, grace: LONG, timeout: LONG }).await;
        for caller in &mut call(address, 10).await {
            assert!(is_answered(caller).await);
        }
    }

    #[tokio::test]
    async fn a_silent_stranger_is_turned_out_in_time() {
        let address =
            echo(HandshakeLimits { max_pending: 2, grace: LONG, timeout: Duration::ZERO }).await;
        assert!(call(address, 1).await[0].read_u8().await.is_err());
    }
}
