//! The names and addresses of a job's hosts on its private network. They depend only on a host's index, and so stay the same when
//! a host is replaced.

use std::net::Ipv4Addr;

pub const INTERFACE: &str = "job0";
/// Not VXLAN's usual port, on which some network plugins drop pods' packets.
pub const VXLAN_PORT: u16 = 7478;

/// RFC 2544 reserves this range for benchmarks, so no campus or cluster should use it.
const NETWORK: Ipv4Addr = Ipv4Addr::new(198, 19, 0, 0);
pub const PREFIX_LENGTH: u8 = 16;

pub fn host_name(host: usize) -> String {
    format!("host-{host}")
}

/// The API allows far fewer hosts than the network has addresses.
pub fn address(host: usize) -> Ipv4Addr {
    let number = u16::try_from(host + 1).unwrap_or(u16::MAX);
    Ipv4Addr::from_bits(NETWORK.to_bits() | u32::from(number))
}
