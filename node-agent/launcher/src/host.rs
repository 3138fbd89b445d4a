//! One host's part in an attempt: the steps that it takes at the broker's orders.

use std::{ffi::OsString, future::pending, path::Path, time::Duration};

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use gleaner_protocol::{
    Assignment,
    broker::{Ending, OUTPUT_LIMIT, Order, Roster, Stage},
    layout, shell,
    tls::Dialer,
    wire,
};
use tokio::sync::watch;

use crate::{
    agent::Agent,
    awake,
    clearance::Clearance,
    command, counters,
    environment::Environment,
    gang::{self, Gang},
    processes::Processes,
    pulse,
    shell::{Server, greet},
    spool::Spool,
    uplink::Uplink,
};

const GREETINGS_AT_ONCE: usize = 32;
/// A standstill that is shorter is not worth a change of the job's status.
const SHORTEST_PAUSE: Duration = Duration::from_secs(3);

pub struct Host {
    pub assignment: Assignment,
    pub clearance: Clearance,
    pub environment: Environment,
    pub processes: Processes,
    pub spool: Spool,
    dialer: Dialer,
    stage: watch::Sender<Stage>,
}

/// Serves until the attempt is over. When PID 1 exits, the kernel kills the rest.
pub async fn serve(assignment: Assignment, words: &[OsString]) -> anyhow::Result<()> {
    let processes = Processes::take_charge()?;
    let agent = Agent::listen()?;
    let (entrypoint, command) =
        words.split_at_checked(assignment.entrypoint_words).context("the command is missing")?;
    let credentials = gang::credentials()?;
    let listener = wire::listen(shell::PORT).await.context("cannot listen for the other hosts")?;
    let host = Host {
        environment: Environment::of_container(entrypoint, assignment.working_dir.as_deref()),
        spool: Spool::create(Path::new(layout::RUN), OUTPUT_LIMIT).context("cannot keep output")?,
        dialer: credentials.dialer()?,
        stage: watch::Sender::new(Stage::AwaitingGo),
        assignment,
        clearance: Clearance::new(),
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
    let server = Server {
        acceptor: credentials.mutual_acceptor()?,
        attempt_name: host.assignment.attempt.certificate_name(),
        clearance: &host.clearance,
        environment: &host.environment,
        processes: &host.processes,
    };
    tokio::select! {
        result = uplink.maintain() => result,
        () = server.serve(listener) => Ok(()),
        result = agent.heed(&host.clearance) => result,
        error = host.clearance.enforce(&host.processes) => Err(error),
        result = host.processes.reap() => result,
        Err(error) = host.obey(incoming, command) => Err(error),
    }
}

impl Host {
    async fn obey(
        &self,
        mut orders: watch::Receiver<Order>,
        command: &[OsString],
    ) -> anyhow::Result<()> {
        self.clearance.granted().await;
        self.stage.send_replace(Stage::Cleared);

        let mut gang = None;
        loop {
            let order = orders.borrow_and_update().clone();
            match order {
                Order::Wait => {}
                Order::Meet(roster) => gang = Some(self.meet(roster).await?),
                Order::Run | Order::End => break,
            }
            orders.changed().await?;
        }

        let is_first = self.assignment.host == 0;
        let leading = async {
            if let Some(gang) = gang.as_ref().filter(|_| is_first) {
                pulse::lead(gang, &self.dialer, &self.clearance).await;
            }
            pending().await
        };
        let outcome = tokio::select! {
            biased;
            _ = orders.wait_for(|order| *order == Order::End) => None,
            never = self.report_pauses() => never,
            never = leading => never,
            outcome = command::run(self, command), if is_first => Some(outcome?),
        };
        self.processes.end_all();
        self.stage.send_replace(Stage::Ended(Ending {
            outcome,
            out_of_memory: counters::ran_out_of_memory(),
        }));
        Ok(())
    }

    async fn report_pauses(&self) -> ! {
        loop {
            self.stage.send_replace(Stage::Running);
            self.clearance.withheld().await;
            if awake::timeout(SHORTEST_PAUSE, self.clearance.granted()).await.is_none() {
                self.stage.send_replace(Stage::Paused);
                self.clearance.granted().await;
            }
        }
    }

    /// The first host greets all the others. Each of those greets the first and
    /// the next, which tries every host both ways without a call for each pair.
    async fn meet(&self, roster: Roster) -> anyhow::Result<Gang> {
        let Assignment { attempt, host, slots, .. } = &self.assignment;
        let baseline = self.environment.baseline();
        let gang = Gang { attempt: attempt.clone(), peers: roster.peers, baseline };
        gang.write(*slots)?;

        let is_mine =
            |&other: &usize| other != *host && (*host == 0 || [0, host + 1].contains(&other));
        let greeted = stream::iter((0..gang.peers.len()).filter(is_mine))
            .map(|other| Ok(&gang.peers[other]))
            .try_for_each_concurrent(GREETINGS_AT_ONCE, async |peer| {
                greet(&gang, &self.dialer, peer).await.map_err(|error| Stage::CutOff {
                    peer: peer.name.clone(),
                    cause: error.root_cause().to_string(),
                })
            });
        self.stage
            .send_replace(greeted.await.err().unwrap_or(Stage::Met { roster: roster.number }));
        Ok(gang)
    }
}
