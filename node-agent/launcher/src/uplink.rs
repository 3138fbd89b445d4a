//! The launcher's control connection to the broker, which is re-established whenever it is lost.

use std::{io, time::Duration};

use anyhow::bail;
use futures::{SinkExt, TryStreamExt};
use gleaner_protocol::{
    Assignment, VERSION,
    broker::{FromBroker, FromLauncher, Hello, Order, Stage, reconnect_pause},
    tls::{BROKER_NAME, Dialer},
    wire::{self, Link},
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, sleep_until},
};

use crate::spool::Spool;

const CONNECT_LIMIT: Duration = Duration::from_secs(3);
const FIRST_CONTACT_LIMIT: Duration = Duration::from_mins(1);
const STORE_RETRY: Duration = Duration::from_secs(5);

/// What this launcher needs to connect to the broker.
#[derive(Clone, Copy)]
pub struct Broker<'a> {
    pub assignment: &'a Assignment,
    pub dialer: &'a Dialer,
}

impl Broker<'_> {
    /// `greeting` builds the first message, which says what the connection is for.
    pub async fn connect(
        self,
        greeting: fn(Hello) -> FromLauncher,
    ) -> io::Result<Link<FromBroker, FromLauncher>> {
        let Assignment { attempt, host, broker, .. } = self.assignment;
        let stream = self.dialer.dial(*broker, BROKER_NAME, CONNECT_LIMIT).await?;
        let socket = stream.get_ref().0;
        wire::detect_loss(socket)?;
        let address = socket.local_addr()?.ip();
        let hello = Hello { version: VERSION, attempt: attempt.clone(), host: *host, address };
        let mut link = wire::link(stream);
        link.send(greeting(hello)).await?;
        Ok(link)
    }
}

pub struct Uplink<'a> {
    pub broker: Broker<'a>,
    pub spool: &'a Spool,
    pub stage: watch::Receiver<Stage>,
    pub orders: watch::Sender<Order>,
}

/// The state of the output's upload on one connection.
#[derive(Clone, Copy, PartialEq)]
enum Upload {
    Ready,
    Sent,
    Refused { retry_at: Instant },
}

impl Uplink<'_> {
    /// Carries orders, reports and output until the broker dismisses this launcher. After the first contact, the job keeps
    /// running if the broker is lost.
    pub async fn maintain(mut self) -> anyhow::Result<()> {
        let (mut stored, mut give_up_at) = (0, Some(Instant::now() + FIRST_CONTACT_LIMIT));
        let mut last_contact = Instant::now();
        loop {
            match self.broker.connect(FromLauncher::Hello).await {
                Ok(link) => {
                    give_up_at = None;
                    if self.session(link, &mut stored).await.is_ok() {
                        return Ok(());
                    }
                    last_contact = Instant::now();
                }
                Err(cause) if give_up_at.is_some_and(|time| time < Instant::now()) => {
                    bail!("cannot reach the broker at {}: {cause}", self.broker.assignment.broker);
                }
                Err(_) => {}
            }
            sleep(reconnect_pause(last_contact.elapsed())).await;
        }
    }

    async fn session(
        &mut self,
        mut link: Link<FromBroker, FromLauncher>,
        stored: &mut u64,
    ) -> io::Result<()> {
        let mut length = self.spool.length();
        let (mut reported, mut upload) = (None, Upload::Ready);
        loop {
            let unstored = *stored < *length.borrow_and_update();
            if unstored && upload == Upload::Ready {
                let bytes = self.spool.read(*stored)?;
                link.send(FromLauncher::Output { offset: *stored, bytes }).await?;
                upload = Upload::Sent;
            }
            // The end is reported only after the output is stored, unless the store refuses the output.
            let stage = match self.stage.borrow_and_update().clone() {
                Stage::Ended(_) if upload == Upload::Sent => Stage::Finishing,
                stage => stage,
            };
            if reported.as_ref() != Some(&stage) {
                link.send(FromLauncher::Report(stage.clone())).await?;
                reported = Some(stage);
            }

            tokio::select! {
                message = link.try_next() => match message?.ok_or(io::ErrorKind::UnexpectedEof)? {
                    FromBroker::Order(order) => self.pass_on(order),
                    FromBroker::Stored { length } => (*stored, upload) = (length, Upload::Ready),
                    FromBroker::NotStored => {
                        upload = Upload::Refused { retry_at: Instant::now() + STORE_RETRY };
                    }
                    FromBroker::Dismissed { why } => {
                        eprintln!("gleaner-launcher: {why}");
                        return Ok(());
                    }
                },
                Ok(()) = self.stage.changed() => {}
                Ok(()) = length.changed() => {}
                () = retry_time(upload) => upload = Upload::Ready,
            }
        }
    }

    fn pass_on(&self, order: Order) {
        if *self.orders.borrow() != order {
            self.orders.send_replace(order);
        }
    }
}

async fn retry_time(upload: Upload) {
    match upload {
        Upload::Refused { retry_at } => sleep_until(retry_at).await,
        Upload::Ready | Upload::Sent => std::future::pending().await,
    }
}
