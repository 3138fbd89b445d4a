//! The work behind `gleaner store`: checking, repairing and moving the store, and handing over orphaned files.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use gleaner_allocator::payer;
use gleaner_common::{
    clock,
    settings::Settings,
    wording::{count, size},
};
use gleaner_informers::informers::Informers;
use gleaner_ledger::{ApiBalances, Ledger};
use gleaner_protocol::store::{
    Action, Finding, FindingKind, Location, Progress, QuickCheck, Report, Task,
};
use gleaner_store::{
    Audit, copy,
    files::{Adoption, Files},
    identity,
    owners::{Owner, OwnerState},
};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout};

/// How long a request waits for a task to end before it returns the task's progress.
const TASK_WAIT: Duration = Duration::from_secs(2);
const QUICK_CHECK_WAIT: Duration = Duration::from_secs(3);
/// How much content a quick check reads.
const QUICK_CHECK_BYTES: u64 = 256 << 20;
const LEDGER_WAIT: Duration = Duration::from_secs(20);

pub struct Maintenance {
    informers: Arc<Informers>,
    settings: Arc<Settings>,

    files: Arc<Files>,
    ledger: Arc<Ledger>,
    /// The running task, or else the most recent task.
    task: Mutex<Option<(Task, watch::Receiver<Progress>)>>,
    quick_checks: watch::Sender<QuickChecks>,
}

#[derive(Default)]
struct QuickChecks {
    last: Option<QuickCheck>,
    is_running: bool,
    /// The earliest start of the next check. Any user can ask for a check, so a slow check is followed by a pause.
    not_before: Option<Instant>,
}

impl Maintenance {
    pub fn new(
        informers: Arc<Informers>,
        settings: Arc<Settings>,

        files: Arc<Files>,
        ledger: Arc<Ledger>,
    ) -> Self {
        let (task, quick_checks) = Default::default();
        Self { informers, settings, files, ledger, task, quick_checks }
    }

    /// Starts the task unless it has already been started, and returns its progress. Only one task runs at a time.
    pub async fn start_or_poll(self: &Arc<Self>, task: Task) -> Progress {
        let mut progress = {
            let mut current = self.task.lock();
            let is_running = current
                .as_ref()
                .is_some_and(|(_, it)| matches!(*it.borrow(), Progress::Running(_)));
            match &mut *current {
                Some((last, progress))
                    if last.id == task.id || (is_running && last.action == task.action) =>
                {
                    last.id = task.id;
                    progress.clone()
                }
                Some(_) if is_running => {
                    return Progress::Failed(
                        "another `gleaner store` command is at work; try again later".to_owned(),
                    );
                }
                _ => current.insert((task.clone(), self.start(task.action))).1.clone(),
            }
        };
        timeout(TASK_WAIT, progress.wait_for(|it| !matches!(it, Progress::Running(_)))).await.ok();
        progress.borrow().clone()
    }

    /// Runs a quick check for `gleaner doctor`. If the check takes too long, returns the result of the previous check.
    pub async fn quick_check(self: &Arc<Self>) -> Option<QuickCheck> {
        let is_due = self.quick_checks.send_if_modified(|checks| {
            let is_due =
                !checks.is_running && checks.not_before.is_none_or(|time| time <= Instant::now());
            checks.is_running |= is_due;
            is_due
        });
        if is_due {
            tokio::spawn(self.clone().run_quick_check());
        }
        let mut checks = self.quick_checks.subscribe();
        timeout(QUICK_CHECK_WAIT, checks.wait_for(|it| !it.is_running)).await.ok();
        checks.borrow().last.clone()
    }

    async fn run_quick_check(self: Arc<Self>) {
        let (began, mut audit) = (Instant::now(), Audit::quick_check(QUICK_CHECK_BYTES));
        let result = self.audit(&mut audit).await;
        let took = began.elapsed();
        self.quick_checks.send_replace(QuickChecks {
            last: result.ok().map(|()| summary(&audit)),
            is_running: false,
            not_before: (took > QUICK_CHECK_WAIT).then(|| Instant::now() + 10 * took),
        });
    }

    fn start(self: &Arc<Self>, action: Action) -> watch::Receiver<Progress> {
        let (this, (progress, receiver)) =
            (self.clone(), watch::channel(Progress::Running("working".to_owned())));
        tokio::spawn(async move {
            let result = match action {
                Action::Check => this.check(Audit::check()).await,
                Action::Repair => this.check(Audit::repair()).await,
                Action::Copy(location) => this.copy(&location, &progress).await,
                Action::Adopt { namespace, from } => this.adopt(&namespace, from.as_deref()).await,
            };
            progress.send_replace(
                result.map_or_else(|cause| Progress::Failed(format!("{cause:#}")), Progress::Done),
            );
        });
        receiver
    }

    async fn check(&self, mut audit: Audit) -> anyhow::Result<Report> {
        self.audit(&mut audit).await?;

        let [damaged, repaired, lost] =
            [FindingKind::Damaged, FindingKind::Repaired, FindingKind::Lost]
                .map(|kind| audit.count(kind));
        let conclusion = match (damaged, repaired + lost) {
            (0, 0) => "The store is whole.".to_owned(),
            (0, all) => format!("Repaired {}, {lost} of them with a loss.", count(all, "fault")),
            _ => format!(
                "The store has {}. `gleaner store repair` saves all that can be saved.",
                count(damaged, "fault")
            ),
        };
        self.quick_checks
            .send_modify(|checks| (checks.last, checks.not_before) = (Some(summary(&audit)), None));
        Ok(Report { findings: audit.findings, conclusion })
    }

    async fn audit(&self, audit: &mut Audit) -> anyhow::Result<()> {
        identity::audit(&self.informers.client, &self.settings, &self.files.store, audit).await?;
        self.files.owners.audit(audit).await?;
        self.ledger.audit(audit, || self.balances()).await?;
        self.files.audit(audit).await?;
        self.files.store.audit_records(audit).await?;
        for (orphan, holdings) in self.orphans().await? {
            let Owner { name, .. } = &orphan;
            let message = format!(
                "The deleted namespace {} has left {holdings}. `gleaner store adopt {name}` gives them to a new namespace {name}.",
                orphan.id()
            );
            audit.findings.push(Finding { kind: FindingKind::Orphan, message });
        }
        Ok(())
    }

    fn balances(&self) -> ApiBalances {
        let (accounts, clusters) = (self.informers.accounts.all(), self.informers.clusters.all());
        let charged =
            accounts.iter().filter_map(|it| Some((it.namespace()?, it.status.as_ref()?.charged.0)));
        let costs = clusters
            .iter()
            .filter_map(|it| Some((payer(it).to_owned(), it.status.as_ref()?.cost?.0)));
        ApiBalances { charged: charged.collect(), costs: costs.collect(), now: clock::now() }
    }

    /// Returns the deleted namespaces that have left files or charges behind, each with a description of what is left.
    async fn orphans(&self) -> anyhow::Result<Vec<(Owner, String)>> {
        self.files.owners.refresh(&[]).await?;
        let registry = self.files.owners.registry();
        self.ledger.rename(&registry.renames).await;
        let deleted: Vec<_> =
            registry.all().filter(|owner| owner.state == OwnerState::Deleted).cloned().collect();
        let mut orphans = Vec::new();
        for owner in deleted {
            let files = match self.files.store_of(&owner).await {
                Ok(namespace_store) => match namespace_store.file_count().await {
                    0 => None,
                    files => {
                        Some(format!("{} ({})", count(files, "file"), size(namespace_store.used())))
                    }
                },
                Err(_) => Some("files that cannot be read".to_owned()),
            };
            let charges =
                self.ledger.state().has_charged(&owner.id()).then(|| "its charges".to_owned());
            let holdings: Vec<_> = files.into_iter().chain(charges).collect();
            orphans.extend((!holdings.is_empty()).then(|| (owner, holdings.join(" and "))));
        }
        Ok(orphans)
    }

    async fn adopt(&self, namespace: &str, from: Option<&str>) -> anyhow::Result<Report> {
        let new_owner = self.files.owners.current(namespace).await?;
        new_owner.with_context(|| format!("there is no namespace {namespace}; create it first"))?;
        let mut orphans = self.orphans().await?;
        orphans.retain(|(it, _)| it.name == namespace && from.is_none_or(|id| id == it.id()));
        let orphan = match &orphans[..] {
            [] => bail!("no deleted namespace {} has left anything", from.unwrap_or(namespace)),
            [(orphan, _)] => orphan,
            several => {
                let choices: Vec<_> = several
                    .iter()
                    .map(|(it, holdings)| format!("{} ({holdings})", it.id()))
                    .collect();
                bail!(
                    "several deleted namespaces had that name; choose one with --from: {}",
                    choices.join(", ")
                )
            }
        };
        let Adoption { files, folder } = self.files.adopt(orphan).await?;
        self.ledger.rename(&self.files.owners.registry().renames).await;
        timeout(LEDGER_WAIT, self.ledger.await_renames()).await.context("the files are handed over, but the ledger cannot be written; the charges follow when it can")?;
        let place = if folder.is_top() {
            String::new()
        } else {
            format!(" The files are in {folder:?}, since they would have replaced others.")
        };
        let conclusion = format!(
            "{namespace} has adopted {} and the charges of {}.{place}",
            count(files, "file"),
            orphan.id()
        );
        Ok(Report { findings: Vec::new(), conclusion })
    }

    async fn copy(
        &self,
        location: &Location,
        progress: &watch::Sender<Progress>,
    ) -> anyhow::Result<Report> {
        let target = copy::connect(&self.informers.client, &self.settings, location).await?;
        let name = target.name.clone();
        let report = |message| drop(progress.send_replace(Progress::Running(message)));
        let conclusion = match self.files.store.move_to(target, location, report).await? {
            Some(objects) => format!(
                "Copied and verified {}. The operator now uses {name}.",
                count(objects, "object")
            ),
            None => format!("The operator uses {name} already."),
        };
        Ok(Report { findings: Vec::new(), conclusion })
    }
}

fn summary(audit: &Audit) -> QuickCheck {
    QuickCheck {
        faults: audit.count(FindingKind::Damaged),
        orphans: audit.count(FindingKind::Orphan),
        is_partial: audit.is_partial,
    }
}
