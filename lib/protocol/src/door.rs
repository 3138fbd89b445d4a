//! Letting callers in. Any pod can call, and must be able neither to use up a listener's memory, nor to shut others out.
//!
//! So a caller is a stranger until it has proved its right. Only so many can wait for that, and one more takes the place of the oldest.

use std::{collections::VecDeque, io, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
    time::{Instant, timeout_at},
};

use crate::wire;

#[derive(Clone, Copy)]
pub struct Lobby {
    pub places: usize,
    /// A stranger keeps its place for so long in any case, so that a burst of rightful callers waits its turn.
    pub grace: Duration,
    /// And never for longer than this.
    pub patience: Duration,
}

pub struct Door {
    listener: TcpListener,
    lobby: Lobby,
    /// When each came. Dropping its sender turns it out.
    strangers: VecDeque<(Instant, oneshot::Sender<()>)>,
}

/// A place in the lobby.
pub struct Stranger {
    until: Instant,
    turned_out: oneshot::Receiver<()>,
}

impl Door {
    pub fn new(listener: TcpListener, lobby: Lobby) -> Self {
        Self { listener, lobby, strangers: VecDeque::new() }
    }

    pub async fn next(&mut self) -> (TcpStream, Stranger) {
        let stream = wire::accept(&self.listener).await;
        if self.strangers.len() >= self.lobby.places {
            self.strangers.retain(|(_, place)| !place.is_closed());
        }
        if self.strangers.len() >= self.lobby.places
            && let Some((came, mut oldest)) = self.strangers.pop_front()
        {
            timeout_at(came + self.lobby.grace, oldest.closed()).await.ok();
        }
        let (now, (place, turned_out)) = (Instant::now(), oneshot::channel());
        self.strangers.push_back((now, place));
        (stream, Stranger { until: now + self.lobby.patience, turned_out })
    }
}

impl Stranger {
    /// Does all that a stranger may have done, unless it is turned out first. That frees its place.
    pub async fn stays_for<T>(self, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
        tokio::select! {
            done = timeout_at(self.until, work) => done?,
            _ = self.turned_out => Err(io::Error::other("a newer caller has taken its place")),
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
    async fn echo(lobby: Lobby) -> SocketAddr {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, mut door) = (listener.local_addr().unwrap(), Door::new(listener, lobby));
        tokio::spawn(async move {
            loop {
                let (mut stream, stranger) = door.next().await;
                tokio::spawn(async move {
                    let proof = stranger.stays_for(stream.read_u8()).await?;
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
        let address = echo(Lobby { places: 2, grace: Duration::ZERO, patience: LONG }).await;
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
        let address = echo(Lobby { places: 2, grace: LONG, patience: LONG }).await;
        for caller in &mut call(address, 10).await {
            assert!(is_answered(caller).await);
        }
    }

    #[tokio::test]
    async fn a_silent_stranger_is_turned_out_in_time() {
        let address = echo(Lobby { places: 2, grace: LONG, patience: Duration::ZERO }).await;
        assert!(call(address, 1).await[0].read_u8().await.is_err());
    }
}
