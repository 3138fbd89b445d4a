//! Sending wake-on-LAN packets for sleeping neighbours, since none crosses a router.

use std::{io, net::Ipv4Addr, path::Path, time::Duration};

use gleaner_units::HardwareAddress;
use tokio::{net::UdpSocket, sync::watch, time::timeout};
use tracing::warn;

use crate::card::Port;

/// A card looks at every frame, and the port is only one that nothing listens to.
const DISCARD_PORT: u16 = 9;
/// A packet may be lost, and a card that is still falling asleep misses it.
const REPEAT: Duration = Duration::from_secs(3);

/// Calls those that are `wanted`, for as long as they are.
pub async fn run(sys: &Path, mut wanted: watch::Receiver<Vec<String>>) {
    loop {
        let cards: Vec<HardwareAddress> =
            wanted.borrow_and_update().iter().filter_map(|it| it.parse().ok()).collect();
        if !cards.is_empty() {
            call(sys, &cards)
                .await
                .inspect_err(|cause| warn!(%cause, "cannot send wake-on-LAN packets"))
                .ok();
        }
        let rest = if cards.is_empty() { Duration::MAX } else { REPEAT };
        if let Ok(Err(_)) = timeout(rest, wanted.changed()).await {
            return;
        }
    }
}

async fn call(sys: &Path, cards: &[HardwareAddress]) -> io::Result<()> {
    let everybody = Port::find(sys)
        .subnet
        .ok_or_else(|| io::Error::other("the desktop is on no subnet"))?
        .broadcast();
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
    socket.set_broadcast(true)?;
    for card in cards {
        socket.send_to(&card.magic_packet(), (everybody, DISCARD_PORT)).await?;
    }
    Ok(())
}
