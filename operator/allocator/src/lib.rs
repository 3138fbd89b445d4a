//! The one serial allocator, and the only writer of a VirtualCluster's status.

mod admission;
mod answer;
mod asking;
mod billing;
mod book;
mod books;
mod charging;
pub mod cycle_timer;
mod desk;
mod desks;
mod governance;
pub mod habits;
mod herald;
pub mod memory;
mod standing;
mod status_writer;
mod survey;
mod wish;

use std::{
    collections::HashSet,
    future::ready,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use futures::{FutureExt, StreamExt};
use gleaner_common::{clock, published::Bulletin, settings::Settings};
use gleaner_crds::VirtualCluster;
use gleaner_informers::{cache::Change, cluster::Cluster, metadata::beside, pass_timer::Pace};
use gleaner_ledger::Ledger;
use gleaner_network::controller::Network;
use gleaner_policies::rules::Rulebook;
use gleaner_protocol::api::{Choice, HostGroup, Hosts};
use gleaner_store::{Store, json, owners::Owners};
use gleaner_units::{Duration, Instant};
use kube::ResourceExt;
use tokio::task::block_in_place;
use tracing::warn;

pub use self::governance::payer;
use self::{
    answer::Answer,
    billing::Billing,
    books::Books,
    desk::Desk,
    desks::Desks,
    habits::Habits,
    herald::{Herald, Tidings},
    memory::Memory,
    standing::Standing,
    status_writer::{StatusWriter, news},
    survey::{ByBook, Survey},
};
use crate::cycle_timer::CycleTimer;

/// How long a host that would not start a job is left out of grants.
const SET_ASIDE: Duration = Duration::from_secs(30);

pub struct Allocator {
    cluster: Arc<Cluster>,
    settings: Arc<Settings>,
    store: Store,
    pub ledger: Arc<Ledger>,
    owners: Arc<Owners>,
    writer: StatusWriter,
    pub network: Arc<Network>,
    pub needs: Bulletin<Needs>,
    books: Mutex<Books>,
    desks: Mutex<Desks>,
}

/// What the plan asks of the desktops that may sleep.
#[derive(Default, PartialEq)]
pub struct Needs {
    /// Sleepers that it needs soon.
    pub wanted: HashSet<String>,
    /// Idle ones that it has no use for.
    pub spare: HashSet<String>,
}

/// What one cycle hands on to the next.
#[derive(Default)]
struct Recall {
    stored: ByBook<Memory>,
    herald: Herald,
}

impl Allocator {
    /// A plan that cannot be read costs only the order of the promises.
    pub async fn new(
        cluster: Arc<Cluster>,
        settings: Arc<Settings>,
        store: Store,
        ledger: Arc<Ledger>,
        owners: Arc<Owners>,
        network: Arc<Network>,
    ) -> anyhow::Result<Self> {
        let read = async {
            anyhow::Ok(store.plan().await?.map(|plan| serde_json::from_slice(&plan)).transpose()?)
        };
        let remembered =
            read.await.inspect_err(|cause| warn!(%cause, "cannot read the stored plan"));
        let (remembered, habits) =
            (remembered.ok().flatten().unwrap_or_default(), Habits::load(&store).await?);
        Ok(Self {
            desks: Mutex::new(Desks::new(&cluster)),
            writer: StatusWriter::new(cluster.clone()),
            owners,
            cluster,
            settings,
            store,
            ledger,
            network,
            needs: Bulletin::default(),
            books: Mutex::new(Books::new(remembered, habits, clock::now())),
        })
    }

    pub fn set_aside<'a>(&self, hosts: impl Iterator<Item = &'a String>) {
        let until = clock::now() + SET_ASIDE;
        self.books().set_aside.extend(hosts.map(|host| (host.clone(), until)));
    }

    pub fn is_set_aside(&self, host: &str) -> bool {
        self.books().set_aside.get(host).is_some_and(|&until| until > clock::now())
    }

    /// What stood between a cluster and each host at the last plan.
    pub fn account(&self, cluster: &VirtualCluster) -> Vec<HostGroup> {
        self.books().account(cluster)
    }

    /// Each desktop as it is now, with its chance of staying free.
    pub fn hosts(&self) -> Hosts {
        let (now, habits) = (clock::now(), &mut self.books().habits);
        let (_, desks) = self.desks(now);
        habits.watch(&desks, &self.settings, now);
        habits.hosts(&desks, now)
    }

    /// The desktops of whose place nothing is known.
    pub fn unplaced(&self) -> Vec<String> {
        let (_, desks) = self.desks(clock::now());
        let is_unplaced =
            |place: &[Option<String>]| !place.is_empty() && place.iter().all(Option::is_none);
        desks
            .iter()
            .filter(|desk| is_unplaced(&desk.offer.place))
            .map(|desk| desk.name().to_owned())
            .collect()
    }

    /// The ways to have a reservation for a job of this walltime, to which room for its start is added. Or else why there is none.
    pub fn quote(
        &self,
        mut cluster: VirtualCluster,
        walltime: Duration,
    ) -> Result<Vec<Choice>, String> {
        let rights = self.cluster.rights(&cluster.namespace().unwrap_or_default());
        if let Some(Answer::Waiting { message, .. }) =
            admission::objection(&cluster, &rights, 0, clock::now())
        {
            return Err(message);
        }
        let asked = &mut cluster.spec.demand.walltime.0;
        *asked = *asked + asking::STAGING;
        self.books()
            .campus()
            .ok_or("The operator has only just started.")?
            .0
            .quote(&cluster, walltime)
    }

    /// A job has run to its own end.
    pub fn record_run(&self, namespace: &str, walltime: Duration, ran: Duration) {
        self.books().habits.record_run(namespace, walltime, ran);
    }

    pub async fn run(self: Arc<Self>, timer: Arc<CycleTimer>) -> anyhow::Result<()> {
        let Cluster {
            clusters, hosts, nodes, job_pods, policies, access_policies, namespaces, ..
        } = &*self.cluster;
        let changes = [
            clusters.ticks(),
            hosts.ticks(),
            nodes.ticks(),
            job_pods.ticks(),
            policies.ticks(),
            access_policies.ticks(),
            namespaces.ticks(),
            self.network.model.ticks(),
            self.owners.ticks(),
            self.writer.ticks(),
        ];
        let is_new = |change: &Change<VirtualCluster>| matches!(change, Change::One(it) if it.status.is_none());
        let newcomers = clusters.changes().filter(move |it| ready(is_new(it))).map(drop).boxed();
        let mut pace = Pace::new("allocator", 6, changes).with_errands(newcomers);
        let mut recall = Recall::default();
        loop {
            let longest = pace.pass(timer.time(self.cycle(&mut recall)).map(Ok)).await;
            pace.rest(tokio::time::timeout(longest, recall.herald.wants_more())).await;
        }
    }

    async fn cycle(self: &Arc<Self>, recall: &mut Recall) -> Option<std::time::Duration> {
        // 1. Settle and take back the grants that are over, so that no host is ever seen granted twice.
        // Both go by one view, or a hold could outlast its grant, and pass for that of the next.
        let (now, clusters) = (clock::now(), self.cluster.clusters.all());
        self.follow_owners(&clusters).await;
        self.settle(&clusters, now);
        self.take_back(clusters, now).await;

        // 2. Take a survey, in which whatever still shows a grant holds its hosts.
        let (clusters, pods) = (self.writer.view(), self.cluster.job_pods.all());
        let (survey, answers) = Survey::take(
            &self.cluster,
            &self.settings.levels,
            self.desks(now),
            &clusters,
            &pods,
            now,
        );

        // 3. Plan, store what the grants hold, and write them.
        let mut grants =
            block_in_place(|| self.books().plan(&self.settings, &survey, &self.ledger.sheet()));
        self.needs.post(self.books().campus().map(|(book, _)| book.needs()).unwrap_or_default());
        self.bill(&survey, &mut grants);
        let (free, priced) = grants.into_iter().partition(|(cluster, _)| self.is_covered(cluster));
        self.writer.write_all(news(free)).await;
        let is_kept = self.keep_ledger().await;
        if is_kept {
            self.writer.write_all(news(priced)).await;
        }

        // 4. Keep the promises, and only then tell of them.
        self.keep_plan(&mut recall.stored).await;
        recall.herald.offer(self, || {
            let uncovered = clusters.iter().filter(|cluster| !is_kept && !self.is_covered(cluster));
            let withheld = uncovered.map(|cluster| governance::uid(cluster).to_owned()).collect();
            let answers =
                answers.into_iter().map(|(cluster, answer)| (survey.share(cluster), answer));
            Tidings {
                now,
                books: self.books().copies(&survey),
                answers: answers.collect(),
                withheld,
            }
        });
        self.keep_history(now).await;
        self.tell_costs().await;

        // 5. Say when time alone will call for another cycle.
        let backlog = (!is_kept).then(|| now + Instant::TICK);
        let ends =
            clusters.iter().filter_map(|cluster| standing::end(cluster)).filter(|&end| end > now);
        let allowances = survey.rights.values().filter(|rights| rights.allowance().is_some());
        let renewals = allowances.map(|rights| rights.period(now).until);
        let bills = Billing::next_review(&self.ledger.sheet(), now);
        let next = ends
            .chain(backlog)
            .chain(renewals)
            .chain(bills)
            .chain(self.books().next_review(&survey))
            .min();
        next.map(|next| next.since(now).into())
    }

    async fn take_back(&self, clusters: Vec<Arc<VirtualCluster>>, now: Instant) {
        let holders = clusters.iter().filter(|cluster| cluster.grant().is_some());
        let over = holders.filter_map(|cluster| {
            let home = cluster
                .inside()
                .and_then(|name| self.cluster.clusters.get(&beside(&**cluster, name)));
            match Standing::of(cluster, home.as_deref(), &self.settings.levels, now) {
                Standing::Holds(_) | Standing::Closed => None,
                Standing::Asks => Some((&**cluster, Answer::Released)),
                Standing::Rests(answer) => Some((&**cluster, answer)),
            }
        });
        self.writer.write_all(news(over.collect())).await;
    }

    async fn keep_plan(&self, stored: &mut ByBook<Memory>) {
        let memory = self.books().memory();
        if memory != *stored {
            match self.store.keep_plan(json(&memory)).await {
                Ok(()) => *stored = memory,
                Err(cause) => warn!(%cause, "cannot store the plan"),
            }
        }
    }

    async fn keep_history(&self, now: Instant) {
        let Some(history) = self.books().habits.take_due(now) else { return };
        if let Err(cause) = self.store.keep_history(history).await {
            warn!(%cause, "cannot store the history");
        }
    }

    /// In the order of their names, with the rules that they are under.
    fn desks(&self, now: Instant) -> (Arc<Rulebook>, Vec<Desk>) {
        let mut desks = self.desks.lock().unwrap_or_else(PoisonError::into_inner);
        let (model, rulebook) = (self.network.model.read(), self.cluster.rulebook());
        (rulebook.clone(), desks.at(now, &self.cluster, &self.settings.levels, (model, rulebook)))
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
