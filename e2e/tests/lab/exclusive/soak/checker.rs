//! The invariants that must hold under any faults. The checks use none of the product's code, and each returns its violations.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use gleaner_e2e::{Campus, account, eventually, job_processes, kubectl, number, on};

use super::{
    DESKS,
    faults::FaultLog,
    now,
    recorder::{GrantRecord, Heartbeat},
};

/// How many seconds job code may keep running after a login.
const GIVE_BACK: f64 = 1.0;
/// How many seconds job code may keep running after its agent has died. A go signal is valid for six seconds.
const LAST_GO: f64 = 7.0;
/// Charges are rounded to whole seconds, at both the start and the end of a host's grant.
const ROUNDING: f64 = 2.0;

/// Finds job code that ran while a user was logged in.
pub fn ran_during_logins(beats: &[Heartbeat], fault_log: &FaultLog) -> BTreeSet<String> {
    let violation = |Heartbeat { desk, time, work }: &Heartbeat| {
        let (_, session) =
            fault_log.sessions.iter().find(|(at, session)| at == desk && session.contains(time))?;
        let is_unguarded = fault_log
            .agent_deaths
            .iter()
            .any(|(at, death)| at == desk && (*death..death + LAST_GO).contains(time));
        let late = time - session.start;
        (late > GIVE_BACK && !is_unguarded).then(|| {
            format!("{work} ran on {desk} {late:.0} s after the login at {}", session.start)
        })
    };
    beats.iter().filter_map(violation).collect()
}

/// How many logins found job code running.
pub fn give_backs(beats: &[Heartbeat], fault_log: &FaultLog) -> usize {
    let was_running = |(desk, session): &&(&str, Range<f64>)| {
        beats
            .iter()
            .any(|it| it.desk == *desk && (session.start - 1.0..session.end).contains(&it.time))
    };
    fault_log.sessions.iter().filter(was_running).count()
}

/// Finds attempts that ran at the same time on one desktop, which shows as interleaved heartbeats.
pub fn overlaps(beats: &[Heartbeat]) -> BTreeSet<String> {
    let (mut seen, mut violations) = (BTreeSet::new(), BTreeSet::new());
    for pair in
        beats.windows(2).filter(|pair| pair[0].desk == pair[1].desk && pair[0].work != pair[1].work)
    {
        seen.insert((pair[0].desk, &pair[0].work));
        if seen.contains(&(pair[1].desk, &pair[1].work)) {
            violations.insert(format!(
                "{} ran on {} beside {}",
                pair[1].work, pair[1].desk, pair[0].work
            ));
        }
    }
    violations
}

/// Finds hosts that were in two grants at once. A job may share hosts with the VirtualCluster that it runs inside.
pub fn double_grants(records: &[GrantRecord]) -> BTreeSet<String> {
    let (mut latest, mut violations) = (BTreeMap::<&str, &GrantRecord>::new(), BTreeSet::new());
    for new in records {
        latest.remove(&*new.name);
        let is_inside =
            |job: &GrantRecord, home: &GrantRecord| job.home.as_ref() == Some(&home.name);
        for other in
            latest.values().filter(|other| !is_inside(other, new) && !is_inside(new, other))
        {
            let both = new.hosts.iter().filter(|host| other.hosts.contains(host));
            violations.extend(
                both.map(|host| {
                    format!("{host} was granted to {} and to {}", other.name, new.name)
                }),
            );
        }
        latest.insert(&new.name, new);
    }
    violations
}

/// Checks the charges, at one credit a second for each host. No request may pay for more than it was granted, and no job that had
/// hosts may be free. The Account and the usage report must each show the sum of all costs.
pub fn wrong_charges(
    campus: &Campus,
    records: &[GrantRecord],
    fault_log: &FaultLog,
) -> Vec<String> {
    let charged = number(&account(campus, |held, _| held == 0.0)["charged"]);
    let (mut violations, mut sum) = (Vec::new(), 0.0);
    for cluster in campus.kubectl("get virtualclusters").items() {
        let (name, cost) =
            (cluster["metadata"]["name"].as_str().unwrap(), number(&cluster["status"]["cost"]));
        let own: Vec<_> =
            records.iter().filter(|it| it.name == name && it.home.is_none()).collect();
        let granted = host_seconds(&own, fault_log);
        if cost > granted || (cost == 0.0 && granted > 0.0 && cluster["spec"]["job"].is_object()) {
            violations.push(format!(
                "{name} was charged {cost} for at most {granted:.0} seconds of hosts"
            ));
        }
        sum += cost;
    }
    let rows = campus.gleaner("usage").json();
    let reported: f64 =
        rows.as_array().unwrap().iter().map(|row| row["credits"].as_f64().unwrap()).sum();
    if [charged, reported].iter().any(|total| (total - sum).abs() > 0.01) {
        violations.push(format!(
            "the costs come to {sum}, the Account has {charged}, and the report {reported}"
        ));
    }
    violations
}

/// An upper bound on the host-seconds granted. If an outage delayed the writing of a grant, the charge may start before the
/// write.
fn host_seconds(records: &[&GrantRecord], fault_log: &FaultLog) -> f64 {
    let delay = |time: f64| {
        let just_before =
            fault_log.outages.iter().filter(|it| (it.start..it.end + 15.0).contains(&time));
        just_before.map(|it| time - it.start).fold(0.0, f64::max)
    };
    let stays = records.windows(2).flat_map(|pair| {
        let [before, after] = [pair[0], pair[1]];
        let new = after.hosts.iter().filter(|host| !before.hosts.contains(host));
        let starts = new.map(|_| ROUNDING + delay(after.time));
        before.hosts.iter().map(|_| after.time - before.time).chain(starts)
    });
    // A standing cluster can outlast its job, and so the recording.
    let still_held =
        records.last().into_iter().flat_map(|last| last.hosts.iter().map(|_| now() - last.time));
    stays.chain(still_held).sum()
}

pub fn assert_nothing_is_left(campus: &Campus) {
    // `await_idle` accepts only desktops that are under the lab's own policy.
    kubectl("delete hostpolicy priced").ok();
    campus.await_idle();
    campus.objects("secrets").until_gone();
    for desk in DESKS {
        let leftovers = "find /var /tmp /dev/shm -name 'soak-result*' 2>/dev/null; grep -rl --include=cgroup.events 'frozen 1' /sys/fs/cgroup || true";
        eventually(&format!("{desk} has no process, file or frozen group of a job"), || {
            job_processes(desk).is_empty() && on(desk, leftovers).ok().is_empty()
        });
    }
    campus.kubectl("delete harvestjobs --all").ok();
    let of_jobs = "find /srv/store -type f -path '*/jobs/*' 2>/dev/null || true";
    eventually("the store has nothing of the jobs", || on("server", of_jobs).ok().is_empty());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn beats(beats: &[(f64, &str)]) -> Vec<Heartbeat> {
        beats
            .iter()
            .map(|&(time, work)| Heartbeat { desk: "desk-1", time, work: work.to_owned() })
            .collect()
    }

    #[test]
    fn a_beat_under_a_user_is_a_breach_unless_it_is_early_or_the_agent_has_just_died() {
        let fault_log = FaultLog {
            sessions: vec![("desk-1", 10.0..40.0), ("desk-2", 0.0..99.0)],
            agent_deaths: vec![("desk-1", 20.0)],
            ..FaultLog::default()
        };
        let is_violation = |time| !ran_during_logins(&beats(&[(time, "a")]), &fault_log).is_empty();
        assert_eq!(
            [9.0, 10.9, 11.1, 26.0, 28.0, 41.0].map(is_violation),
            [false, false, true, false, true, false]
        );
    }

    #[test]
    fn attempts_may_follow_each_other_and_not_take_turns() {
        assert!(overlaps(&beats(&[(1.0, "a"), (2.0, "a"), (3.0, "b")])).is_empty());
        assert_eq!(overlaps(&beats(&[(1.0, "a"), (2.0, "b"), (3.0, "a")])).len(), 1);
    }

    #[test]
    fn a_host_is_granted_again_only_after_its_return_or_inside_its_cluster() {
        let seen = |name: &str, home: Option<&str>, hosts: &[&str]| GrantRecord {
            time: 0.0,
            name: name.to_owned(),
            home: home.map(str::to_owned),
            hosts: hosts.iter().map(|&host| host.to_owned()).collect(),
        };
        let fine = [
            seen("a", None, &["x"]),
            seen("a", None, &[]),
            seen("b", None, &["x"]),
            seen("c", Some("b"), &["x"]),
        ];
        assert!(double_grants(&fine).is_empty());
        assert_eq!(
            double_grants(&[seen("a", None, &["x", "y"]), seen("b", None, &["y"])]).len(),
            1
        );
    }
}
