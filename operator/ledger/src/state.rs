//! The holds and charges, with no I/O or clock. The state is stored as one object, so no charge is made twice or in part.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use gleaner_planner::RecentUse;
use gleaner_store::owners::Rename;
use gleaner_units::{Credits, Duration, Instant, Span};
use serde::{Deserialize, Serialize};

use crate::{host_charge::HostCharge, report::Entry};

/// How many days are recorded separately. An older day is merged into the oldest recorded day, or dropped if its period is over.
const DAYS_KEPT: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LedgerState {
    /// By the UID of a VirtualCluster.
    pub holds: BTreeMap<String, Hold>,
    /// By namespace.
    spending: BTreeMap<String, Spending>,
    /// What each payer that still exists has been charged.
    costs: BTreeMap<String, Credits>,
    /// The charges that are in no page yet.
    pub entries: Vec<Entry>,
    pub pages: u32,
    /// The applied renames, each with the number of pages at that time. Those pages are renamed when they are read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub renames: Vec<(Rename, u32)>,
}

/// What one grant or reservation may still cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    pub namespace: String,
    pub name: String,
    /// The UID of the job, or of the cluster if it has no job.
    pub payer: String,
    pub serial: u32,
    /// Whether the grant has been seen in the cluster's status.
    /// A hold is stored before its grant is written, and costs nothing until it is confirmed.
    pub is_confirmed: bool,
    /// By host.
    #[serde(rename = "stays")]
    pub host_charges: BTreeMap<String, HostCharge>,
    /// The credits that a standing cluster holds for hosts that it does not have yet.
    pub spare: Credits,
    /// The cluster's budget, as last seen.
    pub budget: Option<Credits>,
    /// The most that may still be charged, if the budget has been lowered below the hold.
    pub cap: Option<Credits>,
    #[serde(rename = "marks")]
    pub status_at_start: StatusAtStart,
}

/// What a job's status showed when a grant began.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StatusAtStart {
    /// The work that the job's checkpoint had saved.
    pub kept: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spending {
    /// For each day, the time of the last charge and the sum of the charges.
    /// Daily sums let a policy change its period without losing any charge.
    days: Vec<(Instant, Credits)>,
    recent_use: (f64, i64),
}

/// The time of a charge, and the calendar periods that contain it.
pub struct ChargeTime {
    pub now: Instant,
    /// Such as `2027-03`.
    pub month: String,
    /// When the namespace's current day began.
    pub day: Instant,
    /// When the namespace's current allowance period began.
    pub period: Instant,
}

impl Hold {
    pub fn held(&self) -> Credits {
        let held = self.host_charges.values().map(HostCharge::held).sum::<Credits>() + self.spare;
        held.min(self.cap.unwrap_or(held))
    }

    /// Whether a lowered budget is used up.
    pub fn has_run_out(&self, now: Instant) -> bool {
        self.cap.is_some_and(|cap| self.accrued(now + Instant::TICK) >= cap)
    }

    /// Returns when a lowered budget will be used up. Returns None if it never will be, or already is.
    pub fn runs_out(&self, now: Instant) -> Option<Instant> {
        let end = self.host_charges.values().map(|host_charge| host_charge.until).max()?;
        let is_ahead = self.has_run_out(end) && !self.has_run_out(now);
        let last_paid = || Span { from: now, until: end }.last_where(|it| !self.has_run_out(it));
        is_ahead.then(|| last_paid() + Instant::TICK)
    }

    fn accrued(&self, now: Instant) -> Credits {
        self.host_charges.values().map(|host_charge| host_charge.cost(now)).sum()
    }
}

/// The balances that the API objects show, from which a lost ledger is rebuilt.
pub struct ApiBalances {
    /// By namespace, the charges of the present period.
    pub charged: Vec<(String, Credits)>,
    /// By the UID of a job or a reservation.
    pub costs: Vec<(String, Credits)>,
    pub now: Instant,
}

impl LedgerState {
    /// By namespace.
    pub fn held(&self) -> HashMap<&str, Credits> {
        let mut held = HashMap::<_, Credits>::default();
        for hold in self.holds.values() {
            *held.entry(&*hold.namespace).or_default() += hold.held();
        }
        held
    }

    /// Returns what the namespace has been charged since `period`, the start of a period.
    pub fn charged(&self, namespace: &str, period: Instant) -> Credits {
        let days = self.spending.get(namespace).into_iter().flat_map(|it| &it.days);
        days.filter(|day| day.0 >= period).map(|day| day.1).sum()
    }

    pub fn has_charged(&self, namespace: &str) -> bool {
        self.spending.contains_key(namespace)
    }

    /// Returns the namespace's recent use for fair share, as hosts multiplied by time.
    pub fn used(&self, namespace: &str, now: Instant) -> Duration {
        self.spending.get(namespace).map(|it| it.recent().at(now)).unwrap_or_default()
    }

    pub fn cost(&self, payer: &str) -> Credits {
        self.costs.get(payer).copied().unwrap_or_default()
    }

    /// Returns the hold's budget minus what has been charged and what is held.
    pub fn unspent(&self, hold: &Hold) -> Credits {
        hold.budget
            .map_or(Credits::MAX, |it| it.saturating_sub(self.cost(&hold.payer) + hold.held()))
    }

    /// Records a changed budget. If the rest of the budget is less than the hold, it caps the hold.
    /// The cap is never below the cost that has already accrued.
    pub fn apply_budget(&mut self, id: &str, budget: Option<Credits>, now: Instant) {
        let Some(hold) = self.holds.get_mut(id).filter(|hold| hold.budget != budget) else {
            return;
        };
        let cost = self.costs.get(&hold.payer).copied().unwrap_or_default();
        let used = hold.accrued(now).min(hold.held());
        (hold.budget, hold.cap) = (budget, None);
        hold.cap =
            budget.map(|it| it.saturating_sub(cost).max(used)).filter(|&cap| cap < hold.held());
    }

    /// Charges for a host up to `until`. The host charge stays open from that time on.
    pub fn charge(&mut self, id: &str, host: &str, until: Instant, at: &ChargeTime) {
        let Some(hold) = self.holds.get_mut(id) else { return };
        let Some(host_charge) =
            hold.host_charges.get_mut(host).filter(|host_charge| host_charge.since < until)
        else {
            return;
        };
        let credits = host_charge.cost(until).min(hold.cap.unwrap_or(Credits::MAX));
        let time = until.since(std::mem::replace(&mut host_charge.since, until));
        host_charge.until = host_charge.until.max(until);
        hold.cap = hold.cap.map(|cap| cap.saturating_sub(credits));
        if credits > Credits::ZERO {
            *self.costs.entry(hold.payer.clone()).or_default() += credits;
        }
        self.spending.entry(hold.namespace.clone()).or_default().add(credits, time, at);
        let key = [&*hold.namespace, &hold.name, &host_charge.room, &at.month];
        let entry = Entry::find_or_add(&mut self.entries, key);
        entry.credits += credits;
        entry.cpu_seconds += cpu_seconds(host_charge, time);
    }

    /// Lets the charge for a host begin no earlier than `now`, because the host is not in a written grant yet.
    pub fn postpone(&mut self, id: &str, host: &str, now: Instant) {
        if let Some(charge) = self.holds.get_mut(id).and_then(|it| it.host_charges.get_mut(host)) {
            charge.since = now.clamp(charge.since, charge.until);
        }
    }

    /// Ends a host charge, and returns the credits that it held but did not spend.
    /// The work after `kept` is lost, and is not charged.
    pub fn close(&mut self, id: &str, host: &str, kept: Instant, at: &ChargeTime) -> Credits {
        self.charge(id, host, kept.min(at.now), at);
        let Some(hold) = self.holds.get_mut(id) else { return Credits::ZERO };
        let Some(host_charge) = hold.host_charges.remove(host) else { return Credits::ZERO };
        if host_charge.since < at.now {
            let key = [&*hold.namespace, &hold.name, &host_charge.room, &at.month];
            let entry = Entry::find_or_add(&mut self.entries, key);
            entry.lost_cpu_seconds += cpu_seconds(&host_charge, at.now.since(host_charge.since));
        }
        host_charge.held()
    }

    /// Charges a hold if it is confirmed, and removes it. `kept` returns, for each host, the time up to which its work was kept.
    pub fn settle(&mut self, id: &str, kept: impl Fn(&str, Span) -> Instant, at: &ChargeTime) {
        let host_charges =
            self.holds.get(id).filter(|hold| hold.is_confirmed).map(|hold| &hold.host_charges);
        let end = |(host, host_charge): (&String, &HostCharge)| {
            (host.clone(), kept(host, Span { from: host_charge.since, until: at.now }))
        };
        for (host, kept) in host_charges.into_iter().flatten().map(end).collect::<Vec<_>>() {
            self.close(id, &host, kept, at);
        }
        self.holds.remove(id);
    }

    /// Removes a hold without counting any of its time as harvested or as lost.
    pub fn cancel(&mut self, id: &str) {
        self.holds.remove(id);
    }

    /// The namespaces that have been charged, or have holds.
    pub fn namespaces(&self) -> BTreeSet<String> {
        self.spending
            .keys()
            .chain(self.holds.values().map(|hold| &hold.namespace))
            .cloned()
            .collect()
    }

    pub fn apply_renames(&mut self, renames: &[Rename]) {
        let last = self.renames.last().map(|(rename, _)| rename);
        let applied = renames.iter().rposition(|it| Some(it) == last).map_or(0, |index| index + 1);
        for rename in &renames[applied..] {
            let of_holds = self.holds.values_mut().map(|hold| &mut hold.namespace);
            let of_entries = self.entries.iter_mut().map(|entry| &mut entry.namespace);
            of_holds.chain(of_entries).for_each(|name| rename.apply_to(name));
            if let Some(spending) = self.spending.remove(&rename.from) {
                self.spending.entry(rename.to.clone()).or_default().merge(spending);
            }
            self.renames.push((rename.clone(), self.pages));
        }
    }

    /// Applies the renames that came after a page was written.
    pub fn rename_in_page(&self, number: u32, entries: &mut [Entry]) {
        for (rename, _) in self.renames.iter().filter(|&&(_, pages)| number < pages) {
            for entry in &mut *entries {
                rename.apply_to(&mut entry.namespace);
            }
        }
    }

    /// Adopts the pages of a lost ledger, and adds the balances that the API objects show.
    pub fn restore(&mut self, pages: u32, balances: &ApiBalances) {
        self.pages = pages;
        // The order of pages and renames is lost, so every earlier charge under that name goes to the deleted namespace.
        self.renames.iter_mut().for_each(|(_, before)| *before = pages);
        for (namespace, charged) in &balances.charged {
            self.spending.entry(namespace.clone()).or_default().days.push((balances.now, *charged));
        }
        for (payer, cost) in &balances.costs {
            *self.costs.entry(payer.clone()).or_default() += *cost;
        }
    }

    pub fn retain_payers(&mut self, exists: impl Fn(&str) -> bool) {
        self.costs.retain(|payer, _| exists(payer));
    }
}

impl Spending {
    fn add(
        &mut self,
        credits: Credits,
        time: Duration,
        &ChargeTime { now, day, period, .. }: &ChargeTime,
    ) {
        let today = self.days.pop_if(|last| last.0 >= day).map(|last| last.1).unwrap_or_default();
        self.days.push((now, today + credits));
        if self.days.len() > DAYS_KEPT {
            let (time, oldest) = self.days.remove(0);
            self.days[0].1 += if time >= period { oldest } else { Credits::ZERO };
        }
        let mut recent = self.recent();
        recent.add(time, now);
        self.recent_use = (recent.host_hours, recent.as_of);
    }

    fn merge(&mut self, other: Self) {
        let now = Instant::from_unix(self.recent_use.1.max(other.recent_use.1));
        let mut recent = self.recent();
        recent.add(other.recent().at(now), now);
        self.recent_use = (recent.host_hours, recent.as_of);
        self.days.extend(other.days);
        self.days.sort_by_key(|day| day.0);
    }

    fn recent(&self) -> RecentUse {
        RecentUse { host_hours: self.recent_use.0, as_of: self.recent_use.1 }
    }
}

fn cpu_seconds(host_charge: &HostCharge, time: Duration) -> u64 {
    host_charge.cpus.thousandths().saturating_mul(time.as_secs()) / 1000
}
