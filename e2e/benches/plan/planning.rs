//! Promising every job of a queue a start.

use std::{fmt::Write, fs, time::Duration};

use gleaner_e2e::{slurm, verdict};
use gleaner_planner::{HostId, Offer, Planner, Request, Rules, State, Ticket};
use gleaner_units::{Hazard, Instant};

use crate::{
    campus::{self, Terms},
    median, timed,
};

pub const SIZE: usize = 10_000;
const ROUNDS: usize = 5;
const ARRIVALS: usize = 1000;

fn ticket(number: usize) -> Ticket {
    Ticket { arrived: Instant::from_unix(0), sequence: number as u64 }
}

/// From the offers to the whole plan: the median time, and how many jobs start at once.
pub fn plan(
    offers: &[Offer],
    hazards: &[(Hazard, Vec<(HostId, f64)>)],
    requests: &[Request],
) -> (Duration, usize, Planner) {
    plan_under(&Terms::default(), offers, hazards, requests)
}

fn plan_under(
    terms: &Terms,
    offers: &[Offer],
    hazards: &[(Hazard, Vec<(HostId, f64)>)],
    requests: &[Request],
) -> (Duration, usize, Planner) {
    let (promised_work, is_fair) =
        (gleaner_units::Duration::from_secs(u64::MAX), !terms.access.is_empty());
    let rules = Rules { promised_work, is_fair, ..Rules::DEFAULT };
    let round = || {
        timed(|| {
            let mut planner = Planner::new(rules, offers.to_vec(), Instant::from_unix(0));
            planner.set_tariffs(&terms.tariffs);
            for (namespace, access) in &terms.access {
                planner.set_access(*namespace, access.clone());
            }
            for (hazard, scales) in hazards {
                planner.set_hazard(hazard, scales.iter().copied());
            }
            for (number, request) in requests.iter().enumerate() {
                planner.submit(ticket(number), request.clone());
            }
            (planner.plan().len(), planner)
        })
    };
    let mut times: Vec<_> = (1..ROUNDS).map(|_| round().0).collect();
    let (time, (started, planner)) = round();
    times.push(time);
    let promised =
        (0..requests.len()).filter(|&number| planner.state(ticket(number)) == Some(&State::Booked));
    assert_eq!(started + promised.count(), requests.len(), "a job has no promise");
    (median(times), started, planner)
}

pub fn large() {
    at_scale("topology and hours", &[], campus::requests(true));
}

pub fn wary() {
    let wary = |request| Request { max_risk: Request::MAX_RISK, ..request };
    at_scale(
        "topology, hours and a forecast",
        &campus::hazards(SIZE),
        campus::requests(true).map(wary),
    );
}

/// The same plan with and without namespaces and prices.
pub fn priced() {
    let (mut offers, terms) = (campus::offers(SIZE, true), campus::terms(SIZE));
    let mut queue: Vec<_> = campus::requests(true).take(SIZE + SIZE / 10).collect();
    let (plain, ..) = plan(&offers, &[], &queue);
    println!("\nThe plan for {} jobs on {SIZE} hosts", queue.len());
    println!("  with no policy and no price{plain:>28.1?}");
    campus::put_under_terms(&mut offers, &mut queue);
    let (time, ..) = plan_under(&terms, &offers, &[], &queue);
    let ratio = time.div_duration_f64(plain);
    println!(
        "  with {} namespaces and prices{time:>25.1?}  ratio {ratio:.2}, goal 2: {}",
        terms.access.len(),
        verdict(ratio <= 2.0)
    );
    for request in queue.iter_mut().step_by(10) {
        request.deadline = Some(Instant::from_unix(7 * 24 * 3600));
    }
    let (time, ..) = plan_under(&terms, &offers, &[], &queue);
    println!(
        "  and a deadline for every tenth job{time:>21.1?}  ratio {:.2}",
        time.div_duration_f64(plain)
    );
}

fn at_scale(
    name: &str,
    hazards: &[(Hazard, Vec<(HostId, f64)>)],
    mut requests: impl Iterator<Item = Request>,
) {
    // Enough start at once for as many again to be promised.
    let offers = campus::offers(SIZE, true);
    let queue: Vec<_> = requests.by_ref().take(SIZE + SIZE / 10).collect();
    let (time, started, mut planner) = plan(&offers, hazards, &queue);
    assert!(queue.len() - started >= SIZE);
    let mebibytes = peak_mebibytes();
    println!(
        "\n{} promised and {started} started jobs on {SIZE} hosts, with {name}",
        queue.len() - started
    );
    println!("  the plan    {time:>9.1?}  goal 1 s: {}", verdict(time.as_secs_f64() <= 1.0));
    println!("  peak memory {mebibytes:>5} MiB  goal 100 MiB: {}", verdict(mebibytes <= 100));

    let arrive = |(number, request)| {
        let (time, _) = timed(|| {
            planner.submit(ticket(number), request);
            planner.plan()
        });
        assert_ne!(planner.state(ticket(number)), Some(&State::Unschedulable));
        time
    };
    let times: Vec<_> = (queue.len()..).zip(requests).take(ARRIVALS).map(arrive).collect();
    let worst = *times.iter().max().expect("there were arrivals");
    println!(
        "  one arrival {:>9.1?}, the worst of {ARRIVALS} {worst:.1?}  goal 10 ms: {}",
        median(times),
        verdict(worst <= Duration::from_millis(10))
    );

    let selection = Some((0..SIZE).step_by(7).map(HostId).collect());
    let picky = Request { selection, ..queue[0].clone() };
    let (time, _) = timed(|| {
        planner.submit(ticket(usize::MAX), picky);
        planner.plan()
    });
    println!("  one whose new selector splits every class {time:.1?}");
    let (time, _) = timed(|| {
        planner.remove(ticket(0));
        planner.plan()
    });
    println!("  one early finish {time:.1?}");
}

/// Slurm is several times quicker when walltimes take only a few values.
pub fn beside_slurm() {
    let rounded = |request: Request| {
        let quarters = request.duration.as_secs().div_ceil(900).next_power_of_two();
        Request { duration: gleaner_units::Duration::from_mins(quarters * 15), ..request }
    };
    race("any walltime", campus::requests(false));
    race(
        "walltimes rounded up to 15m, 30m, 1h, 2h, 4h or 8h",
        campus::requests(false).map(rounded),
    );
}

fn race(name: &str, requests: impl Iterator<Item = Request>) {
    const SIZE: usize = 1000;
    let queue: Vec<_> = requests.take(SIZE).collect();
    let (ours, started, _) = plan(&campus::offers(SIZE, false), &[], &queue);

    let mut jobs = String::new();
    for request in &queue {
        writeln!(jobs, "{} {}", request.hosts.start(), request.duration.as_secs() / 60)
            .expect("it is a string");
    }
    let answer = slurm(&format!("backfill {SIZE}")).input(&jobs).ok();
    let [seconds, _, running, planned] = answer.split(' ').collect::<Vec<_>>()[..] else {
        panic!("Slurm: {answer}")
    };
    let theirs = Duration::from_secs_f64(seconds.parse().expect("it is a number"));
    let ratio = theirs.div_duration_f64(ours);
    println!("\nThe CPU time of a plan for {SIZE} jobs on {SIZE} hosts, with {name}");
    println!("  Gleaner {ours:>9.1?}, with {started} started and {} planned", SIZE - started);
    println!("  Slurm   {theirs:>9.1?}, with {running} started and {planned} planned");
    println!("  Slurm takes {ratio:.0} times as long.  goal 100: {}", verdict(ratio >= 100.0));
}

fn peak_mebibytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").expect("there is a /proc");
    let peak = status.lines().find_map(|line| {
        line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<u64>().ok()
    });
    peak.expect("the kernel gives the peak").div_ceil(1024)
}
