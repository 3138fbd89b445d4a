//! One host's part in an attempt: the steps that it takes at the broker's orders.

use std::{
    cell::{Cell, OnceCell, RefCell},
    ffi::OsString,
    future::pending,
    path::Path,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail};
use futures::{StreamExt, TryStreamExt, stream};
use gleaner_files::Tree;
use gleaner_protocol::{
    Assignment,
    broker::{Ending, HostProblem, OUTPUT_LIMIT, Order, Outcome, Roster, Stage},
    files::HostRequest,
    launch_options::LaunchOptions,
    layout, shell,
    tls::Credentials,
    wire,
};
use tokio::sync::watch;

use crate::{
    agent::Agent,
    awake,
    checkpoint::{CaptureFailures, Checkpointer, Leader, Subject},
    command, counters,
    environment::Environment,
    gang::Gang,
    heartbeat,
    inputs::{self, InputRelay},
    processes::Processes,
    run_gate::{GateState, RunGate},
    runtime::blocking,
    scripts,
    shell::{FileExchange, Server},
    spool::Spool,
    store::StoreClient,
    supervisor::Supervisor,
    tasks::{self, Runner, SharedState},
    transfer::TransferError,
    uplink::{Broker, Uplink},
    workspace::{WorkingDir, Workspace},
};

const GREETINGS_AT_ONCE: usize = 32;
/// A shorter pause is not worth a change of the job's status.
const SHORTEST_PAUSE: Duration = Duration::from_secs(3);
const NO_ORDERS: &str = "the connection to the broker has ended";
/// The error of a launcher that is told to run before it has had its go or greeted the other hosts. This happens to a pod that is
/// restored from a backup of etcd, since the kubelet starts the pod afresh.
const TOO_LATE: &str = "the attempt had already begun when this launcher started";

struct Host<'a> {
    assignment: &'a Assignment,
    broker: Broker<'a>,
    supervisor: &'a Supervisor,
    workspace: Workspace<'a>,
    inputs: InputRelay,
    /// Set once the broker has sent the roster.
    gang: RefCell<Option<Rc<Gang>>>,
    checkpointer: OnceCell<Checkpointer<'a>>,
    capture_failures: CaptureFailures,
    /// How long the job has run, including the time that its checkpoint preserved from earlier attempts.
    run_time: Cell<Duration>,
    stage: watch::Sender<Stage>,
}

/// Why a host stops before the command has ended.
enum Halt {
    HostProblem(HostProblem),
    /// An error in the launcher itself.
    Error(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(error)
    }
}

/// Runs this host's part of the attempt until the attempt is over. When PID 1 exits, the kernel kills all other processes.
pub async fn serve(assignment: Assignment, words: &[OsString]) -> anyhow::Result<()> {
    let processes = Processes::become_init()?;
    let agent = Agent::listen()?;
    let (entrypoint, command) =
        words.split_at_checked(assignment.entrypoint_words).context("the command is missing")?;
    let credentials = Credentials::read(layout::CREDENTIALS.as_ref())?;
    let listener = wire::listen(shell::PORT).await.context("cannot listen for the other hosts")?;
    let environment = Environment::of_container(entrypoint, assignment.working_dir.as_deref());
    let dir = Arc::new(WorkingDir::new(environment.directory(), &assignment.options.mounts));
    let spool = Spool::create(Path::new(layout::RUN), OUTPUT_LIMIT)
        .context("cannot create a file for the job's output")?;
    let is_first_host = assignment.host == 0;
    let supervisor =
        &Supervisor { gate: RunGate::new(), processes, environment, spool, is_first_host };
    let broker = Broker { assignment: &assignment, dialer: &credentials.dialer()? };
    let host = Host {
        assignment: &assignment,
        broker,
        supervisor,
        workspace: Workspace { dir: dir.clone(), store: StoreClient(broker) },
        inputs: InputRelay::default(),
        gang: RefCell::default(),
        checkpointer: OnceCell::new(),
        capture_failures: CaptureFailures::default(),
        run_time: assignment.options.resume.map_or(Duration::ZERO, |resume| resume.work).into(),
        stage: watch::Sender::new(Stage::AwaitingGo),
    };
    let Supervisor { gate, processes, spool, .. } = supervisor;
    let (orders, incoming) = watch::channel(Order::Wait);
    let uplink = Uplink { broker, spool, stage: host.stage.subscribe(), orders };
    let server = Server {
        acceptor: credentials.mutual_acceptor()?,
        certificate_name: assignment.attempt.certificate_name(),
        supervisor,
        files: FileExchange { dir, gate, gang: &host.gang, inputs: &host.inputs },
        checkpointer: &host.checkpointer,
    };
    tokio::select! {
        result = uplink.maintain() => result,
        () = server.serve(listener) => Ok(()),
        result = agent.follow_signals(gate) => result,
        error = gate.enforce(processes) => Err(error),
        result = processes.reap() => result,
        Err(error) = host.follow_orders(incoming, command) => Err(error),
    }
}

impl<'a> Host<'a> {
    /// Takes this host through the attempt's stages as the broker orders, and then reports how the attempt ended.
    async fn follow_orders(
        &'a self,
        orders: watch::Receiver<Order>,
        command: &[OsString],
    ) -> anyhow::Result<()> {
        let mut ending = Ending::default();
        let has_begun = Cell::new(false);
        let mut end = orders.clone();
        let steps = async {
            self.join_gang(orders.clone()).await?;
            self.stage.send_replace(Stage::Preparing);
            self.prepare(&has_begun).await?;
            self.stage.send_replace(Stage::Prepared);
            let is_run = |order: &Order| matches!(order, Order::Run { .. });
            orders.clone().wait_for(is_run).await.context(NO_ORDERS)?;
            Ok(self.run(orders, command).await?)
        };
        tokio::select! {
            biased;
            _ = end.wait_for(|order| *order == Order::End) => {}
            result = steps => match result {
                Ok(outcome) => ending.outcome = Some(outcome),
                Err(Halt::HostProblem(problem)) => ending.problems.push(problem),
                Err(Halt::Error(error)) => return Err(error),
            },
        }
        self.supervisor.processes.kill_all();
        ending.out_of_memory = counters::oom_kills() > 0;
        ending.work = self.run_time.get();
        let has_saved = self.checkpointer.get().is_some_and(|it| it.has_saved.get());
        ending.restored = self.assignment.options.resume.filter(|_| !has_saved);
        if has_begun.get() {
            self.finish(&mut ending.problems).await;
        }
        self.supervisor.processes.end_all();
        if let Err(error) = self.supervisor.spool.close() {
            eprintln!("gleaner-launcher: cannot save the end of the output: {error}");
        }
        self.stage.send_replace(Stage::Ended(ending.into()));
        Ok(())
    }

    /// Returns when every host has its go, has greeted its peers and has the inputs.
    async fn join_gang(&self, mut orders: watch::Receiver<Order>) -> Result<(), Halt> {
        await_go(&self.supervisor.gate, &mut orders).await?;
        self.stage.send_replace(Stage::GoReceived);
        let mut lacks_inputs = self.assignment.options.has_inputs;
        loop {
            let order = orders.borrow_and_update().clone();
            match order {
                Order::Wait | Order::End => {}
                Order::Meet(roster) => {
                    let (gang, stage) = self.greet_peers(roster).await?;
                    if matches!(stage, Stage::Met { .. }) && std::mem::take(&mut lacks_inputs) {
                        self.stage.send_replace(Stage::Fetching);
                        self.inputs
                            .fetch(&self.workspace, &gang)
                            .await
                            .map_err(Halt::HostProblem)?;
                    }
                    self.stage.send_replace(stage);
                }
                Order::Prepare | Order::Run { .. } => {
                    self.gang.borrow().as_ref().context(TOO_LATE)?;
                    return Ok(());
                }
            }
            orders.changed().await.context(NO_ORDERS)?;
        }
    }

    /// Puts the files in place, and runs the `prepare` scripts. `has_begun` is set once job code may have run.
    async fn prepare(&'a self, has_begun: &Cell<bool>) -> Result<(), Halt> {
        let LaunchOptions { prepare, checkpoint, outputs, tasks, .. } = &self.assignment.options;
        let restored = self.install_files().await.map_err(Halt::HostProblem)?;
        has_begun.set(true);
        for script in prepare {
            let ran = scripts::run(self.supervisor, script).await;
            ran.map_err(|failure| Halt::HostProblem(HostProblem::Prepare(failure)))?;
        }
        if let (Some(rule), None) = (checkpoint, tasks) {
            let subject = Subject {
                workspace: self.workspace.clone(),
                outputs: outputs.as_ref(),
                gate: &self.supervisor.gate,
                run_time: &self.run_time,
                restored,
            };
            self.checkpointer.set(Checkpointer::new(self.supervisor, rule, subject).await?).ok();
        }
        Ok(())
    }

    /// Puts the inputs in place, and restores any checkpoint over them. Returns the checkpoint's tree.
    async fn install_files(&self) -> Result<Tree, HostProblem> {
        let LaunchOptions { checkpoint, outputs, resume, .. } = &self.assignment.options;
        let dir = self.workspace.dir.clone();
        self.inputs.install(dir.path.clone()).await.map_err(inputs::problem)?;
        if checkpoint.is_some() || outputs.is_some() {
            blocking(move || dir.mark_beginning()).await;
        }
        let Some(resume) = resume else { return Ok(Tree::default()) };
        match self.workspace.restore(HostRequest::Restore(resume.round)).await {
            Ok(part) => Ok(part.tree),
            Err(TransferError::Damaged(_) | TransferError::Missing) => {
                Err(HostProblem::CheckpointDamaged)
            }
            Err(error) => Err(inputs::problem(error)),
        }
    }

    /// Runs the job. Only the first host runs the command and returns its outcome. Other hosts and a sweep's hosts run until
    /// cancelled.
    async fn run(
        &self,
        orders: watch::Receiver<Order>,
        words: &[OsString],
    ) -> anyhow::Result<Outcome> {
        let Self { assignment, supervisor, workspace, .. } = self;
        let leader = &Leader { orders, failures: &self.capture_failures };
        if let Some(selection) = &assignment.options.tasks {
            let filter = selection.filter()?.into();
            let runner = Runner {
                assignment,
                supervisor,
                workspace,
                leader,
                selection,
                filter,
                words,
                shared: SharedState::default(),
            };
            tokio::select! {
                            biased;
                            never = self.report_running() => never,
                            never = tasks::work(runner, self.broker) => never,
            }
        }
        let gang = self.gang.borrow().clone().filter(|gang| gang.own == 0);
        let leading = async {
            if let Some(gang) = &gang {
                let checkpoints = async {
                    if let Some(checkpointer) = self.checkpointer.get() {
                        leader
                            .lead_gang(checkpointer, gang, assignment.options.resume.is_some())
                            .await;
                    }
                };
                tokio::join!(heartbeat::lead(gang, &supervisor.gate), checkpoints);
            }
            pending().await
        };
        let sampling = async {
            if let Some(checkpointer) = self.checkpointer.get() {
                checkpointer.sample_writes().await;
            }
            pending().await
        };
        let time_left = assignment.walltime.saturating_sub(self.run_time.get());
        tokio::select! {
            biased;
            never = self.report_running() => never,
            never = leading => never,
            never = sampling => never,
            outcome = command::run(supervisor, words, time_left), if gang.is_some() => outcome,
            never = supervisor.gate.count_run_time(&self.run_time) => never,
        }
    }

    /// Runs the `cleanup` scripts, and uploads the outputs.
    async fn finish(&self, problems: &mut Vec<HostProblem>) {
        let options = &self.assignment.options;
        self.stage.send_replace(Stage::Finishing);
        self.supervisor.gate.leave_gang();
        for script in &options.cleanup {
            let ran = scripts::run(self.supervisor, script).await;
            problems.extend(ran.err().map(HostProblem::Cleanup));
        }
        self.supervisor.processes.end_all();
        if let Some(selection) = &options.outputs {
            match self.workspace.collect_outputs(selection).await {
                Ok(problem) => problems.extend(problem),
                Err(cause) => {
                    problems.push(HostProblem::OutputsNotStored { cause: cause.to_string() });
                }
            }
        }
    }

    async fn report_running(&self) -> ! {
        let gate = &self.supervisor.gate;
        loop {
            let why = self.capture_failures.first();
            self.stage
                .send_replace(why.map_or(Stage::Running, |why| Stage::CheckpointFailed { why }));
            tokio::select! {
                () = self.capture_failures.changed() => {}
                () = gate.until(|state| !state.is_allowed()) => {
                    if awake::timeout(SHORTEST_PAUSE, gate.until(GateState::is_allowed)).await.is_none() {
                        self.stage.send_replace(Stage::Paused);
                        gate.until(GateState::is_allowed).await;
                    }
                }
            }
        }
    }

    /// Writes the host file and checks connectivity. The first host greets all the others, and each other host greets the first
    /// and the next. This tests every host in both directions without a connection for each pair.
    async fn greet_peers(&self, roster: Roster) -> anyhow::Result<(Rc<Gang>, Stage)> {
        let Assignment { attempt, host, slots, .. } = self.assignment;
        let gang = Rc::new(Gang {
            attempt: attempt.clone(),
            peers: roster.peers,
            own: *host,
            folder: self.workspace.dir.path.clone(),
            baseline: self.supervisor.environment.baseline(),
            dialer: self.broker.dialer.clone().into(),
        });
        gang.write(*slots)?;
        self.gang.replace(Some(gang.clone()));

        let is_mine =
            |&other: &usize| other != *host && (*host == 0 || [0, host + 1].contains(&other));
        let greeted = stream::iter((0..gang.peers.len()).filter(is_mine))
            .map(|other| Ok(&gang.peers[other]))
            .try_for_each_concurrent(GREETINGS_AT_ONCE, async |peer| {
                gang.greet(peer).await.map_err(|error| Stage::PeerUnreachable {
                    peer: peer.name.clone(),
                    cause: error.root_cause().to_string(),
                })
            });
        let stage = greeted.await.err().unwrap_or(Stage::Met { roster: roster.number });
        Ok((gang, stage))
    }
}

async fn await_go(run_gate: &RunGate, orders: &mut watch::Receiver<Order>) -> anyhow::Result<()> {
    tokio::select! {
        () = run_gate.granted() => Ok(()),
        Ok(_) = orders.wait_for(|order| matches!(order, Order::Prepare | Order::Run { .. })) => bail!(TOO_LATE),
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_launcher_waits_for_no_go_once_the_attempt_has_begun_without_it() {
        let (run_gate, (sender, mut orders)) = (RunGate::new(), watch::channel(Order::Wait));
        assert!(await_go(&run_gate, &mut orders).now_or_never().is_none());
        sender.send_replace(Order::Run { until: None });
        let ended = await_go(&run_gate, &mut orders).now_or_never().unwrap();
        assert_eq!(ended.unwrap_err().to_string(), TOO_LATE);
    }
}
