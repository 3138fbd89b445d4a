//! The hosts of this attempt: the files that list them, and how to connect to them.

use std::{
    fs,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use futures::SinkExt;
use gleaner_protocol::{
    AttemptId,
    broker::Peer,
    layout,
    shell::{Answer, Call, PORT},
    tls::{Credentials, Dialer},
    wire::{self, Link},
};
use serde::{Deserialize, Serialize};

use crate::{environment::Baseline, transfer::FileLink};

const CONNECT_LIMIT: Duration = Duration::from_secs(15);

/// The launcher writes this to a file for the remote shell and `gleaner-sync`, which are separate processes.
#[derive(Serialize, Deserialize)]
pub struct Gang {
    pub attempt: AttemptId,
    pub peers: Vec<Peer>,
    /// This host's index in `peers`.
    pub own: usize,
    /// The working directory.
    pub folder: PathBuf,
    pub baseline: Baseline,
}

impl Gang {
    fn path() -> PathBuf {
        Path::new(layout::RUN).join("gang.json")
    }

    /// Writes `gang.json` and the MPI host file. The host file lists addresses, so that no name has to be resolved.
    pub fn write(&self, slots: u32) -> anyhow::Result<()> {
        let write = |path: &Path, text: &[u8]| {
            fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
        };
        let lines = |peer: &Peer| format!("{}\n", peer.address).repeat(slots as usize);
        let hostfile: String = self.peers.iter().map(lines).collect();
        write(Path::new(layout::HOSTFILE), hostfile.as_bytes())?;
        write(&Self::path(), &serde_json::to_vec(self)?)
    }

    pub fn read() -> anyhow::Result<Self> {
        let text = fs::read(Self::path()).context("this works only inside a running job")?;
        serde_json::from_slice(&text).context("cannot read the list of this job's hosts")
    }

    /// The peer that has this address or name.
    pub fn find(&self, host: &str) -> anyhow::Result<&Peer> {
        let address = host.parse::<IpAddr>().ok();
        let peer =
            self.peers.iter().find(|peer| Some(peer.address) == address || peer.name == host);
        peer.with_context(|| format!("{host:?} is not a host of this job; see $GLEANER_HOSTFILE"))
    }

    pub async fn call(&self, dialer: &Dialer, peer: &Peer) -> anyhow::Result<Link<Answer, Call>> {
        let address = SocketAddr::new(peer.address, PORT);
        let stream = dialer.dial(address, &self.attempt.certificate_name(), CONNECT_LIMIT).await;
        Ok(wire::link(stream.with_context(|| format!("cannot reach {} at {address}", peer.name))?))
    }

    /// Opens a file transfer connection to the host with this index.
    pub async fn call_for_files(&self, dialer: &Dialer, host: usize) -> anyhow::Result<FileLink> {
        let mut link =
            self.call(dialer, self.peers.get(host).context("there is no such host")?).await?;
        link.send(Call::Files).await?;
        Ok(wire::into_file_link(link))
    }
}

/// The attempt's credentials, from its Secret.
pub fn credentials() -> anyhow::Result<Credentials> {
    let read = |key| {
        let path = Path::new(layout::CREDENTIALS).join(key);
        fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))
    };
    Ok(Credentials {
        authority: read(layout::AUTHORITY_KEY)?,
        certificate: read(layout::CERTIFICATE_KEY)?,
        private_key: read(layout::PRIVATE_KEY_KEY)?,
    })
}
