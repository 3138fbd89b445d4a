//! One host's part in an attempt: the steps that it takes at the broker's orders.

use std::{ffi::OsString, path::Path};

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
    clearance::{self, Clearance},
    command,
    environment::Environment,
    gang::{self, Gang},
    memory,
    processes::Processes,
    shell::{Server, greet},
    spool::Spool,
    uplink::Uplink,
};

const GREETINGS_AT_ONCE: usize = 32;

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
    let (agent, clearance) = clearance::Listener::start()?;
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
        clearance,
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
        result = agent.enforce(&host.processes) => result,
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

        loop {
            let order = orders.borrow_and_update().clone();
            match order {
                Order::Wait => {}
                Order::Meet(roster) => drop(self.stage.send_replace(self.meet(roster).await?)),
                Order::Run | Order::End => break,
            }
            orders.changed().await?;
        }

        self.stage.send_replace(Stage::Running);
        let outcome = tokio::select! {
            biased;
            _ = orders.wait_for(|order| *order == Order::End) => None,
            outcome = command::run(self, command), if self.assignment.host == 0 => Some(outcome?),
        };
        self.processes.end_all();
        self.stage.send_replace(Stage::Ended(Ending {
            outcome,
            out_of_memory: memory::ran_out(),
            stood_still: self.processes.were_ever_stopped(),
        }));
        Ok(())
    }

    /// The first host greets all the others. Each of those greets the first and
    /// the next, which tries every host both ways without a call for each pair.
    async fn meet(&self, roster: Roster) -> anyhow::Result<Stage> {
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
        Ok(greeted.await.err().unwrap_or(Stage::Met { roster: roster.number }))
    }
}
