//! One AccessPolicy, and what it gives a namespace.

use std::sync::Arc;

use gleaner_calendar::Zone;
use gleaner_common::{clock, image};
use gleaner_crds::{AccessPolicy, AccessPolicySpec, HostLimits, Per, names::DEFAULT_USER_ID};
use gleaner_planner::Limits;
use gleaner_units::{Credits, Instant, Span, Steps};
use jiff::{ToSpan, civil::Date};
use kube::ResourceExt;

use crate::hours::{self, ScheduleError};

/// The first release wrote this into every stored job that named no `runAsUser`.
const FORMER_DEFAULT_USER_ID: u32 = 1000;

/// An AccessPolicy whose limits have been worked out over the horizon.
pub struct ResolvedPolicy {
    pub name: String,
    pub spec: AccessPolicySpec,
    /// If this is an error, the policy's namespaces get no hosts.
    pub limits: Result<Steps<Limits>, ScheduleError>,
    zone: Zone,
}

/// What the AccessPolicies allow one namespace.
#[derive(Clone, Default)]
pub enum Rights {
    /// There is no AccessPolicy.
    #[default]
    Unlimited,
    Under(Arc<ResolvedPolicy>),
    /// AccessPolicies exist, but none selects the namespace.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "runAsUser {0} is not in the userIds of an AccessPolicy for its namespace. \
    Leave runAsUser out, or ask the administrator to list that id."
)]
pub struct UserNotAllowed(u32);

impl ResolvedPolicy {
    pub fn of(policy: &AccessPolicy, horizon: Span) -> Self {
        let (spec, zone) = (&policy.spec, hours::zone(policy.spec.time_zone.as_deref()));
        let usual = spec.limits.hosts;
        let planned = |own: HostLimits| Limits {
            hosts_per_job: own.hosts_per_job.or(usual.hosts_per_job).map(|most| most as usize),
            hosts_at_once: own.hosts_at_once.or(usual.hosts_at_once).map(|most| most as usize),
            walltime: own.walltime.or(usual.walltime).map(|most| most.0),
        };
        let periods = spec.periods.iter().map(|period| (&period.hours[..], planned(period.limits)));
        let limits = zone
            .clone()
            .and_then(|zone| hours::steps(("periods", planned(usual)), periods, &zone, horizon));
        Self {
            name: policy.name_any(),
            spec: spec.clone(),
            limits,
            zone: zone.unwrap_or(Zone::UTC),
        }
    }

    pub fn allows_image(&self, name: &str) -> bool {
        let name = image::full_name(name);
        let admits = |allowed: &String| match allowed.strip_suffix('*') {
            Some(beginning) => name.starts_with(beginning),
            None => name == image::full_name(allowed),
        };
        self.spec.images.as_ref().is_none_or(|all| all.iter().any(admits))
    }

    fn lists_user(&self, id: u32) -> bool {
        self.spec.user_ids.iter().flatten().any(|range| (range.from..=range.to).contains(&id))
    }
}

impl Rights {
    pub fn policy(&self) -> Option<&ResolvedPolicy> {
        if let Self::Under(policy) = self { Some(policy) } else { None }
    }

    /// Returns the user id that a job with this `runAsUser` runs as.
    ///
    /// An account of the desktop with the same id could read the job's files and key, so an id has to be listed.
    pub fn user_id(&self, asked: Option<u32>) -> Result<u32, UserNotAllowed> {
        match asked {
            Some(id) if self.policy().is_some_and(|policy| policy.lists_user(id)) => Ok(id),
            None | Some(DEFAULT_USER_ID | FORMER_DEFAULT_USER_ID) => Ok(DEFAULT_USER_ID),
            Some(id) => Err(UserNotAllowed(id)),
        }
    }

    pub fn limits(&self) -> Steps<Limits> {
        let nothing = || Steps::always(Limits { hosts_per_job: Some(0), ..Limits::default() });
        match self {
            Self::Unlimited => Steps::default(),
            Self::Under(policy) => policy.limits.clone().unwrap_or_else(|_| nothing()),
            Self::None => nothing(),
        }
    }

    pub fn allowance(&self) -> Option<Credits> {
        Some(self.policy()?.spec.allowance?.credits.0)
    }

    /// Returns the current period of the allowance, or the current month if there is no allowance.
    pub fn period(&self, now: Instant) -> Span {
        let allowance = self.policy().and_then(|policy| policy.spec.allowance);
        self.current(allowance.map(|it| it.per).unwrap_or_default(), now)
    }

    /// Returns the current day, week, month or year in the policy's time zone.
    pub fn current(&self, per: Per, now: Instant) -> Span {
        let zone = self.policy().map_or(Zone::UTC, |policy| policy.zone.clone());
        let today = clock::local(now, &zone).date();
        let (first, length) = match per {
            Per::Day => (today, 1.day()),
            Per::Week => {
                (today.saturating_sub(today.weekday().to_monday_zero_offset().days()), 1.week())
            }
            Per::Month => (today.first_of_month(), 1.month()),
            Per::Year => (today.first_of_year(), 1.year()),
        };
        let midnight = |date: Date| zone.at(date.into()).unwrap_or(Instant::NEVER);
        Span { from: midnight(first), until: midnight(first.saturating_add(length)) }
    }
}
