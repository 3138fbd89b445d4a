//! Sends wake-on-LAN packets to sleeping desktops on the same subnet, since such packets do not cross routers.

use std::{io, net::Ipv4Addr, path::Path, time::Duration};

use gleaner_units::HardwareAddress;
use tokio::{net::UdpSocket, sync::watch, time::timeout};
use tracing::warn;

use crate::card::Port;

/// A network card inspects every frame, so any port that nothing listens on will do.
const DISCARD_PORT: u16 = 9;
/// The packets are repeated, since one may be lost, and a desktop that is still falling asleep misses it.
const REPEAT: Duration = Duration::from_secs(3);

/// Sends packets to the MAC addresses in `wanted`, for as long as they are listed.
pub async fn run(sys: &Path, mut wanted: watch::Receiver<Vec<String>>) {
    loop {
        let addresses: Vec<HardwareAddress> =
            wanted.borrow_and_update().iter().filter_map(|it| it.parse().ok()).collect();
        if !addresses.is_empty()
            && let Err(cause) = send_packets(sys, &addresses).await
        {
            warn!(%cause, "cannot send wake-on-LAN packets");
        }
        let rest = if addresses.is_empty() { Duration::MAX } else { REPEAT };
        if let Ok(Err(_)) = timeout(rest, wanted.changed()).await {
            return;
        }
    }
}

async fn send_packets(sys: &Path, addresses: &[HardwareAddress]) -> io::Result<()> {
    let subnet = Port::find(sys).subnet;
    let subnet = subnet.ok_or_else(|| io::Error::other("the desktop is on no subnet"))?;
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).await?;
    socket.set_broadcast(true)?;
    for address in addresses {
        socket.send_to(&address.magic_packet(), (subnet.broadcast(), DISCARD_PORT)).await?;
    }
    Ok(())
}
