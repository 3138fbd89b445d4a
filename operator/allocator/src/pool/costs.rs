//! Prices a grant's hosts, quotes reservations, and reports deadlines and budgets that cannot be met.

use gleaner_common::{
    clock::{instant, time},
    wording::moment,
};
use gleaner_crds::{Grant, StartEstimate, VirtualCluster, Written};
use gleaner_planner::{Request, Shortfall};
use gleaner_protocol::api::Choice;
use gleaner_units::{Credits, Duration, Span};

use super::{Pool, requests::RequestCache};
use crate::{billing::Bill, request};

const MINUTE: Duration = Duration::from_mins(1);
/// A sweep's reported nearest budget is kept while it is at most this many times the current estimate.
const SLACK: f64 = 1.2;
/// A sweep's cost is only an estimate, so its nearest budget is raised by this factor.
const MARGIN: f64 = 1.05;

impl Pool {
    /// Returns the span that is paid for in advance, and a bill for each host. A standing cluster does not pay for lost hosts.
    pub fn bills(&self, cluster: &VirtualCluster, grant: &Grant) -> Option<(Span, Vec<Bill>)> {
        let ticket = request::ticket(cluster);
        let bill = |name: &String| {
            let host = *self
                .ids
                .get(name)
                .filter(|&&host| cluster.spec.job.is_some() || !self.planner.is_lost(host))?;
            Some(Bill {
                host: name.clone(),
                room: self.desktops[host.0].room.to_string(),
                rate: self.planner.rate(ticket, host)?,
                is_too_expensive: self.planner.is_too_expensive(ticket, host),
                earmarked: self.planner.earmarked(ticket)?,
            })
        };
        Some((self.planner.paid_for(ticket)?, grant.host_names.iter().filter_map(bill).collect()))
    }

    pub fn booked_cost(&self, cluster: &VirtualCluster) -> Option<Credits> {
        self.planner.booked_cost(request::ticket(cluster))
    }

    /// Returns the possible reservations for a job of this walltime. `cluster` is the reservation that the job would need.
    pub fn quote(
        &mut self,
        cluster: &VirtualCluster,
        walltime: Duration,
    ) -> Result<Vec<Choice>, String> {
        let request = request::request(cluster, &self.levels)?;
        let max_risk = cluster.spec.demand.max_risk.map_or(self.max_risk, |own| own.0);
        let usage = request.usage;
        let request = self.complete(cluster, request, || usage, &mut RequestCache::default());
        let choices = self.planner.quote(Request { walltime, max_risk, ..request });
        let limits = self.policy_inputs.rights(cluster).limits();
        let choice = |gleaner_planner::Choice { span, hosts, risk, cost }| {
            let most = limits.over(span).filter_map(|(_, limits)| limits.walltime);
            let walltime = most.fold(span.until.since(span.from), Duration::min);
            Choice {
                start: moment(span.from),
                finish: moment(span.from + walltime),
                hosts: hosts.try_into().unwrap_or(u32::MAX),
                walltime: walltime.to_string(),
                risk: risk.map(|risk| risk.rounded().to_string()),
                cost: cost.as_number(),
            }
        };
        let describe = |refusal| {
            let mut job = cluster.clone();
            job.spec.demand.walltime.0 = walltime;
            self.describe_refusal(&job, refusal).1
        };
        Ok(choices.map_err(describe)?.into_iter().map(choice).collect())
    }

    /// Returns the shortfall of a cluster that has hosts already.
    pub(super) fn shortfall_on(&self, cluster: &VirtualCluster) -> Shortfall {
        let ticket = request::ticket(cluster);
        if cluster.elastic().is_some() {
            return self.planner.shortfall(ticket);
        }
        let late = |deadline| {
            let began = self.policy_inputs.granted_at(cluster).unwrap_or(self.now);
            self.planner.finish(ticket, began).filter(|&end| end > instant(deadline))
        };
        Shortfall { finish: cluster.spec.demand.deadline.as_ref().and_then(late), cost: None }
    }

    /// Writes the nearest feasible deadline and budget into `prospect`.
    /// Figures that change every second are rounded up, and a reported figure is kept while it is still sufficient and close.
    pub(super) fn report_shortfall(
        &self,
        cluster: &VirtualCluster,
        Shortfall { finish, cost }: Shortfall,
        prospect: &mut StartEstimate,
    ) {
        let reported = cluster.status.as_ref().map(|status| &status.prospect);
        prospect.nearest_deadline = finish.map(|finish| {
            let too_far = finish
                + MINUTE
                + MINUTE
                + Duration::from_secs(finish.since(self.now).as_secs() / 10);
            let reported = reported.and_then(|it| it.nearest_deadline.as_ref()).map(instant);
            time(
                reported
                    .filter(|reported| (finish..too_far).contains(reported))
                    .unwrap_or((finish + MINUTE).next(MINUTE)),
            )
        });
        let budget = cluster.spec.demand.budget.map_or(Credits::MAX, |budget| budget.0);
        let needed = cost
            .map(|cost| self.policy_inputs.charged(cluster) + cost)
            .filter(|&needed| needed > budget);
        prospect.nearest_budget = needed.map(|needed| {
            let is_estimate = cluster.elastic().is_some();
            let reported = reported
                .and_then(|it| it.nearest_budget)
                .filter(|it| (needed..needed.scaled(SLACK)).contains(&it.0));
            if is_estimate {
                reported.unwrap_or(Written(needed.scaled(MARGIN)))
            } else {
                Written(needed)
            }
        });
    }
}
