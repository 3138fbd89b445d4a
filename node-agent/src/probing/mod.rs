//! Measuring the network with a few peers, only while the desktop is lent and has nothing to do.

mod budget;
mod samples;

use std::{
    collections::BTreeMap,
    fs, io,
    net::{IpAddr, SocketAddr},
    path::Path,
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use gleaner_crds::{Peer, Probing, Reading};
use gleaner_protocol::{
    probe::{self, AGENT_NAME, FILES, MOST_BYTES, PORT, VISIT_BYTES},
    tls::{Acceptor, Credentials, Dialer},
    wire,
};
use gleaner_units::{Bandwidth, Latency, Quantity};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::{Mutex, MutexGuard, watch},
    time::{Instant, sleep, sleep_until, timeout},
};
use tracing::warn;

use self::{budget::Budget, samples::Samples};

/// The rounds with new peers begin this far apart, and each is twice as late as the last, up to the second.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);
/// A settled bandwidth is measured again in one of so many rounds, which is about once a day.
const ROUNDS_A_DAY: u32 = 144;
const VISIT_LIMIT: Duration = Duration::from_secs(4);
/// A peer turns a caller away while it has another.
const KNOCKS: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// What it is told of the desktop and the cluster.
#[derive(Clone, Default, PartialEq)]
pub struct Errand {
    pub probing: Option<Probing>,
    /// Whether nobody and no job is there.
    pub is_free: bool,
    /// Another one may be another cable, and begins the measuring anew.
    pub link_speed: Option<Quantity>,
    /// The readings in the status.
    pub told: Vec<Reading>,
}

/// What outlasts a spell of being free.
struct Notebook {
    samples: BTreeMap<String, Samples>,
    pause: Duration,
    next_round: Instant,
}

/// One spell of being free.
struct Spell<'a> {
    probing: &'a Probing,
    budget: &'a Budget,
    /// Held for a visit, in either direction, so that no two share the desktop's port.
    port: Mutex<()>,
}

/// Never returns while there are errands. The readings are None until it has any of its own.
pub async fn run(
    credentials: &Path,
    mut errands: watch::Receiver<Errand>,
    readings: watch::Sender<Option<Vec<Reading>>>,
) {
    let (budget, latest) = (Budget::new(), errands.clone());
    let (mut notebook, mut before) = (Notebook::new(), Errand::default());
    loop {
        let errand = errands.borrow_and_update().clone();
        if (&errand.probing, errand.link_speed) != (&before.probing, before.link_speed) {
            let is_recabled = before
                .link_speed
                .is_some_and(|old| errand.link_speed.is_some_and(|new| old != new));
            notebook.turn_to(&errand, is_recabled);
            readings.send_replace(None);
        }
        let work = async {
            let Some(probing) = errand.probing.as_ref().filter(|_| errand.is_free) else {
                return std::future::pending().await;
            };
            let spell = Spell { probing, budget: &budget, port: Mutex::default() };
            let (listener, dialer, acceptor) = equip(credentials).await;
            let visiting = async {
                loop {
                    spell.round(&dialer, &mut notebook).await;
                    readings.send_replace(Some(notebook.readings(&latest.borrow().told)));
                }
            };
            tokio::join!(visiting, spell.receive(&listener, &acceptor))
        };
        // Whatever is under way ends at once, and the port closes.
        let differs = |new: &Errand| {
            (&new.probing, new.is_free, new.link_speed)
                != (&errand.probing, errand.is_free, errand.link_speed)
        };
        tokio::select! {
            biased;
            result = errands.wait_for(differs) => if result.is_err() { return },
            ((), ()) = work => {}
        }
        before = errand;
    }
}

/// The kubelet brings the certificate up to a minute after the operator has first made it.
async fn equip(directory: &Path) -> (TcpListener, Dialer, Acceptor) {
    let attempt = async || {
        let [authority, certificate, private_key] =
            FILES.map(|name| fs::read_to_string(directory.join(name)));
        let credentials = Credentials {
            authority: authority?,
            certificate: certificate?,
            private_key: private_key?,
        };
        anyhow::Ok((
            wire::listen(PORT).await?,
            credentials.dialer()?,
            credentials.mutual_acceptor()?,
        ))
    };
    let mut is_told = false;
    loop {
        match attempt().await {
            Ok(equipment) => return equipment,
            Err(cause) if !std::mem::replace(&mut is_told, true) => {
                warn!(%cause, "cannot measure the network yet");
            }
            Err(_) => {}
        }
        sleep(RETRY_PAUSE).await;
    }
}

impl Notebook {
    fn new() -> Self {
        Self { samples: BTreeMap::new(), pause: FIRST_PAUSE, next_round: Instant::now() }
    }

    fn turn_to(&mut self, Errand { probing, told, .. }: &Errand, is_recabled: bool) {
        let mut before = std::mem::replace(self, Self::new()).samples;
        for Peer { name, .. } in probing.iter().flat_map(|probing| &probing.peers) {
            let known = before
                .remove(name)
                .unwrap_or_else(|| Samples::from_told(told.iter().find(|it| it.peer == *name)));
            self.samples.insert(name.clone(), if is_recabled { Samples::default() } else { known });
        }
    }

    fn readings(&self, told: &[Reading]) -> Vec<Reading> {
        let reading = |(peer, samples): (&String, &Samples)| {
            samples.reading(peer, told.iter().find(|it| it.peer == *peer))
        };
        self.samples.iter().filter_map(reading).collect()
    }
}

impl Spell<'_> {
    async fn round(&self, dialer: &Dialer, notebook: &mut Notebook) {
        sleep_until(notebook.next_round).await;
        let mut peers: Vec<_> = self.probing.peers.iter().collect();
        fastrand::shuffle(&mut peers);
        for Peer { name, address } in peers {
            let (Some(samples), Ok(address)) = (notebook.samples.get_mut(name), address.parse())
            else {
                continue;
            };
            let wants_bandwidth = samples.wants_bandwidth() || fastrand::u32(..ROUNDS_A_DAY) == 0;
            for _ in 0..KNOCKS {
                // Desktops that have become free together must not keep meeting.
                sleep(Duration::from_millis(fastrand::u64(..800))).await;
                match timeout(VISIT_LIMIT, self.visit(dialer, address, wants_bandwidth)).await {
                    Ok(Ok((latency, bandwidth))) => samples.add(latency, bandwidth),
                    Ok(Err(cause)) if is_busy(&cause) => continue,
                    // It is in use, or off.
                    _ => {}
                }
                break;
            }
        }
        notebook.next_round = Instant::now() + notebook.pause.mul_f64(0.75 + fastrand::f64() / 2.0);
        notebook.pause = LONGEST_PAUSE.min(notebook.pause * 2);
    }

    async fn visit(
        &self,
        dialer: &Dialer,
        address: IpAddr,
        wants_bandwidth: bool,
    ) -> io::Result<(Latency, Option<Bandwidth>)> {
        let _port = self.port.lock().await;
        if !self.budget.take(VISIT_BYTES, self.probing.daily_bytes) {
            return Err(io::Error::other("the day's budget is spent"));
        }
        let mut stream =
            dialer.dial(SocketAddr::new(address, PORT), AGENT_NAME, VISIT_LIMIT / 2).await?;
        probe::make_abrupt(stream.get_ref().0)?;
        let micros = probe::round_trip(&mut stream).await?.as_micros();
        let mut bits = None;
        if wants_bandwidth && self.may_flow() {
            bits = probe::bandwidth(&mut stream, &self.budget.spent).await.ok();
        }
        Ok((
            Latency::from_micros(micros.try_into().unwrap_or(u64::MAX)),
            bits.map(Bandwidth::from_bits),
        ))
    }

    async fn receive(&self, listener: &TcpListener, acceptor: &Acceptor) {
        let mut visit = FuturesUnordered::new();
        loop {
            tokio::select! {
                stream = wire::accept(listener) => {
                    let port = self.port.try_lock().ok().filter(|_| self.is_peer(&stream));
                    visit.extend(port.map(|port| timeout(VISIT_LIMIT, self.answer(stream, acceptor, port))));
                }
                Some(_) = visit.next() => {}
            }
        }
    }

    async fn answer(
        &self,
        stream: TcpStream,
        acceptor: &Acceptor,
        _port: MutexGuard<'_, ()>,
    ) -> io::Result<()> {
        probe::make_abrupt(&stream)?;
        if !self.budget.allows(VISIT_BYTES, self.probing.daily_bytes) {
            return Ok(());
        }
        // Its authority has signed nothing but the agents' certificate.
        let mut stream = acceptor.accept(stream).await?;
        self.budget.take(VISIT_BYTES, self.probing.daily_bytes);
        probe::answer(&mut stream, self.may_flow(), &self.budget.spent).await
    }

    fn is_peer(&self, stream: &TcpStream) -> bool {
        let caller = stream.peer_addr().ok().map(|it| it.ip().to_canonical());
        caller.is_some()
            && self.probing.peers.iter().any(|peer| peer.address.parse().ok() == caller)
    }

    /// A tenth of the budget is left for latencies.
    fn may_flow(&self) -> bool {
        self.budget.allows(MOST_BYTES, self.probing.daily_bytes / 10 * 9)
    }
}

fn is_busy(cause: &io::Error) -> bool {
    matches!(
        cause.kind(),
        io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe
    )
}
