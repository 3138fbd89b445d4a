//! The nftables rules that keep a job from the desktop's own ports and from other jobs.
//!
//! No pod has a list of all other jobs' pods, and a Service may hide a packet's origin. So each job's packets leave with a low
//! TTL, and each job refuses connections that arrive with such a TTL. Routers only lower it, and the rules refuse a packet
//! for which a program has chosen a higher one. Other pods and the campus send with 64 or more, so they can still reach a job through a Service.

use std::{
    io::{self, Write},
    net::IpAddr,
};

use gleaner_protocol::job_network::{INTERFACE, VXLAN_PORT};
use nlink::{
    Connection, Nftables, Route,
    netlink::{
        nftables::{
            BaseChain, Chain, CmpOp, CtState, Expr, Family, FibFlags, Field, FilterHook, IcmpxCode,
            Match, PacketField, PayloadBase, Priority, Register, Rule, Set, SetElement, SetKeyType,
            Transaction,
        },
        types::route::RouteType,
    },
};

use crate::kernel_files::KernelFiles;

const TABLE: &str = "gleaner";
/// More hops than any path on the internet has, and 24 fewer than Linux's default.
const JOB_TTL: u8 = 40;
const DNS_PORT: u16 = 53;
const ICMPV6: u8 = 58;

/// What differs between IPv4 and IPv6.
struct IpVersion {
    family: Family,
    key_type: SetKeyType,
    source: PacketField,
    destination: PacketField,
    ttl_offset: u32,
}

const IP_VERSIONS: [IpVersion; 2] = [
    IpVersion {
        family: Family::Ip,
        key_type: SetKeyType::Ipv4Addr,
        source: PacketField::Ip4Saddr,
        destination: PacketField::Ip4Daddr,
        ttl_offset: 8,
    },
    IpVersion {
        family: Family::Ip6,
        key_type: SetKeyType::Ipv6Addr,
        source: PacketField::Ip6Saddr,
        destination: PacketField::Ip6Daddr,
        ttl_offset: 7,
    },
];

/// Gives the pod's packets the TTL that the rules require. It must be called first.
pub async fn lower_default_ttl() -> anyhow::Result<()> {
    let links = Connection::<Route>::new()?.get_links().await?;
    let names = links.iter().filter_map(|link| link.name());
    let for_ipv6 = names.map(|name| format!("sys/net/ipv6/conf/{name}/hop_limit"));
    let proc = KernelFiles::mount("proc")?;
    for setting in for_ipv6.chain(["sys/net/ipv4/ip_default_ttl".to_owned()]) {
        match proc.open_for_writing(&setting) {
            // IPv6 is turned off.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            file => file?.write_all(JOB_TTL.to_string().as_bytes())?,
        }
    }
    Ok(())
}

/// Replaces the pod's rules in one transaction. `pods` are the addresses of the job's own pods.
pub async fn apply(pods: &[IpAddr], desktop: &[IpAddr]) -> nlink::Result<()> {
    let kernel = Connection::<Nftables>::new()?;
    // A table can be deleted only if it exists.
    let emptied =
        kernel.transaction().add_table(TABLE, Family::Inet).del_table(TABLE, Family::Inet);
    let mut changes = emptied.add_table(TABLE, Family::Inet);
    for version in &IP_VERSIONS {
        changes = version.add_set(changes, "pods", pods);
        changes = version.add_set(changes, "desktop", desktop);
    }
    let chains = [("input", FilterHook::Input, input()), ("output", FilterHook::Output, output())];
    for (name, hook, rules) in chains {
        let base = BaseChain::filter(hook, Priority::Filter);
        changes = changes.add_chain(Chain::new(TABLE, name)?.family(Family::Inet).base(base));
        changes = rules.into_iter().fold(changes, Transaction::add_rule);
    }
    changes.commit(&kernel).await
}

fn input() -> Vec<Rule> {
    let rule = || Rule::new(TABLE, "input").family(Family::Inet);
    let mut rules = vec![rule().match_iif(INTERFACE).accept(), rule().match_iif("lo").accept()];
    // A program may choose the pod's own address rather than that of the private network.
    rules.extend(
        IP_VERSIONS.iter().map(|ip| rule().match_in_set(ip.source, &ip.set("pods")).accept()),
    );
    rules.push(rule().match_udp_dport(VXLAN_PORT).drop());
    rules.push(accept_replies(rule()));
    rules.extend(IP_VERSIONS.iter().map(|ip| refuse(ip.match_ttl(rule(), CmpOp::Lte))));
    rules
}

fn output() -> Vec<Rule> {
    let rule = || Rule::new(TABLE, "output").family(Family::Inet);
    let mut rules = vec![
        rule().match_oif(INTERFACE).accept(),
        rule().match_oif("lo").accept(),
        // Neighbour discovery works only with a hop limit of 255.
        rule().match_l4proto(ICMPV6).accept(),
    ];
    rules.extend(IP_VERSIONS.iter().map(|ip| refuse(ip.match_ttl(rule(), CmpOp::Gt))));
    rules.push(accept_replies(rule()));
    // A node-local DNS cache has one of the desktop's addresses.
    rules.push(rule().match_udp_dport(DNS_PORT).accept());
    rules.push(rule().match_tcp_dport(DNS_PORT).accept());
    rules.extend(
        IP_VERSIONS
            .iter()
            .map(|ip| refuse(rule().match_in_set(ip.destination, &ip.set("desktop")))),
    );
    // The desktop would receive these too.
    let to_many = [RouteType::Broadcast, RouteType::Multicast];
    rules.extend(to_many.map(|kind| rule().match_fib_type(FibFlags::DADDR, kind).drop()));
    rules
}

fn accept_replies(rule: Rule) -> Rule {
    rule.match_ct_state(CtState::ESTABLISHED | CtState::RELATED).accept()
}

/// The sender gets an error at once, and need not wait for a timeout.
fn refuse(rule: Rule) -> Rule {
    rule.reject_icmpx(IcmpxCode::AdminProhibited)
}

impl IpVersion {
    /// Returns the name of this version's set of addresses.
    fn set(&self, name: &str) -> String {
        format!("{name}_{}", self.family.name())
    }

    fn add_set(&self, changes: Transaction, name: &str, addresses: &[IpAddr]) -> Transaction {
        let set = Set::new(TABLE, &self.set(name)).family(Family::Inet);
        let set = set.key_type(self.key_type.clone());
        let element = |address: &IpAddr| match (*address, self.family) {
            (IpAddr::V4(address), Family::Ip) => Some(SetElement::ipv4(address)),
            (IpAddr::V6(address), Family::Ip6) => Some(SetElement::ipv6(address)),
            _ => None,
        };
        let elements: Vec<_> = addresses.iter().filter_map(element).collect();
        // A netlink attribute holds at most 64 KiB.
        let add = |changes: Transaction, some| changes.add_set_elements(&set, some);
        elements.chunks(1000).fold(changes.add_set(set.clone()), add)
    }

    /// Matches the packets of this version whose TTL compares to [`JOB_TTL`] as `op` says.
    fn match_ttl(&self, rule: Rule, op: CmpOp) -> Rule {
        let (base, offset) = (PayloadBase::Network, self.ttl_offset);
        rule.then(Match::eq(Field::NfProto, self.family as u8))
            .expr(Expr::Payload { dreg: Register::R0, base, offset, len: 1 })
            .expr(Expr::Cmp { sreg: Register::R0, op, data: vec![JOB_TTL] })
    }
}
