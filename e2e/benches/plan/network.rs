//! The model of a large network, and a plan on it.

use fastrand::Rng;
use gleaner_e2e::verdict;
use gleaner_network::{Desktop, Layout, Model, Reading, peers};
use gleaner_planner::{Absence, Grade, HostId, NetworkAttachment, Offer, Request, Ticket};
use gleaner_units::{Bandwidth, Duration, Instant, Latency, Link};

use crate::{
    campus,
    planning::{SIZE, plan},
    timed,
};

const ROOM: usize = 2;

pub fn measured() {
    let mut offers = campus::offers(SIZE, true);
    let mut queue: Vec<_> = campus::requests(true).take(SIZE + SIZE / 10).collect();
    let (plain, ..) = plan(&offers, &[], &queue);
    let (desktops, layout) =
        (readings(&offers), Layout { room: ROOM, is_measuring: true, ..Layout::default() });
    let (modelling, model) = timed(|| (peers(&desktops), Model::of(&desktops, &layout)).1);
    let attachments: Vec<_> =
        desktops.iter().map(|desktop| &model.attachments[&desktop.name]).collect();
    for (offer, it) in offers.iter_mut().zip(&attachments) {
        offer.network = NetworkAttachment {
            port: Grade::of(it.port),
            is_slow: it.is_slow,
            uplinks: it.uplinks.clone(),
        };
    }
    println!("\nThe plan for {} jobs on {SIZE} hosts", queue.len());
    println!("  with nothing measured{plain:>40.1?}");
    let report = |name: &str, queue: &[Request]| {
        let (time, ..) = plan(&offers, &[], queue);
        println!("  {name:52}{time:>9.1?}  goal 1 s: {}", verdict(time.as_secs() < 1));
    };
    report("on the measured network", &queue);

    let link = Link {
        latency: Some(Latency::from_micros(1000)),
        bandwidth: Some(Bandwidth::from_megabits(500)),
    };
    let selection =
        Some((0..SIZE).filter(|&it| attachments[it].port.meets(link)).map(HostId).collect());
    for request in queue.iter_mut().step_by(10) {
        (request.link, request.selection) = (link, selection.clone());
    }
    report("and a latency and a bandwidth for every tenth job", &queue);
    for request in queue.iter_mut().skip(5).step_by(100) {
        request.bisection = Some(Bandwidth::from_megabits(500));
    }
    report("and a bisection for every hundredth", &queue);
    let (.., mut planner) = plan(&offers, &[], &queue[..SIZE / 20]);
    let waking = Duration::from_secs(30);
    for host in planner.unneeded_hosts() {
        planner.set_absence(host, Some(Absence::Asleep { waking }));
    }
    for (sequence, request) in (0..).zip(&queue).skip(SIZE / 20) {
        planner.submit(Ticket { arrived: Instant::from_unix(0), sequence }, request.clone());
    }
    let ((planning, _), (calling, hosts_to_wake)) =
        (timed(|| planner.plan()), timed(|| planner.hosts_to_wake()));
    println!(
        "  The last, with all asleep that 500 jobs leave: {planning:.1?}, and {calling:.1?} to call {}.",
        hosts_to_wake.len()
    );
    println!("  Its peers and its model take {modelling:.1?}.");
}

/// One port in a hundred has fallen back. One room in ten has a narrow uplink, and each level adds to the latency.
fn readings(offers: &[Offer]) -> Vec<Desktop> {
    let mut random = Rng::with_seed(6);
    let ports: Vec<u64> =
        offers.iter().map(|_| if random.u8(..100) == 0 { 94 } else { 940 }).collect();
    let desktop = |(offer, number): (&Offer, u32)| Desktop {
        name: format!("desk-{number}"),
        labels: offer.place.clone(),
        address: Some(std::net::Ipv4Addr::from(number).into()),
        ..Desktop::default()
    };
    let mut desktops: Vec<_> = offers.iter().zip(0..).map(desktop).collect();
    for (index, peers) in peers(&desktops).into_iter().enumerate() {
        let reading = |peer: usize| {
            let apart =
                offers[index].place.iter().zip(&offers[peer].place).filter(|(a, b)| a != b).count()
                    as u64;
            let is_narrow = |host: usize| {
                apart > 1
                    && offers[host].place[ROOM].as_ref().is_some_and(|room| room.ends_with('7'))
            };
            let megabits = ports[index]
                .min(ports[peer])
                .min(if is_narrow(index) || is_narrow(peer) { 200 } else { 940 });
            let latency = Latency::from_micros(150 + 250 * apart + random.u64(..50));
            Reading {
                peer: format!("desk-{peer}"),
                latency,
                bandwidth: Some(Bandwidth::from_megabits(megabits)),
            }
        };
        desktops[index].readings = peers.into_iter().map(reading).collect();
    }
    desktops
}
