//! The job's private network: a VXLAN interface in each pod, whose address depends only on the host's index.
//!
//! Every peer has a permanent entry, so nothing is broadcast or learnt.

use std::net::IpAddr;

use anyhow::Context;
use gleaner_protocol::{
    job_network::{self, INTERFACE, PREFIX_LENGTH, VXLAN_PORT},
    setup::NetworkRequest,
};
use nlink::{
    Connection, FdbEntryBuilder, Route,
    netlink::{link::VxlanLink, neigh::Neighbor},
};

/// Every job can use the same id, since the firewall admits VXLAN packets only from the job's own pods.
const VXLAN_ID: u32 = 1;

/// Creates the interface unless it exists, and points it at the other hosts' pods.
pub async fn connect(NetworkRequest { own, pods }: &NetworkRequest) -> anyhow::Result<()> {
    let kernel = Connection::<Route>::new()?;
    let own_pod = *pods.get(*own).context("the request lacks this host")?;
    let interface = match kernel.get_link_by_name(INTERFACE).await? {
        Some(link) => link.ifindex(),
        None => create(&kernel, *own, own_pod).await?,
    };
    for (host, &pod) in pods.iter().enumerate().filter(|(host, _)| host != own) {
        let (address, mac) = (job_network::address(host).into(), mac_address(host));
        let tunnel = FdbEntryBuilder::new(mac).ifindex(interface).dst(pod).self_().permanent();
        kernel.replace_fdb(tunnel).await?;
        let neighbor = Neighbor::with_index(interface, address).lladdr(mac).permanent();
        kernel.replace_neighbor(neighbor).await?;
    }
    Ok(())
}

/// Returns the new interface's index.
async fn create(kernel: &Connection<Route>, host: usize, pod: IpAddr) -> anyhow::Result<u32> {
    let addresses = kernel.get_addresses().await?;
    let of_pod = addresses.iter().find(|address| address.primary_address() == Some(&pod));
    let of_pod = of_pod.with_context(|| format!("the pod does not have the address {pod}"))?;
    // The kernel derives the MTU from the pod's interface.
    let link = VxlanLink::new(INTERFACE, VXLAN_ID)
        .dev_index(of_pod.ifindex())
        .address(mac_address(host))
        .port(VXLAN_PORT)
        .learning(false);
    let link = match pod {
        IpAddr::V4(source) => link.local(source),
        IpAddr::V6(source) => link.local6(source),
    };
    kernel.add_link(link).await?;
    let index = kernel
        .get_link_by_name(INTERFACE)
        .await?
        .context("the new interface has disappeared")?
        .ifindex();
    kernel.add_address_by_index(index, job_network::address(host).into(), PREFIX_LENGTH).await?;
    kernel.set_link_up_by_index(index).await?;
    Ok(index)
}

/// Returns a locally administered address.
fn mac_address(host: usize) -> [u8; 6] {
    let [a, b, c, d] = job_network::address(host).octets();
    [2, 0, a, b, c, d]
}
