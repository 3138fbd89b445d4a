//! Keeps the ledger's holds in line with the grants.
//!
//! A hold is opened before its grant is written, and is settled once the grant is over.
//! Each step depends only on the current clusters and ledger, so it can safely be repeated after a crash.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use gleaner_common::{clock, settings::Settings};
use gleaner_crds::{Charged, Grant, HarvestJob, HostState, Per, VirtualCluster, Written};
use gleaner_informers::informers::Informers;
use gleaner_ledger::{Date, Hold, HostCharge, LedgerState, StatusAtStart};
use gleaner_planner::Rate;
use gleaner_policies::rules::Rights;
use gleaner_units::{Credits, Duration, Instant, Span, Tariff};
use kube::{ResourceExt, runtime::reflector::ObjectRef};

use crate::{
    decision::Decision,
    policy_inputs::{funds, payer, uid},
    pool::Pool,
    request,
    request_state::{self, RequestState},
};

/// A sweep's host is drained when its remaining paid time is less than one task plus this margin.
const DRAIN_MARGIN: Duration = Duration::from_secs(10);

/// The longest time after its completion for which a job is charged.
const MAX_CHARGE_AFTER_END: Duration = Duration::from_secs(2);

/// The longest time between two reviews of a sweep's host: first for a priced host, then for a free host.
const REVIEW_INTERVALS: (Duration, Duration) = (Duration::from_mins(1), Duration::from_mins(30));

/// The planner's current price for one host of a grant.
pub struct Bill {
    pub host: String,
    pub room: String,
    pub rate: Rate,
    pub is_too_expensive: bool,
    /// The credits that are earmarked for the namespace's promises.
    pub earmarked: Credits,
}

/// Opens, extends and settles the ledger's holds during one cycle.
pub struct Billing<'a> {
    pub informers: &'a Informers,
    pub settings: &'a Settings,
    pub rights: &'a HashMap<String, Rights>,
    pub excluded: &'a HashMap<String, Instant>,
    pub ledger: &'a mut LedgerState,
    pub now: Instant,
}

impl Billing<'_> {
    /// Settles the holds whose grants are over, and confirms those whose grants have been written.
    pub fn settle(&mut self, clusters: &[Arc<VirtualCluster>]) {
        let by_uid: HashMap<_, _> = clusters.iter().map(|it| (uid(it), &**it)).collect();
        for id in self.ledger.holds.keys().cloned().collect::<Vec<_>>() {
            let (cluster, hold) = (by_uid.get(&*id).copied(), &self.ledger.holds[&id]);
            let state =
                cluster.map(|it| RequestState::of(it, None, &self.settings.levels, self.now));
            let is_granted =
                cluster.and_then(VirtualCluster::grant).is_some_and(|it| it.serial == hold.serial);
            let is_live = match state {
                Some(RequestState::Granted(_)) => is_granted,
                Some(RequestState::Queued) => cluster.is_some_and(|it| it.spec.start_at.is_some()),
                _ => false,
            };
            self.ledger.holds.entry(id.clone()).and_modify(|hold| hold.is_confirmed |= is_granted);
            match cluster.filter(|_| is_live) {
                Some(cluster) => {
                    self.ledger.apply_budget(
                        &id,
                        cluster.spec.demand.budget.map(|it| it.0),
                        self.now,
                    );
                }
                None => self.settle_hold(&id, cluster),
            }
        }
        let payers: HashSet<_> = clusters.iter().map(|it| payer(it)).collect();
        let jobs = std::cell::LazyCell::new(|| self.informers.jobs.all());
        self.ledger.retain_payers(|payer| {
            payers.contains(payer)
                || jobs.iter().any(|job| job.metadata.uid.as_deref() == Some(payer))
        });
    }

    /// Holds the most that the granted hosts can cost, and writes their price and the draining hosts into `decision`.
    /// If a lowered budget is used up, the grant expires, unless it is a sweep's.
    pub fn bill(&mut self, pool: &Pool, cluster: &VirtualCluster, decision: &mut Decision) {
        let Decision::Granted { grant, .. } = decision else { return };
        let Some((paid, bills)) = pool.bills(cluster, grant) else { return };
        let is_new = !self.ledger.holds.contains_key(uid(cluster));
        self.open_hold(cluster, grant.serial);
        self.close_dropped_hosts(cluster, &bills);
        let is_sweep = cluster.elastic().is_some();
        for bill in bills {
            if !self.ledger.holds[uid(cluster)].stays.contains_key(&bill.host) {
                self.add_host(cluster, bill, paid, is_new || is_sweep);
            } else if is_sweep {
                self.renew_sweep_host(cluster, &bill, paid);
            }
        }
        let hold = &self.ledger.holds[uid(cluster)];
        if is_sweep || cluster.grant().is_none() {
            let hourly: Credits = hold.stays.values().map(HostCharge::hourly).sum();
            grant.price = (hourly > Credits::ZERO).then_some(Written(hourly));
        } else {
            grant.price = cluster.grant().and_then(|held| held.price);
        }
        let draining = hold.stays.iter().filter(|(_, host_charge)| host_charge.is_draining);
        grant.draining = draining.map(|(host, _)| host.clone()).collect();
        if !is_sweep && hold.has_run_out(self.now) {
            let message = "Its budget has been lowered, and is used up.";
            *decision = Decision::Expired(Grant::clone(grant), message);
        }
    }

    /// Holds the cost of a newly confirmed reservation. That cost is fixed from then on.
    pub fn reserve(&mut self, pool: &Pool, cluster: &VirtualCluster) {
        if cluster.spec.start_at.is_some()
            && !self.ledger.holds.contains_key(uid(cluster))
            && let Some(cost) = pool.booked_cost(cluster)
        {
            self.open_hold(cluster, request_state::next_serial(cluster)).spare = cost;
        }
    }

    /// Returns the next time at which a host is due for review or a budget runs out.
    pub fn next_review(ledger: &LedgerState, now: Instant) -> Option<Instant> {
        let stays = ledger.holds.values().flat_map(|hold| hold.stays.values());
        let reviews =
            stays.map(|host_charge| host_charge.review).filter(|&time| time < Instant::NEVER);
        reviews
            .chain(ledger.holds.values().filter_map(|hold| hold.runs_out(now)))
            .min()
            .map(|time| time.max(now + Instant::TICK))
    }

    fn open_hold(&mut self, cluster: &VirtualCluster, serial: u32) -> &mut Hold {
        let informers = self.informers;
        self.ledger.holds.entry(uid(cluster).to_owned()).or_insert_with(|| Hold {
            namespace: cluster.namespace().unwrap_or_default(),
            name: cluster.name_any(),
            payer: payer(cluster).to_owned(),
            serial,
            budget: cluster.spec.demand.budget.map(|it| it.0),
            marks: job_of(informers, cluster).as_deref().map(status_at_start).unwrap_or_default(),
            ..Hold::default()
        })
    }

    /// Adds a host to the cluster's hold. With `uses_budget`, the host is paid for from the unspent budget.
    /// Otherwise it is paid for from the hold's spare credits, such as those left over from a lost host.
    fn add_host(&mut self, cluster: &VirtualCluster, bill: Bill, paid: Span, uses_budget: bool) {
        let unspent = self.ledger.unspent(&self.ledger.holds[uid(cluster)]);
        let Some(hold) = self.ledger.holds.get_mut(uid(cluster)) else { return };
        let mut host_charge = HostCharge::new(
            bill.room,
            &bill.rate,
            paid,
            if uses_budget { unspent } else { hold.spare },
        );
        hold.spare = hold.spare.saturating_sub(host_charge.held());
        host_charge.review = if cluster.elastic().is_some() {
            review_time(&host_charge, &bill.rate, self.now)
        } else {
            Instant::NEVER
        };
        hold.stays.insert(bill.host, host_charge);
    }

    /// Closes the host charges of the hosts that the cluster no longer has.
    fn close_dropped_hosts(&mut self, cluster: &VirtualCluster, bills: &[Bill]) {
        let hosts: HashSet<_> = bills.iter().map(|bill| &bill.host).collect();
        let job = cluster.elastic().and_then(|_| job_of(self.informers, cluster));
        if let Some(hold) = self.ledger.holds.get_mut(uid(cluster))
            && job.is_some_and(|job| charged(&job, hold.serial) == Charged::Nothing)
        {
            hold.stays.retain(|host, _| hosts.contains(host));
        }
        let stays = self.ledger.holds[uid(cluster)].stays.keys();
        for host in stays.filter(|host| !hosts.contains(host)).cloned().collect::<Vec<_>>() {
            let kept = self.now.earlier_by(self.work_lost_on(cluster, &host));
            let spare = self.with_date(cluster.metadata.namespace.as_deref(), |ledger, date| {
                ledger.close(uid(cluster), &host, kept, date)
            });
            if let Some(hold) =
                self.ledger.holds.get_mut(uid(cluster)).filter(|_| cluster.spec.job.is_none())
            {
                hold.spare += spare;
            }
        }
    }

    /// Charges a sweep for its time on a host, except for the task that it could still lose, and pays for a few more minutes.
    /// Only the sweep's own budget cuts a task short, so a task may overdraw the namespace's funds.
    fn renew_sweep_host(&mut self, cluster: &VirtualCluster, bill: &Bill, paid: Span) {
        let (id, now, namespace) = (uid(cluster), self.now, cluster.metadata.namespace.as_deref());
        let hold = &self.ledger.holds[id];
        let has_run_out = hold.has_run_out(now);
        // Review early if the hold is too large, as it is once the tasks turn out shorter than their walltime.
        let host_charge = &hold.stays[&bill.host];
        if host_charge.review > now
            && !has_run_out
            && (host_charge.until <= paid.until || host_charge.held() == Credits::ZERO)
        {
            return;
        }
        let settled = now.earlier_by(self.work_at_risk(cluster));
        self.with_date(namespace, |ledger, date| ledger.charge(id, &bill.host, settled, date));
        let (ledger, name) = (&*self.ledger, namespace.unwrap_or_default());
        let funds = self
            .rights
            .get(name)
            .and_then(|rights| funds(name, rights, (ledger, &ledger.held()), now));
        let available = if has_run_out { Credits::ZERO } else { ledger.unspent(&ledger.holds[id]) };
        let Some(host_charge) =
            self.ledger.holds.get_mut(id).and_then(|hold| hold.stays.get_mut(&bill.host))
        else {
            return;
        };
        // Time that passed without a review is not charged later.
        // That happens while the host has no price or the operator is down.
        host_charge.skip_to(now);
        let before = host_charge.held();
        host_charge.until = host_charge.until.min(if has_run_out { now } else { paid.until });
        host_charge.prolong(&bill.rate.tariff, paid, available);
        host_charge.review = review_time(host_charge, &bill.rate, now);
        let is_overdrawn = funds.is_some_and(|funds| {
            host_charge.held() > before + funds.saturating_sub(bill.earmarked)
        });
        let task = request::work_at_risk(cluster).unwrap_or_default();
        let is_short =
            host_charge.until < paid.until && host_charge.until < now + task + DRAIN_MARGIN;
        host_charge.is_draining = bill.is_too_expensive || is_overdrawn || is_short;
    }

    /// Charges the work that was kept, and removes the hold.
    fn settle_hold(&mut self, id: &str, cluster: Option<&VirtualCluster>) {
        let hold = &self.ledger.holds[id];
        let (namespace, has_run_out) = (hold.namespace.clone(), hold.has_run_out(self.now));
        let job = cluster.and_then(|it| job_of(self.informers, it));
        let kept = match job.as_deref().map_or(Charged::All, |job| charged(job, hold.serial)) {
            Charged::Nothing => return self.ledger.cancel(id),
            Charged::Checkpointed if !has_run_out => {
                job.map(|job| status_at_start(&job).kept.saturating_sub(hold.marks.kept))
            }
            Charged::Checkpointed | Charged::All => None,
        };
        let lost = |host: &String| {
            (host.clone(), cluster.map(|it| self.work_lost_on(it, host)).unwrap_or_default())
        };
        let lost: HashMap<_, _> = hold.stays.keys().map(lost).collect();
        let end = |host: &str, span: Span| {
            kept.map_or(span.until.earlier_by(lost[host]), |kept| span.from + kept)
        };
        // A ledger restored from a backup may settle long after the job's end, so the charge stops at the completion time.
        let completion = cluster
            .and_then(|it| job_of(self.informers, it)?.status.as_ref()?.completion_time.clone());
        let now = completion
            .map_or(self.now, |time| self.now.min(clock::instant(&time) + MAX_CHARGE_AFTER_END));
        self.with_date(Some(&namespace), |ledger, date| {
            ledger.settle(id, end, Date { now, ..date });
        });
    }

    /// Returns the work that a sweep loses if it leaves the host now.
    fn work_lost_on(&self, cluster: &VirtualCluster, host: &str) -> Duration {
        let is_idle = self
            .informers
            .hosts
            .get(&ObjectRef::new(host))
            .is_some_and(|it| it.state() == HostState::Idle);
        let is_lost = !is_idle || self.excluded.contains_key(host);
        if is_lost && cluster.elastic().is_some() {
            self.work_at_risk(cluster)
        } else {
            Duration::default()
        }
    }

    /// Returns the work that an interruption would lose.
    /// Until a task has succeeded, this is the checkpoint interval or else the walltime.
    fn work_at_risk(&self, cluster: &VirtualCluster) -> Duration {
        let tasks =
            job_of(self.informers, cluster).and_then(|job| job.status.as_ref()?.sweep.tasks);
        let interval = cluster.spec.job.as_ref().and_then(|job| job.interval).map(|it| it.0);
        let known =
            request::work_at_risk(cluster).filter(|_| tasks.is_some_and(|it| it.succeeded > 0));
        known.or(interval).unwrap_or(cluster.spec.demand.walltime.0)
    }

    fn with_date<T>(
        &mut self,
        namespace: Option<&str>,
        act: impl FnOnce(&mut LedgerState, Date<'_>) -> T,
    ) -> T {
        let rights = namespace.and_then(|name| self.rights.get(name)).unwrap_or(&Rights::Unlimited);
        let month = clock::date(self.now, &self.settings.time_zone).strftime("%Y-%m").to_string();
        act(
            self.ledger,
            Date {
                now: self.now,
                month: &month,
                day: rights.current(Per::Day, self.now).from,
                period: rights.period(self.now).from,
            },
        )
    }
}

fn review_time(host_charge: &HostCharge, rate: &Rate, now: Instant) -> Instant {
    if rate.tariff == Tariff::default() {
        now + REVIEW_INTERVALS.1
    } else {
        host_charge.review.min(now + REVIEW_INTERVALS.0)
    }
}

fn job_of(informers: &Informers, cluster: &VirtualCluster) -> Option<Arc<HarvestJob>> {
    let job = informers
        .jobs
        .get(&gleaner_informers::metadata::key_in_namespace_of(cluster, &cluster.name_any()));
    job.filter(|job| job.metadata.uid.as_deref() == Some(payer(cluster)))
}

fn status_at_start(job: &HarvestJob) -> StatusAtStart {
    let Some(status) = &job.status else { return StatusAtStart::default() };
    let kept = status.files.checkpoint.as_ref().map(|saved| saved.kept.work.0).unwrap_or_default();
    StatusAtStart { kept }
}

/// Returns how much of a grant's time the job pays for.
/// The result depends on a record that no later status changes, so a crash alters no charge.
fn charged(job: &HarvestJob, serial: u32) -> Charged {
    let Some(status) = &job.status else { return Charged::All };
    if job.spec.sweep.is_some() {
        let has_run_nothing = status.start_time.is_none() && job.spec.scripts.prepare.is_none();
        return if has_run_nothing { Charged::Nothing } else { Charged::All };
    }
    match status.last_charge {
        Some(last) if last.attempt == serial => last.charged,
        // A ledger restored from a backup can ask about an attempt whose record is gone.
        // The job is then charged only for checkpointed work.
        Some(last) if last.attempt > serial => Charged::Checkpointed,
        _ => Charged::All,
    }
}
