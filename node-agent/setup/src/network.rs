//! Sets up a pod's network at its launcher's request. All of it is inside the pod's network namespace, and goes with the pod.

use std::net::{IpAddr, Ipv4Addr};

use anyhow::Context;
use futures::{SinkExt, TryStreamExt};
use gleaner_protocol::{
    setup::{Answer, NetworkRequest, Service},
    wire,
};
use nlink::{Connection, Route};
use rustix::thread::UnshareFlags;

use crate::{firewall, overlay, pod::Pod};

/// In IPVS mode, kube-proxy puts every Service's address on this interface of the desktop.
const SERVICES_INTERFACE: &str = "kube-ipvs0";

/// Answers the launcher's requests until it closes the connection, which it does before any job code runs.
pub async fn serve(pod: &Pod) -> anyhow::Result<()> {
    let desktop = desktop_addresses().await.context("cannot list the desktop's addresses");
    let Some(stream) = pod.connect(Service::Network)? else { return Ok(()) };
    let mut link = wire::local_link::<NetworkRequest, Answer>(stream)?;
    while let Some(request) = link.try_next().await? {
        let answer = match &desktop {
            Ok(desktop) => set_up(&request, desktop).await.map_err(|cause| format!("{cause:#}")),
            Err(cause) => Err(format!("{cause:#}")),
        };
        link.send(answer).await?;
    }
    Ok(())
}

/// Sets up a job's network in an empty namespace, to see whether this desktop's kernel can.
pub async fn check() -> anyhow::Result<()> {
    let desktop = desktop_addresses().await?;
    #[expect(deprecated, reason = "it is unsafe only with the flag FILES")]
    rustix::thread::unshare(UnshareFlags::NEWNET).context("cannot create a network namespace")?;
    Connection::<Route>::new()?.set_link_up("lo").await?;
    set_up(&NetworkRequest { own: 0, pods: vec![Ipv4Addr::LOCALHOST.into()] }, &desktop).await
}

async fn set_up(request: &NetworkRequest, desktop: &[IpAddr]) -> anyhow::Result<()> {
    firewall::lower_default_ttl().await.context("cannot set the pod's TTL")?;
    let applied = firewall::apply(&request.pods, desktop).await;
    applied.context("cannot load the job's nftables rules")?;
    overlay::connect(request).await.context("cannot set up the job's VXLAN interface")
}

async fn desktop_addresses() -> nlink::Result<Vec<IpAddr>> {
    let kernel = Connection::<Route>::new()?;
    let services = kernel.get_link_by_name(SERVICES_INTERFACE).await?.map(|link| link.ifindex());
    let addresses = kernel.get_addresses().await?;
    let own = addresses.iter().filter(|address| Some(address.ifindex()) != services);
    Ok(own.filter_map(|address| address.primary_address().copied()).collect())
}
