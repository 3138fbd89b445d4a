//! Runs probe sessions with peers, outgoing and incoming, one at a time.

use std::{cell::RefCell, io, net::SocketAddr, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use gleaner_crds::{Peer, Probing};
use gleaner_protocol::{
    probe::{self, AGENT_NAME, MOST_BYTES, PORT, SESSION_BYTES},
    tls::{Acceptor, Dialer},
    wire,
};
use gleaner_units::{Bandwidth, Latency};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Mutex, MutexGuard},
    time::{sleep, timeout},
};

use super::budget::Budget;

/// A stable bandwidth is measured again in one of this many rounds, which is about once a day.
pub const ROUNDS_A_DAY: u32 = 144;
const SESSION_LIMIT: Duration = Duration::from_secs(4);
/// How often to try a peer. A peer rejects a connection while it is in another session.
const CONNECT_ATTEMPTS: u32 = 4;
/// The budget that a bandwidth test must leave: enough for a day's latency probes in both directions.
const RESERVE: u64 = 2 * ROUNDS_A_DAY as u64 * SESSION_BYTES;

pub struct ProbeSessions<'a> {
    name: &'a str,
    probing: &'a Probing,
    budget: &'a RefCell<Budget>,
    /// Held during each session, outgoing or incoming, so that two sessions never share the desktop's link.
    link: Mutex<()>,
}

impl<'a> ProbeSessions<'a> {
    pub fn new(name: &'a str, probing: &'a Probing, budget: &'a RefCell<Budget>) -> Self {
        Self { name, probing, budget, link: Mutex::default() }
    }

    /// Measures the link to `peer`. Returns `None` if the peer is in use, is off or does not answer.
    pub async fn probe_peer(
        &self,
        dialer: &Dialer,
        peer: &Peer,
        wants_bandwidth: bool,
    ) -> Option<(Latency, Option<Bandwidth>)> {
        let address = SocketAddr::new(peer.address.parse().ok()?, PORT);
        for _ in 0..CONNECT_ATTEMPTS {
            // A random delay keeps desktops that became idle together from colliding again and again.
            sleep(Duration::from_millis(fastrand::u64(..800))).await;
            let measuring = self.measure(dialer, (&peer.name, address), wants_bandwidth);
            match timeout(SESSION_LIMIT, measuring).await.ok()? {
                Err(cause) if is_busy(&cause) => {}
                result => return result.ok(),
            }
        }
        None
    }

    async fn measure(
        &self,
        dialer: &Dialer,
        (peer, address): (&str, SocketAddr),
        wants_bandwidth: bool,
    ) -> io::Result<(Latency, Option<Bandwidth>)> {
        let _link = self.link.lock().await;
        self.charge_session(peer)?;
        let mut stream = dialer.dial(address, AGENT_NAME, SESSION_LIMIT / 2).await?;
        probe::make_abrupt(stream.get_ref().0)?;
        let micros = probe::round_trip(&mut stream, peer).await?.as_micros();
        let mut bits = None;
        if wants_bandwidth && self.try_charge_flow(peer) {
            bits = probe::bandwidth(&mut stream).await.ok();
        }
        let latency = Latency::from_micros(micros.try_into().unwrap_or(u64::MAX));
        Ok((latency, bits.map(Bandwidth::from_bits)))
    }

    pub async fn receive(&self, listener: &TcpListener, acceptor: &Acceptor) {
        let mut incoming = FuturesUnordered::new();
        loop {
            tokio::select! {
                stream = wire::accept(listener) => {
                    if let Some((peer, link)) = self.caller(&stream).zip(self.link.try_lock().ok()) {
                        incoming.push(timeout(SESSION_LIMIT, self.answer(stream, acceptor, peer, link)));
                    }
                }
                Some(_) = incoming.next() => {}
            }
        }
    }

    async fn answer(
        &self,
        stream: TcpStream,
        acceptor: &Acceptor,
        peer: &str,
        _link: MutexGuard<'_, ()>,
    ) -> io::Result<()> {
        probe::make_abrupt(&stream)?;
        self.charge_session(peer)?;
        // The certificate authority has signed only the agents' certificate, so a completed handshake proves that the caller is
        // an agent.
        let mut stream = acceptor.accept(stream).await?;
        probe::answer(&mut stream, self.name, || self.try_charge_flow(peer)).await
    }

    fn caller(&self, stream: &TcpStream) -> Option<&str> {
        let address = stream.peer_addr().ok()?.ip().to_canonical();
        Some(&self.probing.peers.iter().find(|peer| peer.address.parse() == Ok(address))?.name)
    }

    fn charge_session(&self, peer: &str) -> io::Result<()> {
        let is_allowed = self.budget.borrow_mut().try_spend(self.probing, peer, SESSION_BYTES, 0);
        is_allowed
            .then_some(())
            .ok_or_else(|| io::Error::other("today's traffic budget is used up"))
    }

    fn try_charge_flow(&self, peer: &str) -> bool {
        self.budget.borrow_mut().try_spend(self.probing, peer, MOST_BYTES, RESERVE)
    }
}

fn is_busy(cause: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(cause.kind(), UnexpectedEof | ConnectionReset | BrokenPipe)
}

#[cfg(test)]
mod tests {
    use gleaner_protocol::tls::Credentials;

    use super::*;

    /// A certificate that is its own authority.
    fn credentials() -> Credentials {
        let made = rcgen::generate_simple_self_signed([AGENT_NAME.to_owned()]).unwrap();
        Credentials {
            authority: made.cert.pem(),
            certificate: made.cert.pem(),
            private_key: made.signing_key.serialize_pem(),
        }
    }

    /// Whether a caller on the loopback gets a latency and a bandwidth from an agent whose one peer has this address.
    async fn is_answered(address: &str, has_certificate: bool, daily_bytes: u64) -> Option<bool> {
        let (listener, shared) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), credentials());
        let own = if has_certificate {
            shared.clone()
        } else {
            Credentials { authority: shared.authority.clone(), ..credentials() }
        };
        let probing = |daily_bytes| Probing {
            peers: vec![Peer { name: "other".into(), address: address.into() }],
            daily_bytes,
        };
        let (theirs, ours, budgets) =
            (probing(daily_bytes), probing(1 << 30), [(); 2].map(|()| RefCell::new(Budget::new())));
        let (host, guest) = (
            ProbeSessions::new("host", &theirs, &budgets[0]),
            ProbeSessions::new("guest", &ours, &budgets[1]),
        );
        let (dialer, acceptor) = (own.dialer().unwrap(), shared.mutual_acceptor().unwrap());
        tokio::select! {
            () = host.receive(&listener, &acceptor) => unreachable!(),
            result = guest.measure(&dialer, ("host", listener.local_addr().unwrap()), true) => Some(result.ok()?.1.is_some()),
        }
    }

    #[tokio::test]
    async fn only_a_peers_address_with_the_certificate_is_answered_and_only_within_the_budget() {
        assert_eq!(is_answered("127.0.0.1", true, 1 << 30).await, Some(true));
        assert_eq!(is_answered("127.0.0.1", false, 1 << 30).await, None);
        assert_eq!(is_answered("127.0.0.2", true, 1 << 30).await, None);
        assert_eq!(is_answered("127.0.0.1", true, 1 << 20).await, Some(false));
        assert_eq!(is_answered("127.0.0.1", true, 0).await, None);
    }
}
