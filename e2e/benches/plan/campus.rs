//! Seeded campuses and queues of any size.

use std::{collections::BTreeMap, sync::Arc};

use fastrand::Rng;
use gleaner_planner::{
    Access, HostId, Lender, Level, Limits, Namespace, Offer, Request, Span, Speed,
};
use gleaner_units::{Credits, Duration, Hazard, Instant, Quantity, Steps, Tariff};

const HOUR: i64 = 3600;
const DAYS: i64 = 28;
const ROOM: usize = 40;
const BUILDING: usize = 400;
const NAMESPACES: u64 = 100;

/// Switches of 20, rooms of 40, buildings of 400 and sites of 2,000. Rooms differ in speed.
pub fn offers(hosts: usize, has_hours: bool) -> Vec<Offer> {
    let mut random = Rng::with_seed(1);
    let mut room = |_| {
        let always = || [Span { from: Instant::from_unix(0), until: Instant::NEVER }].into();
        (
            if has_hours { hours(&mut random) } else { always() },
            Speed::from_gflops(random.u32(100..300).into()),
        )
    };
    let rooms: Vec<_> = (0..hosts.div_ceil(ROOM)).map(&mut room).collect();
    let offer = |host: usize| {
        let (windows, speed) = rooms[host / ROOM].clone();
        let place = [2000, BUILDING, ROOM, 20].map(|size| Some((host / size).to_string())).into();
        Offer { place, speed, windows, ..Offer::default() }
    };
    (0..hosts).map(offer).collect()
}

/// Open but for two classes of one to three hours on each weekday, at times of the room's own.
fn hours(random: &mut Rng) -> Arc<[Span]> {
    let mut edges = vec![0];
    for day in (0..DAYS).filter(|day| day % 7 < 5) {
        for first_hour in [8, 14] {
            let start = (day * 24 + first_hour) * HOUR + random.i64(0..8) * HOUR / 4;
            edges.extend([start, start + random.i64(1..=3) * HOUR]);
        }
    }
    edges.push(DAYS * 24 * HOUR);
    let span = |edges: &[i64]| Span {
        from: Instant::from_unix(edges[0]),
        until: Instant::from_unix(edges[1]),
    };
    edges.chunks(2).map(span).collect()
}

/// Of 1 to 64 hosts, as many in each doubling, for any number of minutes from 15 to 480.
/// With `within`, a quarter of those that fit in a room must keep to one.
pub fn requests(within: bool) -> impl Iterator<Item = Request> {
    let mut random = Rng::with_seed(2);
    std::iter::repeat_with(move || {
        let most = 1_usize << random.u8(0..=6);
        let hosts = random.usize(most / 2 + 1..=most);
        let is_confined = random.u8(0..4) == 0 && hosts <= ROOM && within;
        let request = Request::new(hosts, Duration::from_mins(random.u64(15..=480)));
        Request { within: is_confined.then_some(Level(2)), ..request }
    })
}

/// For each room, its hosts with their multiples of a hazard. From 08:00 to 18:00 on
/// weekdays a desktop is taken every 4 to 20 hours, and at other times hardly ever.
pub fn hazards(hosts: usize) -> Vec<(Hazard, Vec<(HostId, f64)>)> {
    let mut random = Rng::with_seed(4);
    let room = |first: usize| {
        let busy = 0.05 + 0.2 * random.f64();
        let rate = |hour: usize| {
            if hour < 5 * 24 && (8..18).contains(&(hour % 24)) { busy } else { 0.000_1 }
        };
        let hazard = Hazard::new(
            Instant::from_unix(0),
            (0..Hazard::STEPS_IN_A_WEEK).map(|step| rate(step / 4) / 4.0),
        );
        (
            hazard,
            (first..hosts.min(first + ROOM))
                .map(|host| (HostId(host), 0.5 + random.f64()))
                .collect(),
        )
    };
    (0..hosts).step_by(ROOM).map(room).collect()
}

#[derive(Default)]
pub struct Terms {
    pub access: Vec<(Namespace, Access)>,
    pub tariffs: BTreeMap<Lender, Tariff>,
}

/// Each namespace has a weight, an allowance and limits. Each building has a price by day, and a quarter of that by night.
pub fn terms(hosts: usize) -> Terms {
    let mut random = Rng::with_seed(5);
    let limits = Limits {
        hosts_per_job: Some(64),
        hosts_at_once: Some(hosts / 10),
        walltime: Some(Duration::from_hours(8)),
    };
    let access = |number| {
        let (weight, funds) = (random.u8(1..=4).into(), Some(Credits::from_number(1e6)));
        (
            Namespace(number),
            Access { limits: Steps::always(limits), weight, funds, ..Access::default() },
        )
    };
    let access = (0..NAMESPACES).map(access).collect();
    let tariff = |building| {
        let price = random.u64(1..=5) * 1000;
        let day = |day| {
            [(7, price), (19, price / 4)].map(|(hour, price)| {
                (Instant::from_unix((day * 24 + hour) * HOUR), Credits::from_thousandths(price))
            })
        };
        (Lender(building as u64), (-1..DAYS).flat_map(day).collect())
    };
    Terms { access, tariffs: (0..hosts.div_ceil(BUILDING)).map(tariff).collect() }
}

pub fn put_under_terms(offers: &mut [Offer], requests: &mut [Request]) {
    for (host, offer) in offers.iter_mut().enumerate() {
        offer.lender = Some(Lender((host / BUILDING) as u64));
        offer.capacity.insert("cpu".to_owned(), Quantity::from_whole(8));
    }
    for (number, request) in (0..).zip(requests) {
        request.namespace = Namespace(number % NAMESPACES);
    }
}
