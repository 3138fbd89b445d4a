//! The limits on a job's share of a desktop, and how they are lifted when the job leaves.

use gleaner_e2e::{
    Campus, CgroupDriver, Job, await_host, eventually, job_setting, objects, on, only, pods_setting,
};
use serde_json::{Value, json};

fn card(desk: &str) -> Value {
    objects("idlehosts").named(desk).get()["status"]["card"].take()
}

/// Reads a cgroup setting of the job or of all pods, by its v1 or its v2 name, whichever the desktop uses.
fn either(read: fn(&str, &str) -> String, desk: &str, v1: &str, v2: &str) -> String {
    let is_v2 = on(desk, "test -e /sys/fs/cgroup/cgroup.controllers").output().status.success();
    read(desk, if is_v2 { v2 } else { v1 })
}

pub fn a_nice_job_runs_on_below_the_user_and_within_what_is_lent(campus: &Campus, desk: &str) {
    let weight =
        || (pods_setting(desk, "cpu.idle"), either(pods_setting, desk, "cpu.shares", "cpu.weight"));
    let before = weight();
    campus.policy("nice", &json!({"onActivity": "Nice"}));
    let spec = json!({"placement": only(&[desk]), "resources": {"memory": "64Mi"}});
    let job = campus.script("nice", spec, &format!("cat /proc/self/oom_score_adj; {}", Job::WAIT));
    job.prints("1000");

    campus.login(desk);
    await_host(desk, "LoggedIn");
    assert_eq!((&*before.0, &*weight().0), ("0", "1"));
    let agent = on(desk, "grep '^0:\\|:cpu[:,]' /proc/$(pidof gleaner-agent)/cgroup").ok();
    assert!(agent.lines().all(|line| line.contains(":/gleaner-agent")), "{agent}");

    campus.policy("nice", &json!({"onActivity": "Nice", "lend": {"cpu": "25%"}}));
    let quota = (card(desk)["cpus"].as_u64().unwrap() * 25_000).to_string();
    let is_confined = || {
        weight().0 == "1"
            && either(job_setting, desk, "cpu.cfs_quota_us", "cpu.max").split(' ').next()
                == Some(&quota)
    };
    eventually("the job has a quarter of the CPUs", is_confined);
    on(desk, "systemctl daemon-reload").ok();
    eventually("systemd has undone nothing", is_confined);
    job.reaches(&json!({"phase": "Running", "attempts": 1}));

    campus.policy("nice", &json!({"onActivity": "Nice", "lend": {"memory": "0.01%"}}));
    job.await_eviction(desk, "HostWithdrawn");
    eventually("the pods have their weight back", || weight() == before);
}

pub fn memory_follows_the_policy_and_is_freed_with_no_help_from_the_kubelet(
    campus: &Campus,
    desk: &str,
) {
    let script = format!(
        "mkdir /dev/shm/a; head -c 8000000 /dev/zero >/dev/shm/a/b; chmod 0 /dev/shm/a; echo up; {}",
        Job::WAIT
    );
    let job = campus.script("shared", json!({"placement": only(&[desk])}), &script);
    job.prints("up");
    let limit =
        || either(job_setting, desk, "memory.limit_in_bytes", "memory.max").parse::<u64>().unwrap();
    let before = limit();
    campus.policy("less", &json!({"lend": {"memory": "30%"}}));
    eventually("the job has half of its 60%", || limit().abs_diff(before / 2) < 1 << 20);

    let used = || {
        on(desk, "df --output=used /var/lib/kubelet/pods/*/volumes/*/shm | tail -n 1")
            .ok()
            .trim()
            .to_owned()
    };
    assert_ne!(used(), "0");
    campus.afterwards(on(desk, "kill -CONT $(pidof kubelet)"));
    on(desk, "kill -STOP $(pidof kubelet)").ok();
    campus.login(desk);
    eventually("/dev/shm is empty", || used() == "0");
}

#[test]
fn a_nice_job_is_confined_under_the_systemd_driver() {
    let campus = Campus::shared_with_driver(CgroupDriver::Systemd);
    let [desk] = campus.desks();
    a_nice_job_runs_on_below_the_user_and_within_what_is_lent(&campus, desk);
}

#[test]
fn a_nice_job_is_confined_under_the_cgroupfs_driver() {
    let campus = Campus::shared_with_driver(CgroupDriver::Cgroupfs);
    let [desk] = campus.desks();
    a_nice_job_runs_on_below_the_user_and_within_what_is_lent(&campus, desk);
}

#[test]
fn memory_is_limited_and_freed() {
    let campus = Campus::shared_with_driver(CgroupDriver::Systemd);
    let [desk] = campus.desks();
    memory_follows_the_policy_and_is_freed_with_no_help_from_the_kubelet(&campus, desk);
}

#[test]
fn the_card_describes_the_desktop_and_placement_goes_by_it() {
    let campus = Campus::shared(1);
    let [desk] = campus.desks();
    let card = card(desk);
    assert!(card["gflops"].as_f64() > Some(0.0), "{card}");
    assert_eq!(card["linkSpeed"], "10G");
    let feature = &card["cpuFeatures"][0];
    on(desk, &format!("grep -qw {feature} /proc/cpuinfo")).ok();

    let able =
        campus.apply("able", &json!({"placement": {"cpuFeatures": [feature], "minGflops": 0.1}}));
    for (name, placement) in
        [("odd", json!({"cpuFeatures": ["warp"]})), ("fast", json!({"minGflops": 1e9}))]
    {
        campus
            .apply(name, &json!({"placement": placement}))
            .reaches(&json!({"reason": "TooFewMatch"}));
    }
    able.succeeds();

    let limits = campus.occupy(desk).pod(0)["spec"]["containers"][0]["resources"]["limits"].take();
    assert!(limits["ephemeral-storage"].is_string() && card["freeDisk"].is_string(), "{limits}");
}
