//! Feeds events to the planner in order of time. The planner alone decides what runs where, and never sees a run time in advance.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::Peekable,
    vec,
};

use gleaner_calendar::Zone;
use gleaner_forecast::Runs;
use gleaner_planner::{
    self as planner, Absence, Access, HostId, Namespace, Planner, RecentUse, Request, Rules, State,
    Ticket,
};
use gleaner_units::{Duration, Instant, Percent, Span};

use crate::{Attempt, Campus, Desktop, Outcome, Workload, observer::Observer};

/// A classic backfill rule. Each is the usual planner with different bounds, and a single queue for all users.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backfill {
    None,
    Easy,
    Conservative,
}

#[derive(Clone, Debug)]
pub struct Settings {
    /// If `None`, each user is a namespace limited by `promised_work`, as in a cluster.
    pub backfill: Option<Backfill>,
    pub promised_work: Duration,
    /// The weights other than 1, by user. Any entry turns fair share on.
    pub weights: BTreeMap<i64, f64>,
    pub idle_after: Duration,
    /// The accepted risk of every job. At 100%, the forecast has no effect.
    pub max_risk: Percent,
    /// The campus's time zone.
    pub zone: Zone,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            backfill: None,
            promised_work: Rules::DEFAULT.promised_work,
            weights: BTreeMap::new(),
            idle_after: Duration::from_mins(5),
            max_risk: Request::MAX_RISK,
            zone: Zone::UTC,
        }
    }
}

impl Settings {
    fn rules(&self) -> Rules {
        let promised_work = match self.backfill {
            None => self.promised_work,
            Some(Backfill::None | Backfill::Easy) => Duration::default(),
            Some(Backfill::Conservative) => Duration::from_secs(u64::MAX),
        };
        let backfill = match self.backfill {
            None => Rules::DEFAULT.backfill,
            Some(Backfill::None) => planner::Backfill::Never,
            Some(Backfill::Easy | Backfill::Conservative) => planner::Backfill::OldestFirst,
        };
        Rules { promised_work, backfill, is_fair: !self.weights.is_empty(), ..Rules::DEFAULT }
    }
}

/// Runs until every job has finished. `progress` is called with the number of finished jobs and the total.
pub fn replay(
    mut workload: Workload,
    campus: Campus,
    settings: &Settings,
    mut progress: impl FnMut(usize, usize),
) -> Outcome {
    let submitted = workload.jobs.len();
    workload.jobs.retain(|job| job.hosts <= campus.desktops.len());
    let mut run = Run {
        planner: Planner::new(settings.rules(), campus.offers(), workload.zero),
        workload: &workload,
        settings,
        observer: Observer::new(
            &campus,
            settings,
            workload.jobs.first().map_or(workload.zero, |job| job.submitted),
        ),
        runs: Runs::default(),
        used: settings.weights.keys().map(|&user| (user, RecentUse::default())).collect(),
        changes: changes(&campus.desktops, settings.idle_after).into_iter().peekable(),
        arrived: 0,
        finished: 0,
        attempts: Vec::new(),
        running: BTreeSet::new(),
        attempt_on_host: vec![None; campus.desktops.len()],
    };
    while run.finished < workload.jobs.len() {
        let now = run.next_event().expect("every desktop is free and open in the end");
        run.step(now.max(workload.zero));
        progress(run.finished, workload.jobs.len());
    }
    let weeks = run.observer.weeks();
    let attempts = run.attempts;
    let too_large = submitted - workload.jobs.len();
    Outcome { workload, too_large, desktops: campus.desktops, open: campus.open, attempts, weeks }
}

/// A change in a desktop's availability: the time, the host, and its absence from then on.
type AvailabilityChange = (Instant, HostId, Option<Absence>);

/// Returns the changes in order of time. After a logout a desktop is `Due`, and it becomes available after `idle_after`.
fn changes(desktops: &[Desktop], idle_after: Duration) -> Vec<AvailabilityChange> {
    let mut changes = Vec::new();
    for (host, Desktop { sessions, .. }) in desktops.iter().enumerate() {
        for (index, &Span { from, until }) in sessions.iter().enumerate() {
            let back = until + idle_after;
            changes.push((from, HostId(host), Some(Absence::InUse { since: from })));
            changes.push((until, HostId(host), Some(Absence::Due(back))));
            if sessions.get(index + 1).is_none_or(|next| back < next.from) {
                changes.push((back, HostId(host), None));
            }
        }
    }
    changes.sort_by_key(|change| change.0);
    changes
}

struct Run<'a> {
    planner: Planner,
    workload: &'a Workload,
    settings: &'a Settings,
    observer: Observer<'a>,
    runs: Runs,
    /// Each user's recent use, if fair share is on.
    used: BTreeMap<i64, RecentUse>,
    changes: Peekable<vec::IntoIter<AvailabilityChange>>,
    arrived: usize,
    finished: usize,
    attempts: Vec<Attempt>,
    /// Attempts, by when they will finish.
    running: BTreeSet<(Instant, usize)>,
    /// The attempt on each host.
    attempt_on_host: Vec<Option<usize>>,
}

impl Run<'_> {
    fn next_event(&mut self) -> Option<Instant> {
        let arrival = self.workload.jobs.get(self.arrived).map(|job| job.submitted);
        let finish = self.running.first().map(|run| run.0);
        let change = self.changes.peek().map(|change| change.0);
        [arrival, finish, change, self.planner.next_review()].into_iter().flatten().min()
    }

    fn step(&mut self, now: Instant) {
        self.planner.advance(now);
        while let Some(&(_, attempt)) = self.running.first().filter(|run| run.0 <= now) {
            let job = self.end(attempt, now);
            self.attempts[attempt].is_finished = true;
            self.planner.remove(self.ticket(job));
            let job = &self.workload.jobs[job];
            self.runs.record(&job.user.to_string(), job.walltime, job.run_time);
            if !self.settings.weights.is_empty() {
                let work = Duration::from_secs(job.run_time.as_secs() * job.hosts as u64);
                self.used.entry(job.user).or_default().add(work, now);
            }
            self.finished += 1;
        }
        while let Some((_, host, absence)) = self.changes.next_if(|change| change.0 <= now) {
            self.planner.set_absence(host, absence);
            if let Some(attempt) = self.attempt_on_host[host.0] {
                let job = self.end(attempt, now);
                self.submit(job);
            }
        }
        while self.workload.jobs.get(self.arrived).is_some_and(|job| job.submitted <= now) {
            self.submit(self.arrived);
            self.arrived += 1;
        }
        if self.finished < self.arrived {
            self.observer.update_planner(&mut self.planner, now);
        }
        for (user, used) in &self.used {
            let weight = self.settings.weights.get(user).copied().unwrap_or(1.0);
            let access = Access { weight, used: used.at(now), ..Access::default() };
            self.planner.set_access(Namespace(user.cast_unsigned()), access);
        }
        for ticket in self.planner.plan() {
            self.begin(ticket, now);
        }
    }

    fn ticket(&self, job: usize) -> Ticket {
        Ticket { arrived: self.workload.jobs[job].submitted, sequence: job as u64 }
    }

    fn submit(&mut self, index: usize) {
        let job = &self.workload.jobs[index];
        let has_namespaces = self.settings.backfill.is_none();
        let request = Request {
            namespace: Namespace(if has_namespaces { job.user.cast_unsigned() } else { 0 }),
            max_risk: self.settings.max_risk,
            usage: self.runs.usage(&job.user.to_string(), job.walltime),
            ..Request::new(job.hosts, job.walltime)
        };
        self.planner.submit(self.ticket(index), request);
    }

    fn begin(&mut self, ticket: Ticket, now: Instant) {
        let Some(State::Granted(grant)) = self.planner.state(ticket) else { return };
        let job = usize::try_from(ticket.sequence).expect("it is an index");
        let attempt = self.attempts.len();
        let span = Span { from: now, until: now + self.workload.jobs[job].run_time };
        let hosts: Vec<_> = grant.hosts().map(|host| host.0).collect();
        for &host in &hosts {
            self.attempt_on_host[host] = Some(attempt);
        }
        self.running.insert((span.until, attempt));
        let risk = self.observer.risk(&hosts, span);
        self.attempts.push(Attempt { job, span, hosts, risk, is_finished: false });
    }

    /// Ends an attempt, and returns the index of its job.
    fn end(&mut self, index: usize, now: Instant) -> usize {
        let attempt = &mut self.attempts[index];
        self.running.remove(&(attempt.span.until, index));
        attempt.span.until = now;
        for &host in &attempt.hosts {
            self.attempt_on_host[host] = None;
        }
        attempt.job
    }
}
