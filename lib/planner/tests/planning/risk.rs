//! Planning by the forecast. Time 0 is a midnight.

use gleaner_planner::{Cause, HostFit, HostId, Kind, Outlook, Refusal, Request, Rules, Wait};
use gleaner_units::{Duration, Hazard, Percent};

use crate::campus::{Campus, Fate::*, at, campus, job, offers, on, ticket};

const HOUR: i64 = 3600;

/// So many hosts for so many hours, at a risk of at most 20%.
fn wary(hosts: usize, hours: u64) -> Request {
    Request { max_risk: Percent::from_whole(20), ..job(hosts, hours * 3600) }
}

impl Campus {
    /// Gives hosts their takings an hour, by the hour since time 0.
    fn foresee(&mut self, hosts: &[usize], rate: impl Fn(usize) -> f64) {
        let hazard =
            Hazard::new(at(0), (0..Hazard::STEPS_IN_A_WEEK).map(|step| rate(step / 4) / 4.0));
        self.planner.set_hazard(&hazard, hosts.iter().map(|&host| (HostId(host), 1.0)));
    }

    fn wait(&mut self, number: u64) -> Wait {
        match self.planner.outlook().remove(&ticket(number)) {
            Some(Outlook::Planned(wait)) => wait,
            other => panic!("{other:?}"),
        }
    }

    fn at_hour(&mut self, hour: i64) {
        self.planner.advance(at(hour * HOUR));
    }
}

fn by_day(hour: usize) -> f64 {
    if (8..18).contains(&(hour % 24)) { 0.5 } else { 0.0 }
}

/// Two hosts at nine in the morning, in a room that is busy by day.
fn morning() -> Campus {
    let mut campus = campus("a a");
    campus.foresee(&[0, 1], by_day);
    campus.at_hour(9);
    campus
}

#[test]
fn a_long_job_is_promised_the_evening_and_short_ones_fill_the_day() {
    let mut campus = morning();
    let short = Request { duration: Duration::from_mins(15), ..wary(1, 0) };
    assert_eq!(campus.ask([wary(2, 2), short]), [Promised(18 * HOUR), on(&[0])]);
    campus.finish(1, 10 * HOUR);
    assert_eq!(campus.fates([0]), [Promised(18 * HOUR)]);

    let Wait { risk, risk_now, .. } = campus.wait(0);
    assert_eq!([risk, risk_now], [0, 75].map(|risk| Some(Percent::from_whole(risk))));
    assert_eq!(campus.planner.explain(ticket(0)).unwrap(), [HostFit::Risky, HostFit::Risky]);
    campus.at_hour(18);
    assert_eq!(campus.fates([0]), [on(&[0, 1])]);
}

#[test]
fn a_job_with_no_promise_is_held_back_too_and_time_alone_starts_it() {
    let mut campus =
        Campus::new(Rules { promised_work: Duration::default(), ..Rules::DEFAULT }, offers("a a"));
    campus.foresee(&[0, 1], by_day);
    campus.at_hour(9);
    assert_eq!(campus.ask([wary(1, 2), wary(1, 2)]), [Promised(18 * HOUR), Estimated(18 * HOUR)]);
    let start = std::iter::repeat_with(|| {
        let next = campus.planner.next_review().unwrap();
        campus.planner.advance(next);
        (next, campus.planner.plan().len())
    });
    // A quarter of an hour at that rate is 11%, and half an hour is 21%.
    assert_eq!(start.take(100).find(|&(_, started)| started > 0), Some((at(18 * HOUR - 900), 2)));
}

#[test]
fn a_job_takes_the_safer_room_and_its_least_used_desktops_unless_it_heeds_no_risk() {
    let mut campus = campus("a a b b b");
    campus.foresee(&[0, 1], |_| 0.08);
    let quiet = Hazard::new(at(0), [0.002; Hazard::STEPS_IN_A_WEEK]);
    campus.planner.set_hazard(&quiet, [(HostId(2), 3.0), (HostId(3), 1.0), (HostId(4), 0.5)]);
    assert_eq!(campus.ask([wary(2, 1)]), [on(&[3, 4])]);
    campus.finish(0, 1);
    assert_eq!(campus.ask([job(2, 3600)]), [on(&[0, 1])]);
}

#[test]
fn what_earlier_jobs_used_of_their_walltimes_counts() {
    let mut campus = morning();
    campus.at_hour(24 + 5);
    let brief = Request { usage: [10, 20, 30, 30, 40].map(Percent::from_whole), ..wary(1, 8) };
    assert_eq!(campus.ask([wary(1, 8), brief]), [Promised((24 + 18) * HOUR), on(&[0])]);
}

#[test]
fn a_flexible_job_takes_only_as_many_hosts_as_are_safe() {
    let mut campus = campus("a a a a");
    campus.foresee(&[0, 1, 2, 3], |_| 0.1);
    assert_eq!(campus.ask([Request { hosts: 1..=4, ..wary(0, 1) }]), [on(&[0, 1])]);
}

#[test]
fn a_job_that_is_never_safe_runs_at_its_best_time() {
    let mut campus = campus("a");
    campus.foresee(&[0], |hour| if (120..130).contains(&hour) { 0.1 } else { 2.0 });
    assert_eq!(campus.ask([wary(1, 8)]), [Promised(120 * HOUR)]);
    assert_eq!(campus.wait(0).risk.map(Percent::rounded), Some(Percent::from_whole(49)));
    campus.at_hour(120);
    assert_eq!(campus.fates([0]), [on(&[0])]);
}

#[test]
fn where_every_time_is_as_bad_nothing_waits_not_even_behind_a_promise() {
    for rate in [0.5, 1000.0] {
        let mut campus = Campus::new(
            Rules { promised_work: Duration::default(), ..Rules::DEFAULT },
            offers("a a"),
        );
        campus.foresee(&[0, 1], |_| rate);
        let fates = campus.ask([wary(1, 8), wary(2, 8), wary(1, 4)]);
        assert_eq!(fates, [on(&[0]), Promised(8 * HOUR), on(&[1])]);
    }
}

#[test]
fn a_job_that_has_waited_a_week_takes_the_best_time_of_the_next_day() {
    let mut campus = campus("a");
    campus.foresee(&[0], |hour| match hour {
        20..28 => 0.1,
        120..130 => 0.0,
        _ => 2.0,
    });
    campus.at_hour(168);
    assert_eq!(campus.ask([wary(1, 8)]), [Promised(188 * HOUR)]);
}

#[test]
fn a_job_that_is_never_safe_does_not_wait_for_less_than_a_point_of_risk() {
    let mut campus = campus("a");
    campus.foresee(&[0], |hour| if hour < 3 { 0.045 } else { 0.037 });
    assert_eq!(
        campus.ask([Request { max_risk: Percent::from_whole(1), ..wary(1, 1) }]),
        [on(&[0])]
    );
}

#[test]
fn a_backlog_is_estimated_at_safe_times_however_long_it_is() {
    let mut campus = morning();
    campus.ask(std::array::from_fn::<_, 20, _>(|_| wary(2, 7)));
    for number in 0..20 {
        let Wait { start, risk, .. } = campus.wait(number);
        assert!(start >= at(18 * HOUR) && risk <= Some(Percent::from_whole(20)), "job {number}");
    }
}

#[test]
fn a_promise_of_a_best_time_stands_in_a_new_planner() {
    let bad = |hour| if (20..28).contains(&hour) { 0.05 } else { 2.0 };
    let mut before = campus("a");
    before.foresee(&[0], bad);
    assert_eq!(before.ask([wary(1, 8)]), [Promised(20 * HOUR)]);

    let mut campus = campus("a");
    campus.foresee(&[0], |hour| if (120..130).contains(&hour) { 0.0 } else { bad(hour) });
    campus.planner.resume(before.planner.save());
    assert_eq!(campus.ask([wary(1, 8)]), [Promised(20 * HOUR)]);
}

#[test]
fn no_job_waits_for_a_safe_time_that_comes_after_the_end() {
    let mut campus = morning();
    campus.planner.set_end(at(13 * HOUR));
    assert_eq!(campus.ask([wary(2, 2)]), [on(&[0, 1])]);
}

#[test]
fn risk_is_not_blamed_where_there_is_no_gap() {
    let mut campus = morning();
    campus.at_hour(16);
    assert_eq!(campus.ask([wary(2, 3), wary(2, 4)]), [Promised(18 * HOUR), Promised(21 * HOUR)]);
    assert_eq!([0, 1].map(|number| campus.wait(number).risk_now.is_some()), [true, false]);
}

#[test]
fn a_forecast_that_is_not_trusted_chooses_hosts_but_holds_nothing_back() {
    let mut campus = campus("a b");
    campus.foresee(&[0], |hour| if hour < 5 { 2.0 } else { 0.0 });
    campus.foresee(&[1], |hour| if hour < 5 { 0.5 } else { 0.0 });
    campus.planner.trust_forecast(false);
    assert_eq!(campus.ask([wary(1, 1), wary(1, 1)]), [on(&[1]), on(&[0])]);
    assert_eq!(campus.planner.risk(ticket(0)), None);
}

#[test]
fn a_promise_bears_a_slight_rise_in_risk_and_moves_for_a_sharp_one() {
    for (rate, start, cause) in [(0.05, 18, None), (0.5, 20, Some(Cause::Risk))] {
        let mut campus = morning();
        assert_eq!(campus.ask([wary(2, 2)]), [Promised(18 * HOUR)]);
        campus.foresee(&[0, 1], |hour| if (18..20).contains(&hour) { rate } else { by_day(hour) });
        campus.at_hour(10);
        assert_eq!(campus.fates([0]), [Promised(start * HOUR)]);
        assert_eq!(campus.planner.delay_cause(ticket(0)), cause);
    }
}

#[test]
fn a_promise_moves_up_when_the_risk_falls() {
    let mut campus = morning();
    campus.ask([wary(2, 2)]);
    campus.foresee(&[0, 1], |hour| if hour < 12 { by_day(hour) } else { 0.0 });
    campus.at_hour(10);
    assert_eq!(campus.fates([0]), [Promised(12 * HOUR)]);
}

#[test]
fn a_reservation_that_is_too_risky_is_told_a_safe_time() {
    let mut campus = morning();
    let kind = Kind::Reservation { start: at(10 * HOUR), is_confirmed: false };
    assert_eq!(campus.ask([Request { kind, ..wary(2, 2) }]), [Declined(Some(18 * HOUR))]);
    let refusal = Refusal::TooRisky { risk: Percent::from_whole(75) };
    assert_eq!(campus.planner.outlook()[&ticket(0)], Outlook::Refused(refusal));
}

#[test]
fn hosts_that_come_free_go_to_the_smallest_of_the_jobs_with_no_promise() {
    let mut campus = Campus::new(
        Rules { promised_work: Duration::default(), ..Rules::DEFAULT },
        offers("a a a"),
    );
    campus.hold(&[0, 1], 100);
    campus.hold(&[2], 1000);
    campus.ask([job(3, 50), job(2, 50), job(1, 60), job(1, 50)]);
    campus.finish(0, 10);
    assert_eq!(campus.fates([2, 3, 4, 5]), [Promised(1000), Estimated(70), on(&[1]), on(&[0])]);
}
