//! Measuring the network with a few peers, only while the desktop is lent and has nothing to do.

mod budget;
mod samples;
mod sessions;

use std::{cell::RefCell, collections::BTreeMap, fs, path::Path, time::Duration};

use gleaner_crds::{Peer, Probing, Reading};
use gleaner_protocol::{
    probe::{FILES, PORT},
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

use self::{budget::Budget, samples::Samples, sessions::ProbeSessions};
use crate::settings::Settings;

/// The rounds with new peers begin this far apart, and each is twice as late as the last, up to the second.
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_mins(10);
/// A settled bandwidth is measured again in one of so many rounds, which is about once a day.
const ROUNDS_A_DAY: u32 = 144;
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// What it is told of the desktop and the cluster.
#[derive(Clone, Default, PartialEq)]
pub struct ProbeInput {
    pub probing: Option<Probing>,
    /// Whether nobody and no job is there.
    pub is_free: bool,
    /// Another one may be another cable, and begins the measuring anew.
    pub link_speed: Option<Quantity>,
    /// The readings in the status.
    pub told: Vec<Reading>,
}

/// What outlasts a spell of being free.
struct ProbeState {
    samples: BTreeMap<Peer, Samples>,
    pause: Duration,
    next_round: Instant,
}

/// Never returns while there are errands. The readings are None until it has any of its own.
pub async fn run(
    settings: &Settings,
    mut errands: watch::Receiver<ProbeInput>,
    readings: watch::Sender<Option<Vec<Reading>>>,
) {
    let (budget, latest) = (RefCell::new(Budget::new()), errands.clone());
    let (mut probe_state, mut before) = (ProbeState::new(), ProbeInput::default());
    loop {
        let input = errands.borrow_and_update().clone();
        if (&input.probing, input.link_speed) != (&before.probing, before.link_speed) {
            let is_recabled =
                before.link_speed.is_some_and(|old| input.link_speed.is_some_and(|new| old != new));
            probe_state.turn_to(&input, is_recabled);
            readings.send_replace(None);
        }
        let work = async {
            let Some(probing) = input.probing.as_ref().filter(|_| input.is_free) else {
                return std::future::pending().await;
            };
            let visits = ProbeSessions::new(&settings.node, probing, &budget);
            let (listener, dialer, acceptor) = equip(&settings.credentials).await;
            let visiting = async {
                loop {
                    probe_state.round(&visits, &dialer).await;
                    readings.send_replace(Some(probe_state.readings(&latest.borrow().told)));
                }
            };
            tokio::join!(visiting, visits.receive(&listener, &acceptor))
        };
        // Whatever is under way ends at once, and the port closes.
        let differs = |new: &ProbeInput| {
            (&new.probing, new.is_free, new.link_speed)
                != (&input.probing, input.is_free, input.link_speed)
        };
        tokio::select! {
            biased;
            result = errands.wait_for(differs) => if result.is_err() { return },
            ((), ()) = work => {}
        }
        before = input;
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

impl ProbeState {
    fn new() -> Self {
        Self { samples: BTreeMap::new(), pause: FIRST_PAUSE, next_round: Instant::now() }
    }

    /// What was measured on another cable, or at another address, is forgotten.
    fn turn_to(&mut self, ProbeInput { probing, told, .. }: &ProbeInput, is_recabled: bool) {
        let mut before = std::mem::replace(self, Self::new()).samples;
        for peer in probing.iter().flat_map(|probing| &probing.peers) {
            let known = before.remove(peer).unwrap_or_else(|| {
                let has_moved = before.keys().any(|old| old.name == peer.name);
                Samples::from_told(told.iter().find(|it| it.peer == peer.name && !has_moved))
            });
            self.samples.insert(peer.clone(), if is_recabled { Samples::default() } else { known });
        }
    }

    async fn round(&mut self, visits: &ProbeSessions<'_>, dialer: &Dialer) {
        sleep_until(self.next_round).await;
        let mut peers: Vec<_> = self.samples.iter_mut().collect();
        fastrand::shuffle(&mut peers);
        for (peer, samples) in peers {
            let wants_bandwidth = samples.wants_bandwidth() || fastrand::u32(..ROUNDS_A_DAY) == 0;
            if let Some((latency, bandwidth)) = visits.pay(dialer, peer, wants_bandwidth).await {
                samples.add(latency, bandwidth);
            }
        }
        self.next_round = Instant::now() + self.pause.mul_f64(0.75 + fastrand::f64() / 2.0);
        self.pause = LONGEST_PAUSE.min(self.pause * 2);
    }

    fn readings(&self, told: &[Reading]) -> Vec<Reading> {
        let reading = |(Peer { name, .. }, samples): (&Peer, &Samples)| {
            samples.reading(name, told.iter().find(|it| it.peer == *name))
        };
        self.samples.iter().filter_map(reading).collect()
    }
}
