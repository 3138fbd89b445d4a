//! Turns the planner's results into the reasons and messages of statuses.

use std::collections::{BTreeMap, BTreeSet};

use gleaner_common::{
    clock::time,
    settings::LevelLabel,
    wording::{caveats, chance, count, moment},
};
use gleaner_crds::{StartEstimate, VirtualCluster, Written};
use gleaner_planner::{Blocker, Cause, HostId, Limits, Refusal, Shortfall, Wait};
use gleaner_units::{Credits, Instant, Span};

use super::Pool;
use crate::{
    decision::{Decision, QUEUED, TOO_RISKY},
    host_filter::HostFilter,
    host_view::Lending,
    request,
};

impl Pool {
    /// Returns the decision for a request that has a planned start.
    pub(super) fn planned(
        &self,
        cluster: &VirtualCluster,
        Wait {
            start,
            is_promised,
            hosts,
            domain,
            idle,
            risk,
            risk_now,
            cost,
            shortfall,
            blocker,
            asleep,
        }: Wait,
    ) -> Decision {
        if start >= self.end {
            return Decision::waiting(
                "NoTimeLeft",
                "Its VirtualCluster ends first, unless other jobs in it finish early.".to_owned(),
            );
        }
        let (level, domain) =
            domain.map(|(level, name)| (self.levels[level.0].name.clone(), name)).unzip();
        let (needs, when) = (count(hosts, "host"), moment(start));
        let place = level.as_ref().zip(domain.as_ref());
        let has = match (place, cluster.inside()) {
            (Some((level, domain)), _) => {
                format!("Needs {needs} in one {level}; {level} {domain} has {idle} idle")
            }
            (None, Some(home)) => format!("Needs {needs}; {home} has {idle} idle"),
            (None, None) => format!("Needs {needs}; the pool has {idle} idle that would do"),
        };
        let number = |number: usize| number.try_into().unwrap_or(u32::MAX);
        let mut prospect = StartEstimate {
            planned_start: Some(time(start)),
            promised_start: is_promised.then(|| time(start)),
            risk_now: risk_now.map(|risk| Written(risk.rounded())),
            ..self.prospect_at(cluster, risk)
        };
        self.report_shortfall(cluster, shortfall, &mut prospect);
        if cluster.spec.start_at.is_some() {
            prospect.risk_now = None;
            let is_short = hosts < cluster.spec.demand.fewest_hosts();
            let short = if is_short {
                " The others have been lost, and are replaced when desktops are free."
            } else {
                ""
            };
            return Decision::Reserved {
                is_short,
                message: format!("It has {needs} reserved from {when}.{short}"),
                prospect,
            };
        }
        prospect.wait =
            Some(gleaner_crds::Wait { hosts: number(hosts), idle: number(idle), level, domain });
        let (reason, message) = match (
            prospect.risk_now.zip(prospect.risk),
            hosts.saturating_sub(idle),
        ) {
            (Some((now, then)), _) => {
                let (now, then) = (chance(now.0), then.0);
                (
                    TOO_RISKY,
                    format!(
                        "Starting now has {now} of interruption; planned for {when}, at {then}."
                    ),
                )
            }
            (None, _) if blocker == Some(Blocker::Limits) => (
                QUEUED,
                format!(
                    "Needs {needs} for {}, which its namespace's limits do not allow now; planned for {when}.",
                    request::walltime(cluster)
                ),
            ),
            (None, _) if blocker == Some(Blocker::Uplinks) => (
                QUEUED,
                format!(
                    "{has}, but the uplinks between them have no room for its minBisection; planned for {when}."
                ),
            ),
            (None, 0)
                if blocker == Some(Blocker::Price) && cluster.spec.demand.deadline.is_none() =>
            {
                (
                    QUEUED,
                    format!(
                        "{has}, but its budget or its namespace's balance covers only the cheaper ones at {when}, for at most {cost} credits."
                    ),
                )
            }
            (None, 0) if blocker == Some(Blocker::Price) => (
                QUEUED,
                format!(
                    "{has}, but it waits for cheaper ones at {when}, for at most {cost} credits."
                ),
            ),
            (None, 0) => (
                QUEUED,
                format!(
                    "{has}, but a closing or promised work leaves too little time before {when}."
                ),
            ),
            (None, _) if asleep > 0 => {
                (QUEUED, format!("{has}, and {asleep} asleep or waking; planned for {when}."))
            }
            (None, more) => (QUEUED, format!("{has}, and {more} more at {when}.")),
        };
        Decision::Waiting {
            reason,
            message: message + &caveats(&prospect, &cluster.spec.demand, self.now),
            prospect,
        }
    }

    /// Returns the decision for a request that has no planned start, and keeps waiting.
    pub(super) fn refused(&self, cluster: &VirtualCluster, refusal: Refusal) -> Decision {
        let mut prospect = StartEstimate::default();
        if let Refusal::TooExpensive { cost, finish } = refusal {
            let whole = self.planner.shortfall(request::ticket(cluster));
            let shortfall =
                Shortfall { finish: finish.or(whole.finish), cost: whole.cost.max(Some(cost)) };
            self.report_shortfall(cluster, shortfall, &mut prospect);
        }
        let (reason, message) = self.describe_refusal(cluster, refusal);
        Decision::Waiting {
            reason,
            message: message + &caveats(&prospect, &cluster.spec.demand, self.now),
            prospect,
        }
    }

    fn too_expensive(&self, cluster: &VirtualCluster, cost: Credits) -> (&'static str, String) {
        let needs = format!("A start would hold at least {cost} credits");
        if let Some(left) = self.policy_inputs.budget_left(cluster).filter(|&left| left < cost) {
            return ("OverBudget", format!("{needs}, and its budget has {left} left."));
        }
        let renewal = moment(self.policy_inputs.rights(cluster).period(self.now).until);
        let lack = "more than its namespace's balance has left beside the jobs before it";
        ("NoCredits", format!("{needs}, which is {lack}. The allowance renews at {renewal}."))
    }

    fn over_limit(&self, cluster: &VirtualCluster) -> String {
        let (rights, demand) = (self.policy_inputs.rights(cluster), &cluster.spec.demand);
        let words = |(_, limits): (Span, Limits)| {
            let hosts = limits.hosts_per_job.into_iter().chain(limits.hosts_at_once).min();
            let hosts = hosts.map_or("any number of hosts".to_owned(), |most| count(most, "host"));
            limits.walltime.map_or(hosts.clone(), |most| format!("{hosts} for {most}"))
        };
        let future = Span { from: self.now, until: Instant::NEVER };
        let allowed: BTreeSet<_> = rights.limits().over(future).map(words).collect();
        format!(
            "Needs {} for {}, but the AccessPolicy {} allows at most {}.",
            count(demand.fewest_hosts(), "host"),
            request::walltime(cluster),
            rights.policy().map_or("", |policy| &policy.name),
            Vec::from_iter(allowed).join(", or at other hours "),
        )
    }

    /// Returns the decision for a reservation that the planner has declined.
    pub(super) fn declined(
        &self,
        cluster: &VirtualCluster,
        refusal: Refusal,
        earliest: Option<Instant>,
    ) -> Decision {
        let (reason, mut message) = match (earliest, refusal) {
            (None, refusal)
            | (_, refusal @ (Refusal::TooRisky { .. } | Refusal::TooExpensive { .. })) => {
                self.describe_refusal(cluster, refusal)
            }
            (Some(_), _) => (
                "NotFreeThen",
                "Too few desktops are open, free and within its limits for all of that time."
                    .to_owned(),
            ),
        };
        message.extend(
            earliest
                .map(|time| format!(" The earliest startAt that would work is {}.", moment(time))),
        );
        Decision::Refused { reason, message, earliest }
    }

    /// Describes why the cluster's promise has moved later.
    pub fn delay(&self, cluster: &VirtualCluster) -> String {
        let name = |host: HostId| self.desktops[host.0].name();
        match self.planner.delay(request::ticket(cluster)) {
            Some(Cause::Taken(host)) => format!("somebody is using {}", name(host)),
            Some(Cause::Lost(host)) => format!("{} is not lent any more", name(host)),
            Some(Cause::Late(host)) => format!("{} was not ready in time", name(host)),
            Some(Cause::Replacement) => {
                "a VirtualCluster needed hosts in place of those that it lost".into()
            }
            Some(Cause::Risk) => "its chance of interruption at that time has risen sharply".into(),
            Some(Cause::Money) => "prices have risen, or its namespace's balance has fallen".into(),
            Some(Cause::Overdue) => {
                "its hosts were not handed back in time, or the operator was down".into()
            }
            Some(Cause::PoolChanged) | None => {
                "the desktops, their hours or the policies have changed".into()
            }
        }
    }

    /// Returns the reason and the message for a refusal.
    pub(super) fn describe_refusal(
        &self,
        cluster: &VirtualCluster,
        refusal: Refusal,
    ) -> (&'static str, String) {
        let (demand, filter) = (&cluster.spec.demand, HostFilter::of(&cluster.spec.demand));
        if let Some(words) = self.describe_network_refusal(cluster, &refusal) {
            return words;
        }
        let pool = cluster.inside().unwrap_or("the pool");
        let lent = |number| match number {
            0 => "no lent desktop".to_owned(),
            _ => format!("only {}", count(number, "lent desktop")),
        };
        let has = |number| if number > 1 { "have" } else { "has" };
        let (reason, lack) = match refusal {
            Refusal::TooFewLent { lent: 0 } => ("NoDesktopLent", ", but no desktop is lent".into()),
            Refusal::TooFewLent { lent } => {
                ("PoolTooSmall", format!(", but {pool} lends only {}", count(lent, "desktop")))
            }
            Refusal::TooFewSelected { .. } if cluster.elastic().is_some_and(|it| !it.excluded_hosts.is_empty()) => (
                "NoOtherDesktop",
                ", but every desktop that would do is set aside, or has had its say on the tasks that are left".into(),
            ),
            Refusal::TooFewSelected { selected } if self.allowed_hosts(cluster).is_some() => {
                ("TooFewMatch", format!(", but its placement and its AccessPolicy admit {}", lent(selected)))
            }
            Refusal::TooFewSelected { selected } => {
                ("TooFewMatch", format!(", but its {} {}", filter.describe_fields(), lent(selected)))
            }
            Refusal::LacksResource { resource, asked, having, most } => {
                let most =
                    if having == 0 { format!("; the most is {most}") } else { String::new() };
                let lack = format!("{} {} that{most}", lent(having), has(having));
                ("LacksResources", format!(" with {resource}: {asked}, but {lack}"))
            }
            Refusal::LacksResources { having } => (
                "LacksResources",
                format!(", but {} {} all of its resources", lent(having), has(having)),
            ),
            Refusal::MixedArchitectures { largest } => (
                "MixedArchitectures",
                format!(", but at most {largest} that would do share an architecture"),
            ),
            Refusal::NoDomain { level, largest } => {
                let LevelLabel { name, label } = &self.levels[level.0];
                let lack = match largest {
                    0 => format!("no suitable desktop has the label {label}"),
                    _ => format!("no {name} has more than {largest} that would do"),
                };
                ("NoDomainFits", format!(" within one {name}, but {lack}"))
            }
            Refusal::TooRisky { risk } => {
                let (risk, most) = (chance(risk.rounded()), self.max_risk_of(cluster));
                return (
                    TOO_RISKY,
                    format!("That time has {risk} of interruption, and its maxRisk is {most}."),
                );
            }
            Refusal::OverLimit => return ("OverLimit", self.over_limit(cluster)),
            Refusal::TooExpensive { cost, .. } => return self.too_expensive(cluster, cost),
            Refusal::FirstCall => (
                "FirstCall",
                ", among them some on which another department has first call, and so starts only in a gap".into(),
            ),
            Refusal::NoWindow | Refusal::NoLinks { .. } | Refusal::NoBisection => {
                ("NoWindow", ", but too few are ever open and free for long enough".into())
            }
        };
        let needs = count(demand.fewest_hosts(), "host");
        (reason, format!("Needs {needs}{lack}.{}", self.not_lent(filter)))
    }

    /// Returns a sentence that counts the withheld desktops that match `filter`, or an empty string if there are none.
    pub(super) fn not_lent(&self, filter: HostFilter<'_>) -> String {
        let mut withheld = BTreeMap::new();
        for desktop in &self.desktops {
            if let Lending::Withheld(why) = desktop.lending
                && filter.admits(desktop)
            {
                *withheld.entry(why).or_insert(0) += 1;
            }
        }
        let groups: Vec<_> =
            withheld.iter().map(|(why, number)| format!("{number} {}", why.describe())).collect();
        if groups.is_empty() { String::new() } else { format!(" Not lent: {}.", groups.join(", ")) }
    }
}
