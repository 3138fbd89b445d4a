//! Rounds the nearest deadline and budget that a status reports, so that they do not cause a write every second.

use gleaner_common::clock::{instant, time};
use gleaner_crds::{StartEstimate, Written};
use gleaner_planner::Shortfall;
use gleaner_units::{Credits, Duration, Instant};

use crate::request::Request;

const MINUTE: Duration = Duration::from_mins(1);
/// A sweep's reported nearest budget is kept while it is at most this many times the current estimate.
const SLACK: f64 = 1.2;
/// A sweep's cost is only an estimate, so its nearest budget is raised by this factor.
const MARGIN: f64 = 1.05;

/// Sets the nearest deadline and budget that the request could meet. `charged` is what it has cost so far.
/// A figure that the status reports already is kept while it is still enough and close.
pub fn with_shortfall(
    estimate: StartEstimate,
    request: Request<'_>,
    Shortfall { finish, cost }: Shortfall,
    charged: Credits,
    now: Instant,
) -> StartEstimate {
    let reported = request.cluster.status.as_ref().map(|status| &status.estimate);
    let nearest_deadline = finish.map(|finish| {
        let slack = MINUTE + MINUTE + Duration::from_secs(finish.since(now).as_secs() / 10);
        let reported = reported.and_then(|it| it.nearest_deadline.as_ref()).map(instant);
        let reported = reported.filter(|it| (finish..finish + slack).contains(it));
        time(reported.unwrap_or((finish + MINUTE).next(MINUTE)))
    });
    let budget = request.demand.budget.map_or(Credits::MAX, |budget| budget.0);
    let needed = cost.map(|cost| charged + cost).filter(|&needed| needed > budget);
    let nearest_budget = needed.map(|needed| {
        if !request.is_sweep() {
            return Written(needed);
        }
        let reported = reported.and_then(|it| it.nearest_budget);
        let reported = reported.filter(|it| (needed..needed.scaled(SLACK)).contains(&it.0));
        reported.unwrap_or(Written(needed.scaled(MARGIN)))
    });
    StartEstimate { nearest_deadline, nearest_budget, ..estimate }
}
