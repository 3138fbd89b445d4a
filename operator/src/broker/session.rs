//! The broker's side of one launcher's connection.

use std::{io, sync::Arc, time::Duration};

use futures::{SinkExt, TryStreamExt};
use gleaner_protocol::{
    broker::{FromBroker, FromLauncher, Hello, OUTPUT_CHUNK, OUTPUT_LIMIT},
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
    Broker, JobKey,
    gang::{Absent, Gang, Ticket},
};

const HELLO_LIMIT: Duration = Duration::from_secs(20);

/// The least time between two small writes to one log. Output gathers meanwhile.
const LOG_PACE: Duration = Duration::from_millis(200);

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
    let Some(FromLauncher::Hello(hello)) = timeout(HELLO_LIMIT, link.try_next()).await?? else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let key = ObjectRef::new(&hello.attempt.job).within(&hello.attempt.namespace);

    let why = match admit(broker, &key, &hello, &link) {
        Ok((gang, ticket)) => {
            let session = Session { broker, key: &key, gang: &gang, ticket };
            session.converse(&mut link).await.inspect_err(|error| session.lost(error))?;
            "this attempt is over".to_owned()
        }
        Err(why) => why,
    };
    link.send(FromBroker::Dismissed { why }).await
}

fn admit(
    broker: &Broker,
    key: &JobKey,
    hello: &Hello,
    link: &Launcher,
) -> Result<(Arc<Gang>, Ticket), String> {
    let Hello { version, attempt, host, address } = hello;
    gleaner_protocol::check_version(*version).map_err(|error| error.to_string())?;
    if !tls::holds_certificate(link.get_ref(), &attempt.certificate_name()) {
        return Err(format!("these are not the credentials of {attempt}"));
    }
    let gang = broker.gang(key).filter(|gang| gang.attempt == *attempt);
    let gang = gang.ok_or("this attempt is over")?;
    let ticket =
        gang.join(*host, *address).ok_or_else(|| format!("{attempt} has no host {host}"))?;
    Ok((gang, ticket))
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
                        self.announce();
                    }
                    FromLauncher::Output { offset, bytes } if self.ticket.host == 0 => {
                        if bytes.len() < OUTPUT_CHUNK {
                            sleep_until(next_write).await;
                        }
                        next_write = Instant::now() + LOG_PACE;
                        link.send(self.store(offset, &bytes).await).await?;
                    }
                    FromLauncher::Hello(_) | FromLauncher::Output { .. } => {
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
        self.announce();
    }

    fn announce(&self) {
        // Nobody listens only when the operator is stopping.
        self.broker.news.unbounded_send(self.key.clone()).ok();
    }
}
