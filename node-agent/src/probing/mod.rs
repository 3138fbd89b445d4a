//! Measures the network to a few peers, only while the desktop is lent and has no job.

mod budget;
mod samples;
mod sessions;

use std::{cell::RefCell, collections::BTreeMap, path::Path, time::Duration};

use gleaner_crds::{Peer, Probing, Reading};
use gleaner_protocol::{
    probe::PORT,
    tls::{Acceptor, Credentials, Dialer},
    wire,
};
use gleaner_units::Quantity;
use tokio::{
    net::TcpListener,
    sync::watch,
    time::{Instant, sleep, sleep_until},
};
use tracing::warn;

use self::{
    budget::Budget,
    samples::Samples,
    sessions::{ProbeSessions, ROUNDS_A_DAY},
};
use crate::settings::Settings;

/// The pause between rounds starts at this value when the peers change, and doubles up to `LONGEST_PAUSE`.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// The state of the desktop and the cluster that the prober needs.
#[derive(Clone, Default, PartialEq)]
pub struct ProbeInput {
    pub probing: Option<Probing>,
    /// Whether the desktop is idle, is lent and has no job pod.
    pub is_free: bool,
    /// A change of speed may mean another cable, so it restarts the measurements.
    pub link_speed: Option<Quantity>,
    /// The readings in the `IdleHost`'s status.
    pub reported: Vec<Reading>,
}

/// The state that is kept from one idle period to the next.
struct ProbeState {
    samples: BTreeMap<Peer, Samples>,
    pause: Duration,
    next_round: Instant,
}

/// Probes the peers until `probe_inputs` closes. `readings` is `None` until a round with the current peers has ended.
pub async fn run(
    settings: &Settings,
    mut probe_inputs: watch::Receiver<ProbeInput>,
    readings: watch::Sender<Option<Vec<Reading>>>,
) {
    let (budget, latest) = (RefCell::new(Budget::new()), probe_inputs.clone());
    let (mut probe_state, mut before) = (ProbeState::new(), ProbeInput::default());
    loop {
        let input = probe_inputs.borrow_and_update().clone();
        if (&input.probing, input.link_speed) != (&before.probing, before.link_speed) {
            let is_recabled =
                before.link_speed.is_some_and(|old| input.link_speed.is_some_and(|new| old != new));
            probe_state.set_peers(&input, is_recabled);
            readings.send_replace(None);
        }
        let work = async {
            let Some(probing) = input.probing.as_ref().filter(|_| input.is_free) else {
                return std::future::pending().await;
            };
            let prober = ProbeSessions::new(&settings.node, probing, &budget);
            let (listener, dialer, acceptor) = open_endpoints(&settings.credentials).await;
            let outgoing = async {
                loop {
                    probe_state.round(&prober, &dialer).await;
                    readings.send_replace(Some(probe_state.readings(&latest.borrow().reported)));
                }
            };
            tokio::join!(outgoing, prober.receive(&listener, &acceptor))
        };
        // Such a change cancels any probe at once, and closes the port.
        let differs = |new: &ProbeInput| {
            (&new.probing, new.is_free, new.link_speed)
                != (&input.probing, input.is_free, input.link_speed)
        };
        tokio::select! {
            biased;
            result = probe_inputs.wait_for(differs) => if result.is_err() { return },
            ((), ()) = work => {}
        }
        before = input;
    }
}

/// Opens the port and loads the certificate, retrying until both succeed. The kubelet mounts the certificate up to a minute after
/// the operator has created it.
async fn open_endpoints(directory: &Path) -> (TcpListener, Dialer, Acceptor) {
    let attempt = async || {
        let credentials = Credentials::read(directory)?;
        let listener = wire::listen(PORT).await?;
        anyhow::Ok((listener, credentials.dialer()?, credentials.mutual_acceptor()?))
    };
    let mut has_warned = false;
    loop {
        match attempt().await {
            Ok(endpoints) => return endpoints,
            Err(cause) if !std::mem::replace(&mut has_warned, true) => {
                warn!(%cause, "cannot measure the network yet");
            }
            Err(_) => {}
        }
        sleep(RETRY_PAUSE).await;
    }
}

impl ProbeState {
    fn new() -> Self {
        Self { samples: BTreeMap::new(), pause: FIRST_PAUSE, next_round: Instant::now() }
    }

    /// Switches to a new list of peers. Samples are discarded if the cable or the peer's address has changed.
    fn set_peers(&mut self, ProbeInput { probing, reported, .. }: &ProbeInput, is_recabled: bool) {
        let mut before = std::mem::replace(self, Self::new()).samples;
        for peer in probing.iter().flat_map(|probing| &probing.peers) {
            let known = before.remove(peer).unwrap_or_else(|| {
                let has_moved = before.keys().any(|old| old.name == peer.name);
                Samples::from_reported(
                    reported.iter().find(|it| it.peer == peer.name && !has_moved),
                )
            });
            self.samples.insert(peer.clone(), if is_recabled { Samples::default() } else { known });
        }
    }

    async fn round(&mut self, prober: &ProbeSessions<'_>, dialer: &Dialer) {
        sleep_until(self.next_round).await;
        let mut peers: Vec<_> = self.samples.iter_mut().collect();
        fastrand::shuffle(&mut peers);
        for (peer, samples) in peers {
            let wants_bandwidth = samples.wants_bandwidth() || fastrand::u32(..ROUNDS_A_DAY) == 0;
            if let Some((latency, bandwidth)) =
                prober.probe_peer(dialer, peer, wants_bandwidth).await
            {
                samples.add(latency, bandwidth);
            }
        }
        self.next_round = Instant::now() + self.pause.mul_f64(0.75 + fastrand::f64() / 2.0);
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }

    fn readings(&self, reported: &[Reading]) -> Vec<Reading> {
        let reading = |(Peer { name, .. }, samples): (&Peer, &Samples)| {
            samples.reading(name, reported.iter().find(|it| it.peer == *name))
        };
        self.samples.iter().filter_map(reading).collect()
    }
}
