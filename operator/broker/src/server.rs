//! Accepts and serves a launcher's connections: one for orders and output, one for a sweep's tasks, and others for files.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use bytes::Bytes;
use futures::{SinkExt, TryStreamExt, channel::mpsc};
use gleaner_common::settings::Settings;
use gleaner_informers::informers::Informers;
use gleaner_protocol::{
    broker::{FromBroker, FromLauncher, Hello, OUTPUT_CHUNK, OUTPUT_LIMIT},
    files::{LARGEST_MESSAGE, Request},
    listener::{HandshakeLimits, Listener, Unauthenticated},
    tls::{self, Acceptor},
    wire::{self, Link},
};
use gleaner_store::{Store, files::Files};
use k8s_openapi::api::core::v1::Service;
use kube::{Api, Client};
use tokio::{
    net::TcpStream,
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep_until},
};
use tracing::debug;

use crate::{
    dispatch::session,
    files::{self, Caller},
    gang::{Absent, Gang, HostToken, Purpose},
    live_jobs::{JobKey, LiveJobs, key_of},
    memory::{self, MemoryBudgets, MemoryPermit},
};

const LAUNCHER_PORT: u16 = 7475;

const HANDSHAKE_LIMITS: HandshakeLimits = HandshakeLimits {
    max_pending: 1024,
    grace: Duration::from_secs(2),
    timeout: Duration::from_secs(30),
};

/// The least time between two small writes to one log. The launcher buffers output meanwhile.
const LOG_WRITE_INTERVAL: Duration = Duration::from_millis(200);

const OVER: &str = "this attempt is over";

type Launcher = Link<FromLauncher, FromBroker>;

/// Returns the broker's address for launchers. It is an IP address, because a static program cannot rely on the resolver settings
/// of an unknown image.
pub async fn address(client: &Client, settings: &Settings) -> anyhow::Result<SocketAddr> {
    let services = Api::<Service>::namespaced(client.clone(), &settings.namespace);
    let finding = async {
        let ip = services.get(&settings.service).await?.spec.and_then(|spec| spec.cluster_ip);
        anyhow::Ok(SocketAddr::new(ip.unwrap_or_default().parse()?, LAUNCHER_PORT))
    };
    finding
        .await
        .with_context(|| format!("cannot find the address of Service {}", settings.service))
}

pub struct Broker {
    pub jobs: LiveJobs,
    pub memory: MemoryBudgets,
}

/// A connection of a live attempt.
struct AuthenticatedConnection {
    link: Launcher,
    purpose: Purpose,
    hello: Hello,
    gang: Arc<Gang>,
    _permit: OwnedSemaphorePermit,
}

impl Broker {
    /// Also returns a stream that yields a job whenever its launchers report a change.
    pub fn new(
        informers: Arc<Informers>,
        store: Store,
        files: Arc<Files>,
    ) -> (Arc<Self>, mpsc::UnboundedReceiver<JobKey>) {
        let (updates, receiver) = mpsc::unbounded();
        let jobs = LiveJobs::new(Box::new(move |key| informers.job(key)), store, files, updates);
        (Arc::new(Self { jobs, memory: MemoryBudgets::default() }), receiver)
    }

    pub async fn serve(self: Arc<Self>, acceptor: Acceptor) -> anyhow::Result<()> {
        let listener = wire::listen(LAUNCHER_PORT).await;
        let listener =
            listener.with_context(|| format!("cannot listen on port {LAUNCHER_PORT}"))?;
        let mut incoming = Listener::new(listener, HANDSHAKE_LIMITS);
        loop {
            let (stream, handshake) = incoming.next().await;
            let (broker, acceptor) = (self.clone(), acceptor.clone());
            tokio::spawn(async move {
                if let Err(cause) = broker.handle(&acceptor, stream, handshake).await {
                    debug!(%cause, "a launcher's connection ended");
                }
            });
        }
    }

    /// Answers a request about files. The encoded reply counts against the namespace's memory budget until it is dropped.
    pub async fn answer_encoded(
        &self,
        caller: Caller<'_>,
        request: Request,
        mut permit: MemoryPermit,
    ) -> io::Result<Bytes> {
        // Reserve memory for the largest reply, unless the request already holds a large permit.
        if request.may_have_long_reply() && permit.num_permits() <= LARGEST_MESSAGE / 16 {
            drop(permit);
            permit = self.memory.of(caller.namespace()).reserve(u64::MAX).await;
        }
        let reply = wire::encode(&files::answer(&self.jobs, caller, request).await)?;
        drop(permit.split(permit.num_permits().saturating_sub(reply.len())));
        Ok(memory::holding(reply, permit))
    }

    async fn handle(
        &self,
        acceptor: &Acceptor,
        stream: TcpStream,
        handshake: Unauthenticated,
    ) -> io::Result<()> {
        // Large futures are boxed, so that they take no memory while a launcher only waits for orders, as thousands do.
        let AuthenticatedConnection { mut link, purpose, hello, gang, _permit } =
            Box::pin(handshake.run_handshake(self.authenticate(acceptor, stream))).await?;
        match purpose {
            Purpose::Orders => {
                let token =
                    gang.join(hello.host, hello.address).ok_or(io::ErrorKind::InvalidData)?;
                let session = Session { jobs: &self.jobs, gang: &gang, token };
                wire::trust(&mut link);
                session
                    .exchange_messages(&mut link)
                    .await
                    .inspect_err(|error| session.lost(error))?;
                link.send(FromBroker::Dismissed { why: OVER.to_owned() }).await
            }
            Purpose::Files => Box::pin(self.serve_files(&hello, &gang, link)).await,
            Purpose::Tasks => {
                let sweep = Box::pin(self.jobs.load_dispatcher(&key_of(&gang.attempt))).await;
                let sweep = sweep.map_err(io::Error::other)?.ok_or(io::ErrorKind::InvalidData)?;
                let budget = self.memory.of(&gang.attempt.namespace);
                Box::pin(session::serve(&sweep, &gang, &budget, wire::into_halves(link))).await
            }
        }
    }

    async fn authenticate(
        &self,
        acceptor: &Acceptor,
        stream: TcpStream,
    ) -> io::Result<AuthenticatedConnection> {
        wire::detect_loss(&stream)?;
        let mut link: Launcher = wire::unauthenticated_link(acceptor.accept(stream).await?);
        let (purpose, hello) = match link.try_next().await? {
            Some(FromLauncher::Hello(hello)) => (Purpose::Orders, hello),
            Some(FromLauncher::Files(hello)) => (Purpose::Files, hello),
            Some(FromLauncher::Tasks(hello)) => (Purpose::Tasks, hello),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        match self.admit(&hello, link.get_ref()) {
            Ok(gang) => {
                let permit = gang.try_reserve_connection(hello.host, purpose);
                let permit = permit.ok_or(io::ErrorKind::QuotaExceeded)?;
                Ok(AuthenticatedConnection { link, purpose, hello, gang, _permit: permit })
            }
            Err(why) => {
                if purpose == Purpose::Orders {
                    link.send(FromBroker::Dismissed { why: why.clone() }).await?;
                }
                Err(io::Error::other(why))
            }
        }
    }

    fn admit(&self, hello: &Hello, stream: &tls::Stream) -> Result<Arc<Gang>, String> {
        let Hello { version, attempt, host, .. } = hello;
        gleaner_protocol::check_version(*version).map_err(|error| error.to_string())?;
        if !tls::holds_certificate(stream, &attempt.certificate_name()) {
            return Err(format!("these are not the credentials of {attempt}"));
        }
        // A launcher may call before the controller has seen its job, as after a restart of the operator.
        let (_, gangs) = self.jobs.sync(&key_of(attempt)).ok_or(OVER)?;
        let gang = gangs.into_iter().find(|gang| gang.attempt == *attempt).ok_or(OVER)?;
        if *host < gang.hosts() { Ok(gang) } else { Err(format!("{attempt} has no host {host}")) }
    }

    /// Serves a launcher's file requests. The status is checked for each request, so an attempt that has ended can store nothing.
    async fn serve_files(&self, hello: &Hello, gang: &Gang, link: Launcher) -> io::Result<()> {
        let budget = self.memory.of(&gang.attempt.namespace);
        let caller = Caller::Host { attempt: &gang.attempt, host: hello.host, hosts: gang.hosts() };
        let (mut reader, mut writer) = wire::into_halves(link);
        loop {
            let request = tokio::select! {
                request = budget.receive(&mut reader) => request?,
                () = gang.wait_until_dismissed() => None,
            };
            self.jobs.sync(&key_of(&gang.attempt));
            let Some((request, permit)) = request.filter(|_| !gang.is_dismissed()) else {
                return Ok(());
            };
            memory::send(&mut writer, &self.answer_encoded(caller, request, permit).await?).await?;
        }
    }
}

/// A launcher's connection for orders and output.
struct Session<'a> {
    jobs: &'a LiveJobs,
    gang: &'a Gang,
    token: HostToken,
}

impl Session<'_> {
    /// Sends orders, and receives reports and output, until the attempt is over.
    async fn exchange_messages(&self, link: &mut Launcher) -> io::Result<()> {
        let mut orders = self.gang.orders();
        orders.mark_changed();
        let mut next_write = Instant::now();
        loop {
            tokio::select! {
                _ = orders.changed() => {
                    let Some(order) = orders.borrow_and_update().clone() else { return Ok(()) };
                    link.send(FromBroker::Order(order)).await?;
                }
                message = link.try_next() => match message?.ok_or(io::ErrorKind::UnexpectedEof)? {
                    FromLauncher::Report(stage) => {
                        self.gang.report(self.token, stage);
                        self.jobs.notify_controller(&self.gang.attempt);
                    }
                    FromLauncher::Output { offset, bytes } if self.token.host == 0 => {
                        if bytes.len() < OUTPUT_CHUNK {
                            sleep_until(next_write).await;
                        }
                        next_write = Instant::now() + LOG_WRITE_INTERVAL;
                        link.send(Box::pin(self.store(offset, &bytes)).await).await?;
                    }
                    FromLauncher::Hello(_) | FromLauncher::Files(_) | FromLauncher::Tasks(_) | FromLauncher::Output { .. } => {
                        return Err(io::ErrorKind::InvalidData.into());
                    }
                },
            }
        }
    }

    async fn store(&self, offset: u64, bytes: &[u8]) -> FromBroker {
        if offset.saturating_add(bytes.len() as u64) > OUTPUT_LIMIT {
            return FromBroker::NotStored;
        }
        let length = self.gang.store_output(&self.jobs.store, offset, bytes).await;
        length.map_or(FromBroker::NotStored, |length| FromBroker::Stored { length })
    }

    fn lost(&self, error: &io::Error) {
        let why = match error.kind() {
            io::ErrorKind::TimedOut
            | io::ErrorKind::HostUnreachable
            | io::ErrorKind::NetworkUnreachable => Absent::Silent,
            _ => Absent::HungUp,
        };
        self.gang.leave(self.token, why);
        self.jobs.notify_controller(&self.gang.attempt);
    }
}
