//! The hosts of this attempt: the files that list them, and how to connect to them.

use std::{
    cell::OnceCell,
    fs, iter,
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail};
use futures::{SinkExt, TryStreamExt};
use gleaner_protocol::{
    AttemptId,
    broker::Roster,
    job_network, layout,
    shell::{Answer, Call, PORT},
    tls::{Credentials, Dialer},
    wire::{self, Link},
};
use rustix::system::uname;
use serde::{Deserialize, Serialize};
use tokio::{net::TcpStream, time::timeout};

use crate::{environment::Baseline, transfer::FileLink};

const CONNECT_LIMIT: Duration = Duration::from_secs(15);
const FIRST_PROBE_LIMIT: Duration = Duration::from_millis(5);

/// One host of the job, which may be this one.
#[derive(Clone, Serialize, Deserialize)]
pub struct Peer {
    /// What `hostname` prints there.
    pub name: String,
    pub desktop: String,
    /// Its address on the job's private network.
    pub address: Ipv4Addr,
}

impl Peer {
    pub fn all_on(roster: &Roster) -> Vec<Self> {
        let peer = |(host, listed): (usize, &gleaner_protocol::broker::Peer)| Self {
            name: host_name(host, roster.peers.len()),
            desktop: listed.desktop.clone(),
            address: job_network::address(host),
        };
        roster.peers.iter().enumerate().map(peer).collect()
    }

    fn launcher_address(&self) -> SocketAddr {
        (self.address, PORT).into()
    }

    /// Waits a while for the peer to set up its end of the network. Until then it drops all packets, and TCP would retry only
    /// after a second.
    async fn await_network(&self) {
        let limits = iter::successors(Some(FIRST_PROBE_LIMIT), |limit| Some(*limit * 3 / 2));
        for limit in limits.take_while(|limit| limit.as_secs() == 0) {
            if timeout(limit, TcpStream::connect(self.launcher_address())).await.is_ok() {
                return;
            }
        }
    }
}

/// Returns the name of one of `hosts` hosts. A lone host has its pod's name, which in a sweep is the desktop's.
pub fn host_name(host: usize, hosts: usize) -> String {
    if hosts == 1 {
        uname().nodename().to_string_lossy().into_owned()
    } else {
        job_network::host_name(host)
    }
}

/// The launcher writes this to a file for the remote shell and `gleaner-sync`, which are separate processes.
#[derive(Serialize, Deserialize)]
pub struct Gang {
    pub attempt: AttemptId,
    pub peers: Vec<Peer>,
    /// This host's index in `peers`.
    pub own: usize,
    /// The working directory.
    pub folder: PathBuf,
    /// Whether all hosts see the same working directory.
    pub shares_folder: bool,
    pub baseline: Baseline,
    /// A process that has read the gang from the file loads the credentials on first use.
    #[serde(skip)]
    pub dialer: OnceCell<Dialer>,
}

impl Gang {
    fn path() -> PathBuf {
        Path::new(layout::RUN).join("gang.json")
    }

    /// Writes `gang.json` and the MPI host file.
    pub fn write(&self, slots: u32) -> anyhow::Result<()> {
        let write = |path: &Path, text: &[u8]| {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
        };
        let hostfile = self.hostfile(iter::repeat(slots));
        write(Path::new(layout::HOSTFILE), hostfile.as_bytes())?;
        write(&Self::path(), &serde_json::to_vec(self)?)
    }

    /// Returns a host file with a line for each of a host's ranks. It lists addresses, so that no name has to be resolved.
    pub fn hostfile(&self, ranks: impl Iterator<Item = u32>) -> String {
        let lines =
            |(peer, ranks): (&Peer, u32)| format!("{}\n", peer.address).repeat(ranks as usize);
        self.peers.iter().zip(ranks).map(lines).collect()
    }

    pub fn read() -> anyhow::Result<Self> {
        let text =
            fs::read(Self::path()).context("this command works only inside a running job")?;
        serde_json::from_slice(&text).context("cannot read the list of this job's hosts")
    }

    /// Returns the peer that has this address or name, or that is on the desktop of this name.
    pub fn find(&self, host: &str) -> anyhow::Result<&Peer> {
        let address = host.parse().ok();
        let by_own = self.peers.iter().find(|it| Some(it.address) == address || it.name == host);
        let peer = by_own.or_else(|| self.peers.iter().find(|peer| peer.desktop == host));
        peer.with_context(|| format!("{host:?} is not a host of this job; see $GLEANER_HOSTFILE"))
    }

    pub async fn call(&self, peer: &Peer) -> anyhow::Result<Link<Answer, Call>> {
        let dialer = match self.dialer.get() {
            Some(dialer) => dialer.clone(),
            None => Credentials::read(layout::CREDENTIALS.as_ref())?.dialer()?,
        };
        let dialer = self.dialer.get_or_init(|| dialer);
        let address = peer.launcher_address();
        let stream = dialer.dial(address, &self.attempt.certificate_name(), CONNECT_LIMIT).await;
        Ok(wire::link(
            stream.with_context(|| format!("cannot reach {} on {}", peer.name, peer.desktop))?,
        ))
    }

    /// Checks that `peer` answers and belongs to this attempt.
    pub async fn greet(&self, peer: &Peer) -> anyhow::Result<()> {
        peer.await_network().await;
        let mut link = self.call(peer).await?;
        link.send(Call::Greet).await?;
        match link.try_next().await? {
            Some(Answer::Greeted) => Ok(()),
            other => bail!("{} answered a greeting with {other:?}", peer.name),
        }
    }

    /// Opens a file transfer connection to the host with this index.
    pub async fn call_for_files(&self, host: usize) -> anyhow::Result<FileLink> {
        let mut link = self.call(self.peers.get(host).context("there is no such host")?).await?;
        link.send(Call::Files).await?;
        Ok(wire::into_file_link(link))
    }
}
