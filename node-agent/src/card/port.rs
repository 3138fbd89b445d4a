//! The desktop's own link to the network.

use std::{fs, net::Ipv4Addr, path::Path};

use gleaner_units::Quantity;
use ipnet::Ipv4Net;

#[derive(Debug, Default, PartialEq)]
pub struct Port {
    /// In bits a second.
    pub speed: Option<Quantity>,
    pub subnet: Option<Ipv4Net>,
    pub hardware_address: Option<String>,
}

struct Route<'a> {
    link: &'a str,
    to: Ipv4Net,
    gateway: Ipv4Addr,
    metric: u32,
}

impl Port {
    pub fn find(sys: &Path) -> Self {
        Self::of(&fs::read_to_string("/proc/net/route").unwrap_or_default(), &sys.join("class/net"))
    }

    /// Describes the interface of the preferred default route. With no default route, it uses the route with the lowest metric.
    fn of(routes: &str, links: &Path) -> Self {
        let routes: Vec<_> = routes.lines().skip(1).filter_map(Route::read).collect();
        let Some(main_route) =
            routes.iter().min_by_key(|route| (route.to.prefix_len() > 0, route.metric))
        else {
            return Self::default();
        };
        let read = |name| {
            Some(fs::read_to_string(links.join(main_route.link).join(name)).ok()?.trim().to_owned())
        };
        let is_own = |route: &&Route<'_>| {
            let holds_gateway =
                main_route.gateway.is_unspecified() || route.to.contains(&main_route.gateway);
            route.link == main_route.link
                && route.gateway.is_unspecified()
                && holds_gateway
                && (1..32).contains(&route.to.prefix_len())
        };
        // A wireless link reports no speed, and a link of unknown speed reports -1.
        let megabits = read("speed").and_then(|speed| speed.parse::<u64>().ok());
        Self {
            speed: megabits.map(|it| Quantity::from_whole(it.saturating_mul(1_000_000))),
            subnet: routes.iter().find(is_own).map(|route| route.to),
            hardware_address: read("address").filter(|address| (1..=64).contains(&address.len())),
        }
    }
}

impl<'a> Route<'a> {
    /// Parses a line of `/proc/net/route`, where an address is a hexadecimal number in native byte order.
    fn read(line: &'a str) -> Option<Self> {
        let columns: Vec<_> = line.split_whitespace().collect();
        let address = |column: usize| {
            Some(Ipv4Addr::from(u32::from_str_radix(columns.get(column)?, 16).ok()?.to_ne_bytes()))
        };
        let to = Ipv4Net::with_netmask(address(1)?, address(7)?).ok()?;
        Some(Self { link: columns[0], to, gateway: address(2)?, metric: columns[6].parse().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_is_that_of_the_preferred_default_route() {
        let links = tempfile::tempdir().unwrap();
        for (link, speed) in [("cni0", "10000\n"), ("eno1", "1000\n"), ("ens3", "-1\n")] {
            fs::create_dir(links.path().join(link)).unwrap();
            fs::write(links.path().join(link).join("speed"), speed).unwrap();
        }
        fs::write(links.path().join("eno1/address"), "02:00:00:00:00:01\n").unwrap();
        let port = |metric| {
            let routes = format!(
                "Iface Destination Gateway Flags RefCnt Use Metric Mask\n\
                 cni0 00002A0A 00000000 0001 0 0 0 00FFFFFF\n\
                 ens3 00000000 0100A8C0 0003 0 0 {metric} 00000000\n\
                 eno1 00000000 0100A8C0 0003 0 0 100 00000000\n\
                 eno1 0000FEA9 00000000 0001 0 0 1000 0000FFFF\n\
                 eno1 0000A8C0 00000000 0001 0 0 100 00FEFFFF\n"
            );
            Port::of(&routes, links.path())
        };
        let (speed, subnet) = ("1G".parse().ok(), "192.168.0.0/23".parse().ok());
        assert_eq!(
            port(600),
            Port { speed, subnet, hardware_address: Some("02:00:00:00:00:01".into()) }
        );
        assert_eq!(port(50), Port::default());
    }
}
