//! The broker's side of a launcher's connections: one for orders and output, one for a sweep's tasks, and others for files.

use std::{io, sync::Arc, time::Duration};

use futures::{SinkExt, TryStreamExt};
use gleaner_protocol::{
    broker::{FromBroker, FromLauncher, Hello, OUTPUT_CHUNK, OUTPUT_LIMIT},
    listener::{HandshakeLimits, Listener, Unauthenticated},
    tls::{self, Acceptor},
    wire::{self, Link},
};
use kube::runtime::reflector::ObjectRef;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::OwnedSemaphorePermit,
    time::{Instant, sleep_until},
};
use tracing::debug;

use crate::{
    Broker, JobKey, dispatch,
    files::Caller,
    gang::{Absent, Gang, HostToken, Purpose},
    memory,
};

const HANDSHAKE_LIMITS: HandshakeLimits = HandshakeLimits {
    max_pending: 1024,
    grace: Duration::from_secs(2),
    timeout: Duration::from_secs(30),
};

/// The least time between two small writes to one log. The launcher buffers output meanwhile.
const LOG_WRITE_INTERVAL: Duration = Duration::from_millis(200);

const OVER: &str = "this attempt is over";

type Launcher = Link<FromLauncher, FromBroker>;

/// A connection of a live attempt.
struct AuthenticatedConnection {
    link: Launcher,
    purpose: Purpose,
    hello: Hello,
    key: JobKey,
    gang: Arc<Gang>,
    _permit: OwnedSemaphorePermit,
}

pub async fn serve(broker: &Arc<Broker>, listener: TcpListener, acceptor: Acceptor) {
    let mut incoming = Listener::new(listener, HANDSHAKE_LIMITS);
    loop {
        let (caller, broker, acceptor) = (incoming.next().await, broker.clone(), acceptor.clone());
        tokio::spawn(async move {
            if let Err(cause) = handle(&broker, &acceptor, caller).await {
                debug!(%cause, "a launcher's connection ended");
            }
        });
    }
}

async fn handle(
    broker: &Broker,
    acceptor: &Acceptor,
    (stream, handshake): (TcpStream, Unauthenticated),
) -> io::Result<()> {
    // Large futures are boxed, so that they take no memory while a launcher only waits for orders, as thousands do.
    let AuthenticatedConnection { link, purpose, hello, key, gang, _permit } =
        Box::pin(handshake.run_handshake(authenticate(broker, acceptor, stream))).await?;
    match purpose {
        Purpose::Orders => {
            let token = gang.join(hello.host, hello.address).ok_or(io::ErrorKind::InvalidData)?;
            let (session, mut link) =
                (Session { broker, key: &key, gang: &gang, token }, wire::trust(link));
            session.exchange_messages(&mut link).await.inspect_err(|error| session.lost(error))?;
            link.send(FromBroker::Dismissed { why: OVER.to_owned() }).await
        }
        Purpose::Files => Box::pin(serve_files(broker, &hello, &gang, link)).await,
        Purpose::Tasks => {
            let sweep = Box::pin(broker.dispatch(&key)).await.map_err(io::Error::other)?;
            let sweep = sweep.ok_or(io::ErrorKind::InvalidData)?;
            let budget = broker.memory.of(&gang.attempt.namespace);
            Box::pin(dispatch::serve(&sweep, &gang, &budget, wire::into_halves(link))).await
        }
    }
}

async fn authenticate(
    broker: &Broker,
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
    match admit(broker, &hello, link.get_ref()) {
        Ok((key, gang)) => {
            let permit = gang
                .try_reserve_connection(hello.host, purpose)
                .ok_or(io::ErrorKind::QuotaExceeded)?;
            Ok(AuthenticatedConnection { link, purpose, hello, key, gang, _permit: permit })
        }
        Err(why) => {
            if purpose == Purpose::Orders {
                link.send(FromBroker::Dismissed { why: why.clone() }).await?;
            }
            Err(io::Error::other(why))
        }
    }
}

/// Serves a launcher's file requests. The attempt is looked up for each request, so an attempt that has ended can store nothing.
async fn serve_files(
    broker: &Broker,
    hello: &Hello,
    gang: &Gang,
    link: Launcher,
) -> io::Result<()> {
    let (budget, (mut reader, mut writer)) =
        (broker.memory.of(&gang.attempt.namespace), wire::into_halves(link));
    loop {
        let request = tokio::select! {
            request = budget.receive(&mut reader) => request?,
            () = gang.wait_until_dismissed() => None,
        };
        let Some((request, reservation)) = request else { return Ok(()) };
        live_gang(broker, hello).map_err(io::Error::other)?;
        let caller = Caller::Host { attempt: &gang.attempt, host: hello.host, hosts: gang.hosts() };
        memory::send(&mut writer, &broker.answer_encoded(caller, request, reservation).await?)
            .await?;
    }
}

fn admit(
    broker: &Broker,
    hello: &Hello,
    stream: &tls::Stream,
) -> Result<(JobKey, Arc<Gang>), String> {
    let Hello { version, attempt, .. } = hello;
    gleaner_protocol::check_version(*version).map_err(|error| error.to_string())?;
    if !tls::holds_certificate(stream, &attempt.certificate_name()) {
        return Err(format!("these are not the credentials of {attempt}"));
    }
    live_gang(broker, hello)
}

fn live_gang(
    broker: &Broker,
    Hello { attempt, host, .. }: &Hello,
) -> Result<(JobKey, Arc<Gang>), String> {
    let key = ObjectRef::new(&attempt.job).within(&attempt.namespace);
    let gang = broker.gangs(&key).into_iter().find(|gang| gang.attempt == *attempt).ok_or(OVER)?;
    if *host >= gang.hosts() {
        return Err(format!("{attempt} has no host {host}"));
    }
    Ok((key, gang))
}

struct Session<'a> {
    broker: &'a Broker,
    key: &'a JobKey,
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
                        self.broker.notify_controller(self.key);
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
        let length = self.gang.store_output(&self.broker.store, offset, bytes).await;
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
        self.broker.notify_controller(self.key);
    }
}
