//! Prices, deadlines, budgets and quotes.

use std::collections::BTreeMap;

use gleaner_planner::{
    Access, Cause, HostId, Kind, Lender, Limits, Namespace, Offer, Outlook, Refusal, Request,
    Rules, Shortfall,
};
use gleaner_units::{Credits, Duration, Steps, Tariff};
use proptest::{collection::vec, prelude::*};

use crate::campus::{Campus, Fate::*, at, job, offers, on, resources, span, ticket};

fn credits(whole: u64) -> Credits {
    Credits::from_thousandths(1000 * whole)
}

/// In credits a second, for a host of one CPU.
fn tariff(steps: &[(i64, u64)]) -> Tariff {
    steps.iter().map(|&(from, price)| (at(from), credits(3600 * price))).collect()
}

fn lent(mut offers: Vec<Offer>, lenders: impl Iterator<Item = u64>, tariffs: &[Tariff]) -> Campus {
    for (offer, lender) in offers.iter_mut().zip(lenders) {
        (offer.lender, offer.capacity) = (Some(Lender(lender)), resources(&[("cpu", "1")]));
    }
    let mut campus = Campus::new(Rules::DEFAULT, offers);
    let tariffs: BTreeMap<_, _> = (0..).map(Lender).zip(tariffs.iter().cloned()).collect();
    campus.planner.set_tariffs(&tariffs);
    campus
}

/// Hosts 0 and 1 always cost 5. Hosts 2 and 3 cost 3, and 1 from second 1,000 to 2,000.
fn priced() -> Campus {
    let tariffs = [tariff(&[(0, 5)]), tariff(&[(0, 3), (1000, 1), (2000, 3)])];
    lent(offers("a a b b"), [0, 0, 1, 1].into_iter(), &tariffs)
}

fn by(deadline: i64, request: Request) -> Request {
    Request { deadline: Some(at(deadline)), ..request }
}

fn within(budget: u64, request: Request) -> Request {
    Request { budget: Some(credits(budget)), ..request }
}

fn shortfall(finish: Option<i64>, cost: Option<u64>) -> Shortfall {
    Shortfall { finish: finish.map(at), cost: cost.map(credits) }
}

fn funds(amount: u64) -> Access {
    Access { funds: Some(credits(amount)), ..Access::default() }
}

#[test]
fn a_standing_cluster_grows_by_the_hosts_that_its_funds_and_limits_allow() {
    let limits = Steps::always(Limits { hosts_at_once: Some(2), ..Limits::default() });
    let cases = [
        (Access::default(), on(&[0, 1, 2, 3])),
        (funds(1100), on(&[0, 2, 3])),
        (funds(599), on(&[3])),
        (Access { limits, ..Access::default() }, on(&[2, 3])),
    ];
    for (index, (access, fate)) in cases.into_iter().enumerate() {
        let mut campus = priced();
        campus.planner.set_access(Namespace(0), access);
        (0..3).for_each(|host| campus.login(host, 0));
        let cluster = Request { kind: Kind::Standing, hosts: 1..=4, ..job(1, 100) };
        assert_eq!(campus.ask([cluster]), [on(&[3])]);
        (0..3).for_each(|host| campus.set(host, None));
        campus.planner.plan();
        assert_eq!(campus.fates([0]), [fate], "case {index}");
    }
}

#[test]
fn a_replacement_needs_no_funds_and_does_not_grow_a_cluster() {
    let mut campus = priced();
    let cluster = Request { kind: Kind::Standing, hosts: 1..=4, ..job(1, 100) };
    assert_eq!(campus.ask([within(300, cluster)]), [on(&[2])]);
    // Only the expensive hosts are left.
    (2..4).for_each(|host| campus.login(host, 0));
    assert_eq!([campus.fates([0]), campus.fates([0])], [[on(&[0])], [on(&[0])]]);
}

#[test]
fn a_reservation_does_not_grow_past_its_confirmed_cost() {
    let mut campus = priced();
    (0..3).for_each(|host| campus.login(host, 0));
    let kind = Kind::Reservation { start: at(10), is_confirmed: false };
    assert_eq!(campus.ask([Request { kind, hosts: 1..=4, ..job(1, 100) }]), [Promised(10)]);
    (0..3).for_each(|host| campus.set(host, None));
    campus.planner.advance(at(10));
    campus.planner.plan();
    campus.planner.plan();
    assert_eq!(campus.planner.grant_of(ticket(0)).unwrap().leases.len(), 1);
}

#[test]
fn a_deadline_buys_the_cheapest_hours_and_a_budget_the_soonest() {
    let too_dear = Refusal::TooExpensive { cost: credits(100), finish: None };
    let cases = [
        (job(2, 100), on(&[2, 3])),
        (by(5000, job(2, 100)), Promised(1000)),
        (by(1050, job(2, 100)), Promised(950)),
        (by(900, job(3, 100)), on(&[0, 2, 3])),
        (by(50, job(2, 100)), on(&[2, 3])),
        (within(300, job(1, 100)), on(&[2])),
        (within(200, job(1, 100)), Promised(950)),
        (within(700, Request { hosts: 1..=4, ..job(1, 100) }), on(&[2, 3])),
        (within(99, job(1, 100)), Refused(too_dear)),
    ];
    for (index, (request, fate)) in cases.into_iter().enumerate() {
        assert_eq!(priced().ask([request]), [fate], "case {index}");
    }
}

#[test]
fn where_both_cannot_be_met_the_budget_holds_and_the_nearest_of_each_is_named() {
    let mut campus = priced();
    assert_eq!(campus.ask([by(500, within(200, job(1, 100)))]), [Promised(950)]);
    let Outlook::Planned(wait) = &campus.planner.outlook()[&ticket(0)] else { panic!() };
    assert_eq!((wait.cost, wait.shortfall), (credits(200), shortfall(Some(1050), Some(300))));
}

#[test]
fn funds_go_to_the_oldest_and_no_later_job_spends_a_promises() {
    let mut campus = priced();
    campus.planner.set_access(Namespace(0), funds(450));
    let fates = campus.ask([by(5000, job(2, 100)), job(1, 80), job(1, 80)]);
    assert!(
        matches!(fates, [Promised(1000), On(_), Refused(Refusal::TooExpensive { .. })]),
        "{fates:?}"
    );

    campus.planner.set_access(Namespace(0), funds(0));
    assert!(matches!(campus.fates([0, 1]), [Refused(Refusal::TooExpensive { .. }), On(_)]));
    assert_eq!(campus.planner.delay_cause(ticket(0)), Some(Cause::Money));
    campus.planner.set_access(Namespace(0), funds(1000));
    assert!(matches!(campus.fates([0, 2]), [Promised(1000), On(_)]));
}

#[test]
fn a_quote_goes_from_soonest_to_cheapest_and_its_price_buys_a_reservation() {
    let mut campus = priced();
    campus.hold(&[2], 400);
    campus.planner.plan();
    let choices = campus.planner.quote(job(2, 100)).unwrap();
    let seen: Vec<_> = choices.iter().map(|it| (it.span.from.as_unix(), it.cost)).collect();
    assert_eq!(seen, [(0, credits(800)), (400, credits(600)), (1000, credits(200))]);
    assert!(campus.planner.save().bookings.is_empty());

    let kind = Kind::Reservation { start: at(1000), is_confirmed: false };
    let reserve = |budget| within(budget, Request { kind, ..job(2, 100) });
    assert_eq!(campus.ask([reserve(199), reserve(200)]), [Declined(None), Promised(1000)]);
    assert_eq!(campus.planner.booked_cost(ticket(2)), Some(credits(200)));
    campus.finish(0, 1000);
    assert_eq!(campus.fates([2]), [on(&[2, 3])]);
}

/// It has 600 s of work for one host.
fn sweep() -> Request {
    let kind = Kind::Elastic { wanted: 9, gap: Duration::from_secs(10), is_starved: false };
    Request { kind, work_left: Some(Duration::from_secs(600)), ..job(1, 20) }
}

#[test]
fn a_sweep_takes_dearer_hosts_only_as_its_deadline_needs_and_its_budget_allows() {
    let fine = Shortfall::default();
    let cases = [
        (by(5000, sweep()), Promised(1000), fine),
        (by(5000, Request { work_left: None, ..sweep() }), on(&[2, 3]), fine),
        (
            by(0, Request { work_left: None, ..sweep() }),
            on(&[2, 3, 0, 1]),
            shortfall(Some(20), None),
        ),
        (within(250, Request { work_left: None, ..sweep() }), on(&[2, 3]), fine),
        (within(230, Request { work_left: None, ..sweep() }), on(&[2]), fine),
        (by(400, sweep()), on(&[2, 3]), fine),
        (by(200, sweep()), on(&[2, 3, 0, 1]), fine),
        (by(100, sweep()), on(&[2, 3, 0, 1]), shortfall(Some(150), None)),
        (within(2400, sweep()), on(&[2, 3, 0, 1]), fine),
        (within(2000, sweep()), on(&[2, 3]), fine),
        (within(700, sweep()), Promised(1000), fine),
        (by(200, within(2000, sweep())), on(&[2, 3]), shortfall(Some(300), Some(2400))),
    ];
    for (index, (request, fate, expected)) in cases.into_iter().enumerate() {
        let mut campus = priced();
        assert_eq!(campus.ask([request]), [fate], "case {index}");
        assert_eq!(campus.planner.shortfall(ticket(0)), expected, "case {index}");
    }
}

#[test]
fn a_sweep_that_falls_behind_spreads_and_one_that_is_ahead_finds_hosts_too_dear() {
    let mut campus = priced();
    campus.ask([by(400, sweep())]);
    campus.planner.advance(at(150));
    assert_eq!(campus.fates([0]), [on(&[2, 3, 0, 1])]);
    let grant = campus.planner.grant_of(ticket(0)).unwrap().clone();
    campus.planner.restore_grant(ticket(0), by(900, sweep()), &grant);
    campus.planner.plan();
    assert_eq!(
        [0, 2].map(|host| campus.planner.is_too_expensive(ticket(0), HostId(host))),
        [true, false]
    );
}

#[test]
fn a_sweep_counts_only_on_its_part_of_the_hosts_that_another_has() {
    let long = Request { work_left: Some(Duration::from_hours(1)), ..sweep() };
    for (rival, finish) in
        [(long, 300), (Request { work_left: Some(Duration::from_secs(80)), ..sweep() }, 160)]
    {
        let mut campus = priced();
        campus.ask([rival]);
        campus.ask([by(100, sweep())]);
        assert_eq!(campus.planner.shortfall(ticket(1)), shortfall(Some(finish), None));
    }
}

#[test]
fn work_that_can_stop_counts_its_breaks_against_its_deadline() {
    let nights = || {
        let windows = [span(100, 500), span(1000, 1400), span(2000, 2400), span(3000, 3400)].into();
        let offers = vec![Offer { windows, ..offers("a").remove(0) }];
        lent(offers, [0].into_iter(), &[tariff(&[(0, 3), (1000, 1)])])
    };
    let long = Request { longest: Duration::from_secs(600), ..job(1, 100) };
    // It needs two nights, and the break loses half of a stint.
    for (deadline, start, finish) in
        [(2250, 1000, None), (2249, 100, None), (1200, 100, Some(1250))]
    {
        let mut campus = nights();
        assert_eq!(campus.ask([by(deadline, long.clone())]), [Promised(start)]);
        let Outlook::Planned(wait) = &campus.planner.outlook()[&ticket(0)] else { panic!() };
        assert_eq!(wait.shortfall, shortfall(finish, None), "by {deadline}");
        campus.planner.advance(at(start));
        campus.planner.plan();
        assert_eq!(
            campus.planner.estimated_finish(ticket(0), at(start)),
            Some(at(if start == 100 { 1250 } else { 2250 }))
        );
    }
}

#[test]
fn a_reservation_waits_for_a_sweep_to_leave_the_hosts_that_it_was_quoted() {
    let mut campus = priced();
    assert_eq!(campus.ask([by(400, sweep())]), [on(&[2, 3])]);
    let kind = Kind::Reservation { start: at(0), is_confirmed: false };
    assert_eq!(campus.ask([within(300, Request { kind, ..job(1, 100) })]), [Promised(0)]);
    campus.planner.advance(at(2));
    (2..4).for_each(|host| campus.set(host, None));
    assert_eq!(campus.fates([1]), [on(&[3])]);
}

#[test]
fn a_sweep_takes_no_more_hosts_from_another_than_it_can_pay_for() {
    let mut campus = lent(offers(&"a ".repeat(8)), std::iter::repeat(0), &[tariff(&[(0, 1)])]);
    campus.ask([sweep()]);
    campus.ask([within(30, sweep())]);
    assert!(campus.planner.grant_of(ticket(0)).unwrap().leases.len() >= 6);
}

#[derive(Clone, Debug)]
struct Desktop {
    lender: u64,
    taken_until: i64,
    closed: (i64, i64),
}

fn desktop() -> impl Strategy<Value = Desktop> {
    (0..3_u64, prop_oneof![Just(0), 0..80_i64], 1..150_i64, 1..40_i64).prop_map(
        |(lender, taken_until, from, length)| Desktop {
            lender,
            taken_until,
            closed: (from, from + length),
        },
    )
}

/// Each lender's price in each stretch of 25 s.
fn prices() -> impl Strategy<Value = Vec<Vec<u64>>> {
    vec(vec(0..9_u64, 8), 3)
}

/// By start, the cost of the cheapest hosts that are free, added up second by second.
fn every_start(
    desktops: &[Desktop],
    prices: &[Vec<u64>],
    hosts: usize,
    seconds: i64,
) -> Vec<Option<u64>> {
    let cheapest = |start: i64| {
        let is_free = |it: &&Desktop| {
            it.taken_until <= start && (start + seconds <= it.closed.0 || it.closed.1 <= start)
        };
        let cost = |it: &Desktop| {
            let price = |second: i64| {
                prices[usize::try_from(it.lender).unwrap()]
                    [usize::try_from(second / 25).unwrap().min(7)]
            };
            (start..start + seconds).map(price).sum::<u64>()
        };
        let mut costs: Vec<_> = desktops.iter().filter(is_free).map(cost).collect();
        costs.sort_unstable();
        costs.get(..hosts).map(|costs| costs.iter().sum())
    };
    (0..250).map(cheapest).collect()
}

/// Its start and its cost.
fn planned(desktops: &[Desktop], prices: &[Vec<u64>], request: Request) -> Option<(i64, u64)> {
    let mut offers = offers(&"a ".repeat(desktops.len()));
    for (offer, Desktop { closed, .. }) in offers.iter_mut().zip(desktops) {
        offer.windows = [span(0, closed.0), span(closed.1, i64::MAX)].into();
    }
    let steps =
        |prices: &Vec<u64>| tariff(&(0..).step_by(25).zip(prices.clone()).collect::<Vec<_>>());
    let tariffs: Vec<_> = prices.iter().map(steps).collect();
    let mut campus = lent(offers, desktops.iter().map(|it| it.lender), &tariffs);
    for (host, desktop) in desktops.iter().enumerate() {
        campus.hold(&[host], desktop.taken_until);
    }
    for host in (0..desktops.len()).filter(|&host| desktops[host].taken_until == 0) {
        campus.finish(host as u64, 0);
    }
    let (own, paid) =
        (ticket(desktops.len() as u64), span(0, request.duration.as_secs().cast_signed()));
    let (start, cost) = match campus.ask([request]) {
        [Promised(start)] => (start, campus.planner.booked_cost(own)?),
        [On(hosts)] => {
            let rates = hosts.into_iter().filter_map(|host| campus.planner.rate(own, HostId(host)));
            (0, rates.map(|rate| rate.tariff.cost(rate.cpus, paid)).sum())
        }
        _ => return None,
    };
    Some((start, cost.thousandths() / 1000))
}

proptest! {
    #![proptest_config(crate::seeded(1000))]

    #[test]
    fn the_cost_under_a_deadline_is_within_two_per_cent_of_an_exhaustive_searchs(
        (desktops, prices) in (vec(desktop(), 3..7), prices()),
        (hosts, seconds, last) in (1..4_usize, 1..60_u64, 0..200_usize),
    ) {
        let costs = every_start(&desktops, &prices, hosts, seconds.cast_signed());
        let request = by((last as u64 + seconds).cast_signed(), job(hosts, seconds));
        let (start, cost) = planned(&desktops, &prices, request).unwrap();
        let start = usize::try_from(start).unwrap();
        if let Some(least) = costs[..=last].iter().flatten().min() {
            prop_assert!(start <= last && 100 * cost <= 102 * least, "{cost} at {start}, for {least}");
        } else {
            prop_assert_eq!(Some(start), costs.iter().position(Option::is_some));
        }
    }

    #[test]
    fn a_budget_is_kept_at_the_first_second_that_it_can_be(
        (desktops, prices) in (vec(desktop(), 3..7), prices()),
        (hosts, seconds, each) in (1..4_usize, 1..60_u64, 0..6_u64),
    ) {
        let (costs, budget) = (every_start(&desktops, &prices, hosts, seconds.cast_signed()), each * seconds * hosts as u64);
        let first = costs.iter().position(|cost| cost.is_some_and(|cost| cost <= budget));
        let found = planned(&desktops, &prices, within(budget, job(hosts, seconds)));
        prop_assert_eq!(found.map(|it| usize::try_from(it.0).unwrap()), first);
        prop_assert!(found.is_none_or(|it| it.1 <= budget));
    }
}
