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
use gleaner_protocol::{
    Assignment,
    broker::{Ending, OUTPUT_LIMIT, Order, Outcome, Roster, Setback, Stage},
    layout, shell,
    tls::Dialer,
    wire,
};
use tokio::{io::AsyncWriteExt, sync::watch};

use crate::{
    agent::Agent,
    awake,
    checkpoint::{self, Checkpointer},
    command, counters,
    environment::Environment,
    gang::{self, Gang},
    heartbeat, outputs,
    processes::Processes,
    run_gate::{GateState, RunGate},
    scripts,
    shell::{Server, greet},
    spool::Spool,
    staging::{self, Relay},
    tasks,
    uplink::Uplink,
    workspace::Workspace,
};

const GREETINGS_AT_ONCE: usize = 32;
/// A shorter pause is not worth a change of the job's status.
const SHORTEST_PAUSE: Duration = Duration::from_secs(3);
const NO_ORDERS: &str = "no more orders can come";
/// The error of a launcher that is told to run before it has had its go or greeted the other hosts. This happens to a pod that is
/// restored from a backup of etcd, since the kubelet starts the pod afresh.
const TOO_LATE: &str = "the attempt has begun without it";

/// The state that all parts of the launcher share during one attempt.
pub struct Host {
    pub assignment: Assignment,
    pub run_gate: RunGate,
    pub environment: Environment,
    pub processes: Processes,
    pub dialer: Dialer,
    pub workspace: Arc<Workspace>,
    /// Set once the broker has sent the roster.
    pub gang: RefCell<Option<Rc<Gang>>>,
    pub relay: Relay,
    pub checkpointer: OnceCell<Checkpointer>,
    /// How long the job has run, including the time that its checkpoint preserved from earlier attempts.
    pub work: Rc<Cell<Duration>>,
    /// Why the last checkpoint has failed, if it has.
    pub checkpoint_error: watch::Sender<Option<String>>,
    spool: Spool,
    stage: watch::Sender<Stage>,
}

/// Why a host stops before the command has ended.
enum Halt {
    Setback(Setback),
    /// An error in the launcher itself.
    Fault(anyhow::Error),
}

impl From<anyhow::Error> for Halt {
    fn from(error: anyhow::Error) -> Self {
        Self::Fault(error)
    }
}

/// Runs this host's part of the attempt until the attempt is over. When PID 1 exits, the kernel kills all other processes.
pub async fn serve(assignment: Assignment, words: &[OsString]) -> anyhow::Result<()> {
    let processes = Processes::become_init()?;
    let agent = Agent::listen()?;
    let (entrypoint, command) =
        words.split_at_checked(assignment.entrypoint_words).context("the command is missing")?;
    let credentials = gang::credentials()?;
    let listener = wire::listen(shell::PORT).await.context("cannot listen for the other hosts")?;
    let environment = Environment::of_container(entrypoint, assignment.working_dir.as_deref());
    let (gang, relay, checkpointer, checkpoint_error) = Default::default();
    let host = Host {
        workspace: Arc::new(Workspace::new(environment.directory(), &assignment.duties.mounts)),
        work: Cell::new(assignment.duties.resume.map(|resume| resume.work).unwrap_or_default())
            .into(),
        environment,
        gang,
        relay,
        checkpointer,
        checkpoint_error,
        spool: Spool::create(Path::new(layout::RUN), OUTPUT_LIMIT).context("cannot keep output")?,
        dialer: credentials.dialer()?,
        stage: watch::Sender::new(Stage::AwaitingGo),
        assignment,
        run_gate: RunGate::new(),
        processes,
    };

    let (orders, incoming) = watch::channel(Order::Wait);
    let uplink = Uplink {
        assignment: &host.assignment,
        dialer: &host.dialer,
        spool: &host.spool,
        stage: host.stage.subscribe(),
        orders,
    };
    let server = Server { acceptor: credentials.mutual_acceptor()?, host: &host };
    tokio::select! {
        result = uplink.maintain() => result,
        () = server.serve(listener) => Ok(()),
        result = agent.follow_signals(&host.run_gate) => result,
        error = host.run_gate.enforce(&host.processes) => Err(error),
        result = host.processes.reap() => result,
        Err(error) = host.follow_orders(incoming, command) => Err(error),
    }
}

impl Host {
    /// Writes to the container's log, for `kubectl logs`. The first host also adds the bytes to the job's stored output.
    pub async fn print(&self, bytes: &[u8]) {
        if self.assignment.host == 0 {
            self.spool.append(bytes);
        }
        // The job continues even if the container's log cannot be written.
        let mut log = tokio::io::stdout();
        log.write_all(bytes).await.ok();
        log.flush().await.ok();
    }

    /// Takes this host through the attempt's stages as the broker orders, and then reports how the attempt ended.
    async fn follow_orders(
        &self,
        orders: watch::Receiver<Order>,
        command: &[OsString],
    ) -> anyhow::Result<()> {
        let (mut ending, has_begun, mut end) =
            (Ending::default(), Cell::new(false), orders.clone());
        let steps = async {
            self.join_gang(orders.clone()).await?;
            self.stage.send_replace(Stage::Preparing);
            self.prepare(&has_begun).await?;
            self.stage.send_replace(Stage::Prepared);
            orders
                .clone()
                .wait_for(|order| matches!(order, Order::Run { .. }))
                .await
                .context(NO_ORDERS)?;
            Ok(self.run(orders, command).await?)
        };
        tokio::select! {
            biased;
            _ = end.wait_for(|order| *order == Order::End) => {}
            result = steps => match result {
                Ok(outcome) => ending.outcome = Some(outcome),
                Err(Halt::Setback(setback)) => ending.setbacks.push(setback),
                Err(Halt::Fault(error)) => return Err(error),
            },
        }
        self.processes.kill_all();
        (ending.out_of_memory, ending.work) = (counters::oom_kills() > 0, self.work.get());
        ending.restored = self
            .assignment
            .duties
            .resume
            .filter(|_| !self.checkpointer.get().is_some_and(Checkpointer::has_saved));
        if has_begun.get() {
            self.finish(&mut ending.setbacks).await;
        }
        self.processes.end_all();
        if let Err(error) = self.spool.close() {
            eprintln!("gleaner-launcher: cannot keep the end of the output: {error}");
        }
        self.stage.send_replace(Stage::Ended(ending.into()));
        Ok(())
    }

    /// Returns when every host has its go, has greeted its peers and has the inputs.
    async fn join_gang(&self, mut orders: watch::Receiver<Order>) -> Result<(), Halt> {
        await_go(&self.run_gate, &mut orders).await?;
        self.stage.send_replace(Stage::Cleared);
        let mut lacks_inputs = self.assignment.duties.has_inputs;
        loop {
            let order = orders.borrow_and_update().clone();
            match order {
                Order::Wait | Order::End => {}
                Order::Meet(roster) => {
                    let (gang, stage) = self.greet_peers(roster).await?;
                    if matches!(stage, Stage::Met { .. }) && std::mem::take(&mut lacks_inputs) {
                        self.stage.send_replace(Stage::Fetching);
                        staging::fetch_inputs(self, &gang).await.map_err(Halt::Setback)?;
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
    async fn prepare(&self, has_begun: &Cell<bool>) -> Result<(), Halt> {
        let restored = staging::install_files(self).await.map_err(Halt::Setback)?;
        has_begun.set(true);
        for script in &self.assignment.duties.prepare {
            scripts::run(self, script)
                .await
                .map_err(|failure| Halt::Setback(Setback::Prepare(failure)))?;
        }
        let duties = &self.assignment.duties;
        if let Some(rule) = duties.checkpoint.as_ref().filter(|_| duties.tasks.is_none()) {
            let rules = (rule, duties.outputs.as_ref());
            self.checkpointer
                .set(
                    Checkpointer::new(self.workspace.clone(), rules, restored, self.work.clone())
                        .await?,
                )
                .ok();
        }
        Ok(())
    }

    /// Runs the job. Only the first host runs the command and returns its outcome. Other hosts and a sweep's hosts run until
    /// cancelled.
    async fn run(
        &self,
        orders: watch::Receiver<Order>,
        command: &[OsString],
    ) -> anyhow::Result<Outcome> {
        if let Some(choice) = &self.assignment.duties.tasks {
            tokio::select! {
                biased;
                never = self.report_running() => never,
                result = tasks::work(self, choice, command, orders.clone()) => match result? {},
            }
        }
        let gang = self.gang.borrow().clone().filter(|gang| gang.own == 0);
        let leading = async {
            if let Some(gang) = &gang {
                let checkpoints = async {
                    if let Some(rule) = &self.assignment.duties.checkpoint {
                        checkpoint::lead_gang(self, gang, rule, orders).await;
                    }
                };
                tokio::join!(heartbeat::lead(gang, &self.dialer, &self.run_gate), checkpoints);
            }
            pending().await
        };
        let sampling = async {
            if let Some(checkpointer) = self.checkpointer.get() {
                checkpointer.sample_writes(self).await;
            }
            pending().await
        };
        tokio::select! {
            biased;
            never = self.report_running() => never,
            never = leading => never,
            never = sampling => never,
            outcome = command::run(self, command), if gang.is_some() => outcome,
            never = self.run_gate.count_run_time(&self.work) => never,
        }
    }

    /// Runs the `cleanup` scripts, and uploads the outputs.
    async fn finish(&self, setbacks: &mut Vec<Setback>) {
        let duties = &self.assignment.duties;
        self.stage.send_replace(Stage::Finishing);
        self.run_gate.leave_gang();
        for script in &duties.cleanup {
            setbacks.extend(scripts::run(self, script).await.err().map(Setback::Cleanup));
        }
        self.processes.end_all();
        if let Some(choice) = &duties.outputs {
            setbacks.extend(outputs::collect(self, choice).await);
        }
    }

    async fn report_running(&self) -> ! {
        let mut checkpoint_error = self.checkpoint_error.subscribe();
        loop {
            let why = checkpoint_error.borrow_and_update().clone();
            self.stage.send_replace(why.map_or(Stage::Running, |why| Stage::Unsaved { why }));
            tokio::select! {
                _ = checkpoint_error.changed() => {}
                () = self.run_gate.until(|state| !state.is_allowed()) => {
                    if awake::timeout(SHORTEST_PAUSE, self.run_gate.until(GateState::is_allowed)).await.is_none() {
                        self.stage.send_replace(Stage::Paused);
                        self.run_gate.until(GateState::is_allowed).await;
                    }
                }
            }
        }
    }

    /// Writes the host file and checks connectivity. The first host greets all the others, and each other host greets the first
    /// and the next. This tests every host in both directions without a connection for each pair.
    async fn greet_peers(&self, roster: Roster) -> anyhow::Result<(Rc<Gang>, Stage)> {
        let Assignment { attempt, host, slots, .. } = &self.assignment;
        let gang = Rc::new(Gang {
            attempt: attempt.clone(),
            peers: roster.peers,
            own: *host,
            folder: self.workspace.folder.clone(),
            baseline: self.environment.baseline(),
        });
        gang.write(*slots)?;
        self.gang.replace(Some(gang.clone()));

        let is_mine =
            |&other: &usize| other != *host && (*host == 0 || [0, host + 1].contains(&other));
        let greeted = stream::iter((0..gang.peers.len()).filter(is_mine))
            .map(|other| Ok(&gang.peers[other]))
            .try_for_each_concurrent(GREETINGS_AT_ONCE, async |peer| {
                greet(&gang, &self.dialer, peer).await.map_err(|error| Stage::PeerUnreachable {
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
