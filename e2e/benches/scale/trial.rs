//! One run of the benchmark: fill the campus, queue more jobs, rest, simulate a class change, and kill the operator.

use std::time::{Duration, Instant};

use anyhow::ensure;
use futures::future::try_join_all;
use gleaner_crds::{HarvestJobStatus, HostState, JobPhase};
use gleaner_e2e::{
    on,
    stand_in::{
        StandIns,
        bulk::{await_none, in_bulk},
    },
};
use kube::Client;
use tokio::{task::spawn_blocking, time::sleep};

use crate::{
    launcher::Launchers,
    measurements, pool,
    report::{Figures, Waits, float},
    workload::{self, Researchers},
};

const CLASS_CHANGE: Duration = Duration::from_mins(1);
/// The interval between two of the jobs that measure the time to a grant.
const PROBE_PAUSE: Duration = Duration::from_millis(300);
const QUIET: Duration = Duration::from_secs(30);
/// A little longer than the time that launchers have to reconnect to a new operator.
const RECONNECT_TIME: Duration = Duration::from_secs(50);

pub async fn run(size: usize) -> anyhow::Result<Figures> {
    let (client, began) = (Client::try_default().await?, Instant::now());
    let note = async |what: &str| {
        let used = measurements::operator().await?;
        eprintln!(
            "{size} desktops, {:.0} s: {what} (the operator: {:.0} MiB, {:.0} s of CPU)",
            began.elapsed().as_secs_f64(),
            used.peak_mebibytes,
            used.cpu_seconds
        );
        anyhow::Ok(used)
    };
    let (pool, researchers) =
        (pool::join(&client, size, Launchers).await?, Researchers::new(&client));
    let joined = note("all have joined").await?;

    let mut jobs = workload::jobs();
    let (mut early, mut hosts) = (Vec::new(), 0);
    while hosts < pool::in_main(size) {
        early.extend(jobs.next().inspect(|job| hosts += job.spec.demand.most_hosts()));
    }
    let first = early.len();
    in_bulk(early.into_iter().map(|job| researchers.submit(job))).await?;
    await_answers(&researchers, first).await?;
    await_starts(&researchers).await?;
    let write_rate = measurements::write_rate(&client).await?;
    note(&format!(
        "the main site is full, and the API server takes {write_rate:.0} writes a second"
    ))
    .await?;

    let queueing = Instant::now();
    in_bulk(jobs.take(size).map(|job| researchers.submit(job))).await?;
    await_answers(&researchers, first + size).await?;
    let queueing = queueing.elapsed().as_secs_f64();
    await_starts(&researchers).await?;
    let busy_hosts =
        researchers.sum(|it| if it.phase.holds_hosts() { it.host_names.len() } else { 0 });
    note(&format!("as many jobs wait, after {queueing:.0} s")).await?;

    sleep(QUIET).await;
    let before = measurements::writes(&client).await?;
    sleep(QUIET).await;
    let quiet_writes = (measurements::writes(&client).await? - before) / QUIET.as_secs_f64();
    note(&format!("at rest, there are {quiet_writes:.1} writes a second")).await?;

    let calm_grants = probe(&researchers, "calm", QUIET).await?;
    note(&format!("at rest, grants take {calm_grants:.2?}")).await?;
    let (rushed_grants, ()) =
        tokio::try_join!(probe(&researchers, "rushed", CLASS_CHANGE), change_classes(&pool))?;
    await_starts(&researchers).await?;
    ensure!(
        researchers.sum(|it| (it.refusals + it.failures) as usize) == 0,
        "a start has been given up"
    );
    let heard_by_agent = measurements::heard_by_agent().await?;
    let old = note(&format!("classes have changed, and grants took {rushed_grants:.2?}")).await?;

    let restart = restart(&researchers).await?;
    let new = note(&format!("a new operator has granted after {restart:.1} s")).await?;
    Ok(Figures {
        size,
        busy_hosts,
        peak_mebibytes: old.peak_mebibytes.max(new.peak_mebibytes),
        cpu_seconds: old.cpu_seconds - joined.cpu_seconds + new.cpu_seconds,
        write_rate,
        queueing,
        quiet_writes,
        calm_grants,
        rushed_grants,
        heard_by_agent,
        restart,
    })
}

/// Waits until each job has hosts or a planned start.
async fn await_answers(researchers: &Researchers, jobs: usize) -> anyhow::Result<()> {
    let is_answered =
        |it: &HarvestJobStatus| it.phase.holds_hosts() || it.estimate.planned_start.is_some();
    await_none("jobs with no answer", || jobs - researchers.sum(|it| is_answered(it).into())).await
}

async fn await_starts(researchers: &Researchers) -> anyhow::Result<()> {
    await_none("jobs that are starting", || {
        researchers.sum(|it| (it.phase == JobPhase::Starting).into())
    })
    .await
}

/// Submits small jobs for the free site, evenly over `time`, and measures how long they wait for their grants.
async fn probe(researchers: &Researchers, name: &str, time: Duration) -> anyhow::Result<Waits> {
    let turns = (0..).map(|number| PROBE_PAUSE * number).take_while(|&turn| turn < time);
    let probes = turns.map(async |turn| {
        sleep(turn).await;
        researchers.probe(format!("{name}-{}", turn.as_millis())).await
    });
    let mut waits = try_join_all(probes).await?;
    waits.sort();
    let percentile = |share: usize| waits[(waits.len() * share).div_ceil(100) - 1].as_secs_f64();
    Ok(Waits { median: percentile(50), slow: percentile(99) })
}

async fn change_classes(pool: &StandIns) -> anyhow::Result<()> {
    let classes = pool::classes(pool);
    let logins = (0..classes.len()).map(async |number| {
        sleep(CLASS_CHANGE.mul_f64(float(number) / float(classes.len()))).await;
        classes[number].set_in_use(true).await
    });
    try_join_all(logins).await?;
    await_none("desktops that have not reported", || classes.len() - pool.count(HostState::InUse))
        .await?;
    await_none("pods on desktops in use", || classes.iter().filter(|it| it.has_pods()).count())
        .await
}

/// Returns the seconds from killing the operator until its successor has granted a job. Fails if any job was disturbed.
async fn restart(researchers: &Researchers) -> anyhow::Result<f64> {
    let problems = || researchers.sum(|it| (it.interruptions + it.refusals + it.failures) as usize);
    let (before, began) = (problems(), Instant::now());
    spawn_blocking(|| on("server", "kill -KILL $(pidof gleaner-operator)").ok()).await?;
    researchers.probe("after-the-restart".to_owned()).await?;
    let took = began.elapsed().as_secs_f64();
    sleep(RECONNECT_TIME).await;
    ensure!(problems() == before, "the restart has interrupted {} jobs", problems() - before);
    Ok(took)
}
