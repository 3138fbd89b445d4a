//! One campus's day: it fills, queues, rests, changes classes, and loses its operator.

use std::time::{Duration, Instant};

use anyhow::ensure;
use futures::future::try_join_all;
use gleaner_crds::{HarvestJobStatus, HostState, JobPhase};
use gleaner_e2e::on;
use kube::Client;
use tokio::{task::spawn_blocking, time::sleep};

use crate::{
    api::{await_none, in_bulk},
    gauges,
    pool::{self, Pool},
    report::{Figures, float},
    workload::{self, Researchers},
};

const CLASS_CHANGE: Duration = Duration::from_mins(1);
/// How many jobs that fit are submitted in the course of it.
const PROBES: usize = 200;
const QUIET: Duration = Duration::from_secs(30);
/// The time that launchers have to find a new operator, and a little more.
const ROLL_CALL: Duration = Duration::from_secs(50);

pub async fn run(size: usize) -> anyhow::Result<Figures> {
    let (client, began) = (Client::try_default().await?, Instant::now());
    let note = async |what: &str| {
        let used = gauges::operator().await?;
        eprintln!(
            "{size} desktops, {:.0} s: {what} (the operator: {:.0} MiB, {:.0} s of CPU)",
            began.elapsed().as_secs_f64(),
            used.peak_mebibytes,
            used.cpu_seconds
        );
        anyhow::Ok(used)
    };
    let (pool, researchers) = (Pool::join(&client, size).await?, Researchers::new(&client));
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
    let write_rate = gauges::write_rate(&client).await?;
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
    let before = gauges::writes(&client).await?;
    sleep(QUIET).await;
    let quiet_writes = (gauges::writes(&client).await? - before) / QUIET.as_secs_f64();
    note(&format!("at rest, there are {quiet_writes:.1} writes a second")).await?;

    let grants = change_classes(&pool, &researchers).await?;
    let heard_by_agent = gauges::heard_by_agent().await?;
    let (median_grant, slow_grant) = (grants[PROBES / 2], grants[PROBES * 99 / 100 - 1]);
    let old = note(&format!(
        "classes have changed, with grants in {median_grant:.2} to {slow_grant:.2} s"
    ))
    .await?;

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
        median_grant,
        slow_grant,
        heard_by_agent,
        restart,
    })
}

/// Each job has hosts or a planned start.
async fn await_answers(researchers: &Researchers, jobs: usize) -> anyhow::Result<()> {
    let is_answered =
        |it: &HarvestJobStatus| it.phase.holds_hosts() || it.prospect.planned_start.is_some();
    await_none("jobs with no answer", || jobs - researchers.sum(|it| is_answered(it).into())).await
}

async fn await_starts(researchers: &Researchers) -> anyhow::Result<()> {
    await_none("jobs that are starting", || {
        researchers.sum(|it| (it.phase == JobPhase::Starting).into())
    })
    .await
}

/// Gives the seconds that each job that fits has waited for its grant meanwhile, in order.
async fn change_classes(pool: &Pool, researchers: &Researchers) -> anyhow::Result<Vec<f64>> {
    let turn = |number, of| sleep(CLASS_CHANGE.mul_f64(float(number) / float(of)));
    let classes = pool.classes();
    let logins = (0..classes.len()).map(async |number| {
        turn(number, classes.len()).await;
        classes[number].clone().log_in().await
    });
    let probes = (0..PROBES).map(async |number| {
        turn(number, PROBES).await;
        researchers.probe(format!("probe-{number}")).await.map(|took| took.as_secs_f64())
    });
    let (_, mut grants) = tokio::try_join!(try_join_all(logins), try_join_all(probes))?;
    grants.sort_by(f64::total_cmp);

    await_none("desktops that have not reported", || classes.len() - pool.count(HostState::InUse))
        .await?;
    await_none("pods on desktops in use", || classes.iter().filter(|it| it.has_pods()).count())
        .await?;
    await_starts(researchers).await?;
    Ok(grants)
}

/// Gives the seconds from killing the operator until a new one has granted a job. No running job may suffer.
async fn restart(researchers: &Researchers) -> anyhow::Result<f64> {
    let setbacks = || researchers.sum(|it| (it.interruptions + it.failures) as usize);
    let (before, began) = (setbacks(), Instant::now());
    spawn_blocking(|| on("server", "kill -KILL $(pidof gleaner-operator)").ok()).await?;
    researchers.probe("after-the-restart".to_owned()).await?;
    let took = began.elapsed().as_secs_f64();
    sleep(ROLL_CALL).await;
    ensure!(setbacks() == before, "the restart has interrupted {} jobs", setbacks() - before);
    Ok(took)
}
