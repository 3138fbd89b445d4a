//! Turns the planner's outlook for a waiting request into a decision.

use gleaner_common::clock::time;
use gleaner_crds::{StartEstimate, Written};
use gleaner_planner::{Outlook, Refusal, Shortfall, State, Wait};
use gleaner_units::{Instant, Link, Span};
use kube::ResourceExt;

use crate::{
    decision::{ClusterProblem, Decision, NetworkLack, Obstacle, Shortage, Violation},
    estimate::with_shortfall,
    host_filter::HostFilter,
    host_view::{HostView, Lending},
    pool::Pool,
    request::Request,
};

pub fn decision(pool: &Pool, request: Request<'_>, outlook: Outlook) -> Decision {
    match (outlook, pool.planner.state(request.ticket)) {
        (Outlook::Planned(wait), _) => planned(pool, request, wait),
        (Outlook::Refused(refusal), Some(&State::Declined { earliest })) => {
            let is_about_time = earliest.is_some()
                && !matches!(refusal, Refusal::TooRisky { .. } | Refusal::TooExpensive { .. });
            let obstacle = if is_about_time {
                Obstacle::NotFreeThen
            } else {
                obstacle(pool, request, refusal)
            };
            Decision::Refused { obstacle, earliest }
        }
        (Outlook::Refused(refusal), _) => {
            let mut shortfall = Shortfall::default();
            if let Refusal::TooExpensive { cost, finish } = refusal {
                let whole = pool.planner.shortfall(request.ticket);
                shortfall.finish = finish.or(whole.finish);
                shortfall.cost = whole.cost.max(Some(cost));
            }
            let charged = pool.policy_inputs.charged(request);
            let estimate = StartEstimate::default();
            let estimate = with_shortfall(estimate, request, shortfall, charged, pool.now);
            Decision::Waiting(obstacle(pool, request, refusal), estimate)
        }
    }
}

fn planned(pool: &Pool, request: Request<'_>, wait: Wait) -> Decision {
    if wait.start >= pool.rules.end {
        return Decision::waiting(Obstacle::StandingCluster(ClusterProblem::EndsFirst));
    }
    let estimate = StartEstimate {
        planned_start: Some(time(wait.start)),
        promised_start: wait.is_promised.then(|| time(wait.start)),
        ..pool.estimate_of_risk(request, wait.risk)
    };
    let charged = pool.policy_inputs.charged(request);
    let mut estimate = with_shortfall(estimate, request, wait.shortfall, charged, pool.now);
    if request.is_reservation() {
        return Decision::Reserved { hosts: wait.hosts, start: wait.start, estimate };
    }
    let number = |number: usize| number.try_into().unwrap_or(u32::MAX);
    estimate.risk_now = wait.risk_now.map(|risk| Written(risk.rounded()));
    estimate.wait = Some(gleaner_crds::Wait {
        hosts: number(wait.hosts),
        idle: number(wait.idle),
        level: wait.domain.as_ref().map(|(level, _)| pool.rules.levels[level.0].name.clone()),
        domain: wait.domain.as_ref().map(|(_, name)| name.clone()),
    });
    Decision::Waiting(Obstacle::Queued(Box::new(wait)), estimate)
}

/// Adds to a refusal what the planner does not know: policies, labels, and why desktops are not lent.
pub fn obstacle(pool: &Pool, request: Request<'_>, refusal: Refusal) -> Obstacle {
    let (policies, filter) = (&pool.policy_inputs, HostFilter::of(request));
    if let Some(shortage) = network_shortage(pool, request, &refusal) {
        let not_lent = pool.hosts.not_lent(filter.with_any_port());
        return Obstacle::TooFewHosts { shortage, not_lent };
    }
    let rights = policies.rights(request);
    let has_exclusions = request.cluster.elastic().is_some_and(|it| !it.excluded_hosts.is_empty());
    let shortage = match refusal {
        Refusal::TooRisky { risk } => {
            return Obstacle::TooRisky { risk, max_risk: pool.max_risk_of(request) };
        }
        Refusal::TooExpensive { cost, .. } => {
            return match policies.budget_left(request) {
                Some(left) if left < cost => Obstacle::OverBudget { cost, left },
                _ => Obstacle::NoCredits { cost, renewal: rights.period(pool.now).until },
            };
        }
        Refusal::OverLimit => {
            let future = Span { from: pool.now, until: Instant::NEVER };
            let limits = rights.limits().over(future).map(|(_, limits)| limits).collect();
            let name = rights.policy().map(|policy| policy.name.clone()).unwrap_or_default();
            return Obstacle::Policy { name, violation: Violation::HostLimits(limits) };
        }
        Refusal::TooFewSelected { .. } if has_exclusions => Shortage::AllExcluded,
        Refusal::TooFewSelected { selected } if policies.allowed_hosts(request).is_some() => {
            Shortage::OutsidePolicy { selected }
        }
        Refusal::NoDomain { level, largest } => {
            Shortage::NoDomain { level: pool.rules.levels[level.0].clone(), largest }
        }
        other => Shortage::Refused(other),
    };
    Obstacle::TooFewHosts { shortage, not_lent: pool.hosts.not_lent(filter) }
}

/// Returns None if the network is not the cause of the refusal.
fn network_shortage(pool: &Pool, request: Request<'_>, refusal: &Refusal) -> Option<Shortage> {
    let filter = HostFilter::of(request);
    let allowed = pool.policy_inputs.allowed_hosts(request);
    let suits_otherwise = |desktop: &&HostView| {
        !matches!(desktop.lending, Lending::Withheld(_))
            && filter.with_any_port().admits(desktop)
            && allowed.is_none_or(|it| it.matches(desktop.node.labels()))
    };
    let suitable = || pool.hosts.desktops.iter().filter(suits_otherwise);
    let lack = match *refusal {
        Refusal::TooFewSelected { selected }
            if filter != filter.with_any_port()
                && suitable().count() >= request.demand.fewest_hosts() =>
        {
            NetworkLack::Ports { fast: selected, suitable: suitable().count() }
        }
        Refusal::NoLinks { largest } => NetworkLack::Uplinks { largest },
        Refusal::NoBisection => NetworkLack::Bisection,
        _ => return None,
    };
    let is_unknown = |link: &Link| link.is_unknown_to(filter.port);
    let is_unmeasured = |desktop: &&HostView| match lack {
        NetworkLack::Ports { .. } => is_unknown(&desktop.port),
        _ => desktop.offer.network.uplinks.iter().flatten().any(is_unknown),
    };
    Some(Shortage::Network { lack, unmeasured: suitable().filter(is_unmeasured).count() })
}
