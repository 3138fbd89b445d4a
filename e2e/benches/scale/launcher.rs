//! A stand-in's part as a launcher: a real connection to the broker, and no processes.

use std::{
    io,
    time::{Duration, Instant},
};

use futures::{SinkExt, TryStreamExt};
use gleaner_protocol::{
    Assignment, VERSION,
    broker::{Ending, FromBroker, FromLauncher, Hello, Order, Outcome, Stage, reconnect_pause},
    tls::{BROKER_NAME, Dialer, Stream},
    wire::{self, Link},
};

/// As the real one has it.
const CONNECT_LIMIT: Duration = Duration::from_secs(3);

/// Until it is dismissed.
pub async fn serve(assignment: &Assignment, dialer: &Dialer, ends_at_once: bool) {
    let (mut stage, mut last_contact) = (Stage::Cleared, Instant::now());
    loop {
        if let Ok(stream) = dialer.dial(assignment.broker, BROKER_NAME, CONNECT_LIMIT).await {
            if session(assignment, stream, &mut stage, ends_at_once).await.is_ok() {
                return;
            }
            last_contact = Instant::now();
        }
        tokio::time::sleep(reconnect_pause(last_contact.elapsed())).await;
    }
}

async fn session(
    Assignment { attempt, host, .. }: &Assignment,
    stream: Stream,
    stage: &mut Stage,
    ends_at_once: bool,
) -> io::Result<()> {
    wire::detect_loss(stream.get_ref().0)?;
    let address = stream.get_ref().0.local_addr()?.ip();
    let mut link: Link<FromBroker, FromLauncher> = wire::link(stream);
    let hello = Hello { version: VERSION, attempt: attempt.clone(), host: *host, address };
    link.send(FromLauncher::Hello(hello)).await?;
    link.send(FromLauncher::Report(stage.clone())).await?;
    loop {
        let next = match link.try_next().await?.ok_or(io::ErrorKind::UnexpectedEof)? {
            FromBroker::Dismissed { .. } => return Ok(()),
            _ if matches!(stage, Stage::Ended(_)) => continue,
            FromBroker::Order(Order::Meet(roster)) => Stage::Met { roster: roster.number },
            FromBroker::Order(Order::Prepare) => Stage::Prepared,
            FromBroker::Order(Order::Run { .. }) if ends_at_once && *host == 0 => {
                Stage::Ended(Ending {
                    outcome: Some(Outcome::Exited { code: 0 }),
                    ..Ending::default()
                })
            }
            FromBroker::Order(Order::Run { .. }) => Stage::Running,
            FromBroker::Order(Order::End) => Stage::Ended(Ending::default()),
            _ => continue,
        };
        if next != *stage {
            *stage = next;
            link.send(FromLauncher::Report(stage.clone())).await?;
        }
    }
}
