//! The broker's side of a launcher's connections: one for orders and output, one for a sweep's tasks, and others for files.

use std::{io, sync::Arc, time::Duration};

use futures::{SinkExt, TryStreamExt};
use gleaner_protocol::{
    broker::{FromBroker, FromLauncher, Hello, OUTPUT_CHUNK, OUTPUT_LIMIT},
    files::{Reply, Request},
    tls::{self, Acceptor},
    wire::{self, Link},
};
use kube::runtime::reflector::ObjectRef;
use tokio::{
    net::{TcpListener, TcpStream},
    time::{Instant, sleep_until, timeout},
};
use tracing::debug;

use super::{
    Broker, JobKey, dispatch,
    files::Caller,
    gang::{Absent, Gang, Ticket},
};

const HELLO_LIMIT: Duration = Duration::from_secs(20);

/// The least time between two small writes to one log. Output gathers meanwhile.
const LOG_PACE: Duration = Duration::from_millis(200);

const OVER: &str = "this attempt is over";

type Launcher = Link<FromLauncher, FromBroker>;

pub async fn serve(broker: &Arc<Broker>, listener: TcpListener, acceptor: Acceptor) {
    loop {
        let (stream, broker, acceptor) =
            (wire::accept(&listener).await, broker.clone(), acceptor.clone());
        tokio::spawn(async move {
            if let Err(cause) = attend(&broker, &acceptor, stream).await {
                debug!(%cause, "a launcher's connection ended");
            }
        });
    }
}

async fn attend(broker: &Broker, acceptor: &Acceptor, stream: TcpStream) -> io::Result<()> {
    wire::detect_loss(&stream)?;
    let mut link: Launcher = wire::link(acceptor.accept(stream).await?);
    match timeout(HELLO_LIMIT, link.try_next()).await?? {
        Some(FromLauncher::Hello(hello)) => direct(broker, &hello, link).await,
        Some(FromLauncher::Files(hello)) => {
            serve_files(broker, &hello, wire::turn_to_files(link)).await
        }
        Some(FromLauncher::Tasks(hello)) => {
            let (key, gang) = admit(broker, &hello, link.get_ref()).map_err(io::Error::other)?;
            let sweep = broker.dispatch(&key).await.map_err(io::Error::other)?;
            dispatch::serve(
                &*sweep.ok_or(io::ErrorKind::InvalidData)?,
                &gang,
                wire::turn_to_files(link),
            )
            .await
        }
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

async fn direct(broker: &Broker, hello: &Hello, mut link: Launcher) -> io::Result<()> {
    let why = match admit(broker, hello, link.get_ref()) {
        Ok((key, gang)) => {
            let ticket = gang.join(hello.host, hello.address).ok_or(io::ErrorKind::InvalidData)?;
            let session = Session { broker, key: &key, gang: &gang, ticket };
            session.converse(&mut link).await.inspect_err(|error| session.lost(error))?;
            OVER.to_owned()
        }
        Err(why) => why,
    };
    link.send(FromBroker::Dismissed { why }).await
}

/// Each request is admitted afresh, so nothing is taken from an attempt that is over.
async fn serve_files(
    broker: &Broker,
    hello: &Hello,
    mut link: Link<Request, Reply>,
) -> io::Result<()> {
    loop {
        // A stranger is turned away before it can send anything large.
        admit(broker, hello, link.get_ref()).map_err(io::Error::other)?;
        let Some(request) = link.try_next().await? else { return Ok(()) };
        let (_, gang) = admit(broker, hello, link.get_ref()).map_err(io::Error::other)?;
        let caller = Caller::Host { attempt: &gang.attempt, host: hello.host, hosts: gang.hosts() };
        link.send(broker.answer(caller, request).await).await?;
    }
}

fn admit(
    broker: &Broker,
    hello: &Hello,
    stream: &tls::Stream,
) -> Result<(JobKey, Arc<Gang>), String> {
    let Hello { version, attempt, host, .. } = hello;
    gleaner_protocol::check_version(*version).map_err(|error| error.to_string())?;
    if !tls::holds_certificate(stream, &attempt.certificate_name()) {
        return Err(format!("these are not the credentials of {attempt}"));
    }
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
    ticket: Ticket,
}

impl Session<'_> {
    /// Returns when the attempt is over.
    async fn converse(&self, link: &mut Launcher) -> io::Result<()> {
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
                        self.gang.report(self.ticket, stage);
                        self.broker.announce(self.key);
                    }
                    FromLauncher::Output { offset, bytes } if self.ticket.host == 0 => {
                        if bytes.len() < OUTPUT_CHUNK {
                            sleep_until(next_write).await;
                        }
                        next_write = Instant::now() + LOG_PACE;
                        link.send(self.store(offset, &bytes).await).await?;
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
        self.gang.leave(self.ticket, why);
        self.broker.announce(self.key);
    }
}
