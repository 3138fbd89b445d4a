//! Connects each host's mounts to the first host's servers. Each mount has a TLS connection of its own, which begins with its path.
//!
//! These connections have no timeout. A paused host may be silent for minutes, and only the operator decides that a host is lost.

use std::{
    collections::HashMap,
    ffi::OsString,
    fs::File,
    io,
    net::{IpAddr, SocketAddr},
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, bail};
use futures::{SinkExt, StreamExt, TryStreamExt, channel::mpsc, future::pending};
use gleaner_protocol::{
    layout,
    listener::{HandshakeLimits, Listener, Unauthenticated},
    tls::{self, Acceptor, Credentials},
    wire::{self, Link},
};
use gleaner_shared_dir::{Client, Server};
use tokio::{net::TcpStream, time::sleep};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

const PORT: u16 = 7479;
const CONNECT_LIMIT: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_millis(20);
const HANDSHAKE_LIMITS: HandshakeLimits = HandshakeLimits {
    max_pending: 1024,
    grace: Duration::from_secs(2),
    timeout: Duration::from_secs(20),
};

pub struct Mount {
    pub path: PathBuf,
    /// The directory that the mount hides.
    pub on_disk: File,
    pub device: OwnedFd,
}

#[derive(Clone)]
pub struct FirstHost {
    servers: Arc<HashMap<PathBuf, Server>>,
    /// The other hosts' connections.
    connections: TaskTracker,
    /// The first error of such a connection.
    fault: Arc<OnceLock<io::Error>>,
}

pub struct OtherHost {
    connections: TaskTracker,
    leaving: CancellationToken,
}

/// Begins to serve the directories, to this host and to the others.
pub async fn serve(
    mounts: Vec<Mount>,
    certificate_name: String,
    inputs: &[OsString],
) -> anyhow::Result<FirstHost> {
    let mut servers = HashMap::new();
    for Mount { path, on_disk, device } in mounts {
        let inside = inputs.iter().filter_map(|input| Path::new(input).strip_prefix(&path).ok());
        let server = Server::new(on_disk, inside.map(Path::to_owned))?;
        tokio::spawn(serve_own_mount(server.clone(), Client::start(device, None)?));
        servers.insert(path, server);
    }
    let first = FirstHost {
        servers: servers.into(),
        connections: TaskTracker::new(),
        fault: Arc::default(),
    };
    let acceptor = Credentials::read(layout::CREDENTIALS.as_ref())?.mutual_acceptor()?;
    let listener = wire::listen(PORT).await.context("cannot listen for the other hosts")?;
    let (mut listener, this) = (Listener::new(listener, HANDSHAKE_LIMITS), first.clone());
    tokio::spawn(async move {
        loop {
            let caller = listener.next().await;
            tokio::spawn(this.clone().admit(caller, acceptor.clone(), certificate_name.clone()));
        }
    });
    Ok(first)
}

async fn serve_own_mount(server: Server, client: Client) -> io::Result<()> {
    let ((to_server, requests), (to_client, replies)) = (mpsc::unbounded(), mpsc::unbounded());
    let serving = server.serve(requests.map(Ok), to_client.sink_map_err(io::Error::other));
    let running = client.run(replies.map(Ok), to_server.sink_map_err(io::Error::other), pending());
    tokio::try_join!(serving, running).map(drop)
}

impl FirstHost {
    pub async fn flush(&self) -> anyhow::Result<()> {
        for server in self.servers.values() {
            server.flush().await?;
        }
        if let Some(cause) = self.fault.get() {
            bail!("another host has lost its connection to the shared directory: {cause}");
        }
        Ok(())
    }

    pub async fn finish(&self) -> anyhow::Result<()> {
        self.connections.close();
        self.connections.wait().await;
        self.flush().await
    }

    async fn admit(
        self,
        (stream, unauthenticated): (TcpStream, Unauthenticated),
        acceptor: Acceptor,
        certificate_name: String,
    ) -> io::Result<()> {
        let greeting = async {
            let stream = acceptor.accept(stream).await?;
            if !tls::holds_certificate(&stream, &certificate_name) {
                return Err(io::Error::other("the caller belongs to another attempt"));
            }
            let mut link: Link<PathBuf, ()> = wire::link(stream);
            let server = link.try_next().await?.and_then(|path| self.servers.get(&path));
            Ok((server.ok_or(io::ErrorKind::NotFound)?, link))
        };
        let (server, mut link) = unauthenticated.run_handshake(greeting).await?;
        let _counted = self.connections.token();
        link.send(()).await?;
        let (outgoing, incoming) = wire::into_file_link(link).split();
        if let Err(cause) = server.serve(incoming, outgoing).await {
            self.fault.set(cause).ok();
        }
        Ok(())
    }
}

/// Connects the mounts to the first host. That waits until the first host has its files in place.
pub async fn connect(
    mounts: Vec<Mount>,
    certificate_name: &str,
    first_host: IpAddr,
) -> anyhow::Result<OtherHost> {
    let dialer = Credentials::read(layout::CREDENTIALS.as_ref())?.dialer()?;
    let host = OtherHost { connections: TaskTracker::new(), leaving: CancellationToken::new() };
    for Mount { path, on_disk, device } in mounts {
        let stream = loop {
            match dialer
                .dial(SocketAddr::new(first_host, PORT), certificate_name, CONNECT_LIMIT)
                .await
            {
                Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => {
                    sleep(RETRY_PAUSE).await;
                }
                dialed => break dialed.context("cannot reach the first host's files")?,
            }
        };
        let mut link: Link<(), &Path> = wire::link(stream);
        link.send(&path).await?;
        link.try_next()
            .await?
            .with_context(|| format!("the first host does not share {}", path.display()))?;
        let (outgoing, incoming) = wire::into_file_link(link).split();
        let client = Client::start(device, Some(on_disk))?;
        host.connections.spawn(client.run(
            incoming,
            outgoing,
            host.leaving.clone().cancelled_owned(),
        ));
    }
    Ok(host)
}

/// The first host waits for every connection, even for those of a host that has given up connecting its other mounts.
impl Drop for OtherHost {
    fn drop(&mut self) {
        self.leaving.cancel();
    }
}

impl OtherHost {
    /// Returns when the first host has all of this host's writes. The first host reports a connection that has failed.
    pub async fn finish(&self) {
        self.leaving.cancel();
        self.connections.close();
        self.connections.wait().await;
    }
}
