//! Tests that need a desktop with its own kernel: keys, mice, sleep, and pure cgroup v2.
//! They run last, so that the virtual desktop boots only once.

use std::time::Instant;

use gleaner_e2e::{
    Campus, Job, VM, await_host, eventually, is_frozen, job_processes, job_setting, kubectl, lab,
    monitor, objects, on, only, pods_setting,
};
use serde_json::json;

use crate::shared::{cgroups, limits};

/// Sets an `idleAfter` that is long enough for a pause to be seen from outside an emulated machine.
fn watchful(campus: &Campus) {
    let mut spec = only(&[VM]);
    spec["idleAfter"] = json!("6s");
    campus.policy("watchful", &spec);
}

/// How many touches the agent has acted on.
fn freezes() -> usize {
    let agent =
        kubectl(&format!("get pods -n gleaner-system -o name --field-selector=spec.nodeName={VM}"))
            .ok();
    kubectl(&format!("logs -n gleaner-system {agent}")).ok().matches("jobs=Freeze").count()
}

/// Repeats `touch` until this number of input events has reached a device of the desktop.
fn witnessed(device: &str, events: usize, touch: impl Fn()) {
    let mut witness = on(VM, &format!("head -c {} {device} >/dev/null", events * 24)).spawn();
    eventually("the touches have reached the desktop", || {
        touch();
        witness.try_wait().unwrap().is_some()
    });
    assert!(witness.wait().unwrap().success());
}

#[test]
fn keys_buttons_and_motion_pause_a_job_and_jitter_does_not() {
    let campus = Campus::exclusive_with_vm();
    let job = campus.occupy(VM);
    watchful(&campus);
    let pauses = |what: &str, touch: &dyn Fn()| {
        touch();
        eventually(&format!("{what} has frozen the job"), || is_frozen(VM));
        job.reaches(&json!({"phase": "Paused"}));
        eventually("the job has thawed", || !is_frozen(VM));
        job.runs(1);
    };

    let before = freezes();
    let mouse = "/dev/input/by-path/platform-i8042-serio-1-event-mouse";
    witnessed(mouse, 40, || {
        for jolt in ["3 -2", "-3 2", "-1 1", "1 -1"] {
            monitor(&format!("mouse_move {jolt}"));
        }
    });
    campus.policy("later", &json!({"priority": -1}));
    assert_eq!((is_frozen(VM), freezes()), (false, before));

    pauses("a key", &|| drop(monitor("sendkey a")));
    pauses("a move", &|| drop(monitor("mouse_move 60 0")));
    pauses("a click", &|| drop([1, 0].map(|buttons| monitor(&format!("mouse_button {buttons}")))));

    let devices = || on(VM, "ls -l /proc/$(pidof gleaner-agent)/fd | grep -c /event").ok();
    let built_in = devices();
    campus.afterwards(lab("vm monitor device_del plugged"));
    monitor("device_add usb-kbd,id=plugged");
    eventually("the agent has opened the new keyboard", || devices() != built_in);
    pauses("its key", &|| drop(monitor("sendkey b")));
    monitor("device_del plugged");
    eventually("the agent has let go of it", || devices() == built_in);

    let mut spec = only(&[VM]);
    spec["onActivity"] = json!("Vacate");
    campus.policy("watchful", &spec);
    campus.afterwards(lab(&format!("plug {VM}")));
    lab(&format!("unplug {VM}")).ok();
    assert!(!job_processes(VM).is_empty());
    monitor("sendkey c");
    eventually("the job is gone, with no network", || job_processes(VM).is_empty());
    lab(&format!("plug {VM}")).ok();
    job.reaches(&json!({"interruptions": 1, "failures": 0}));
}

#[test]
fn a_login_kills_the_job_under_cgroup_v2() {
    cgroups::a_login_kills_the_job_with_no_network(&Campus::exclusive_with_vm(), VM);
}

#[test]
fn a_nice_job_is_confined_under_cgroup_v2() {
    limits::a_nice_job_runs_on_below_the_user_and_within_what_is_lent(
        &Campus::exclusive_with_vm(),
        VM,
    );
}

#[test]
fn memory_and_io_are_limited_under_cgroup_v2() {
    let campus = Campus::exclusive_with_vm();
    let job = campus.occupy(VM);
    assert_eq!(pods_setting(VM, "io.weight"), "default 1");
    assert_eq!(job_setting(VM, "memory.swap.max"), "0");
    job.delete();
    limits::memory_follows_the_policy_and_is_freed_with_no_help_from_the_kubelet(&campus, VM);
}

#[test]
#[ignore = "long"]
fn sleep_vacates_a_job_and_waking_is_activity() {
    let campus = Campus::exclusive_with_vm();
    let job = campus.occupy(VM);
    watchful(&campus);
    campus.afterwards(lab("vm monitor system_wakeup"));
    on(VM, "systemctl suspend --check-inhibitors=no").ok();
    let sleeps = || monitor("info status").contains("suspended");
    eventually("the desktop sleeps", sleeps);
    // The virtual desktop's clock counts only whole seconds of sleep.
    let fell_asleep = Instant::now();
    eventually("it has slept", || sleeps() && fell_asleep.elapsed().as_secs() > 2);
    monitor("system_wakeup");
    await_host(VM, "Activity");
    job.reaches(&json!({"interruptions": 1, "failures": 0}));
}

#[test]
#[ignore = "long"]
fn with_no_work_it_is_really_suspended_and_a_wake_that_was_called_for_is_no_activity() {
    let campus = Campus::exclusive_with_vm();
    let mut terms = only(&["desk-1", VM]);
    (terms["idleAfter"], terms["power"]) =
        (json!("30s"), json!({"wake": true, "sleepAfter": "5s"}));
    campus.afterwards(lab("vm monitor system_wakeup"));
    campus.policy("power", &terms);
    eventually("the desktop sleeps", || monitor("info status").contains("suspended"));
    await_host(VM, "Suspended");

    // QEMU's network card ignores wake-on-LAN packets, so the test wakes the desktop itself.
    let job = campus.script("woken", json!({"placement": only(&[VM])}), Job::WAIT);
    let host = objects("idlehosts").named(VM);
    host.until_any("it is called", |host| host["spec"]["orders"]["called"].is_string());
    monitor("system_wakeup");
    job.runs(1);
    assert_eq!(host.get()["status"]["assessment"]["woken"], true);
}

#[test]
#[ignore = "long"]
fn the_oom_killer_takes_the_job_first_and_that_is_not_its_failure() {
    let campus = Campus::exclusive_with_vm();
    let job = campus.occupy(VM);
    on(VM, "echo f >/proc/sysrq-trigger").ok();
    job.reaches(&json!({"attempts": 2, "interruptions": 1, "failures": 0}));
    job.has_event("OwnerReturned");
    job.delete();

    let spec = json!({"placement": only(&[VM]), "resources": {"memory": "32Mi"}});
    campus.script("greedy", spec, "tail /dev/zero").reaches(&json!({"reason": "OutOfMemory"}));
}

#[test]
#[ignore = "long"]
fn with_device_access_off_a_key_goes_unheard_and_a_login_still_counts() {
    let campus = Campus::exclusive_with_vm();
    let helm = |line: &str| lab(&format!("run helm -n gleaner-system --wait --timeout=10m {line}"));
    campus.afterwards(helm("rollback gleaner"));
    helm("upgrade gleaner charts/gleaner --reuse-values --set agent.inputDevices=false").ok();
    let agent = "/proc/$(pidof gleaner-agent)";
    eventually("the new agent runs", || {
        let command = on(VM, &format!("cat {agent}/cmdline")).output();
        command.status.success() && !String::from_utf8_lossy(&command.stdout).contains("--input")
    });
    let job = campus.occupy(VM);
    // `ls` exits with 1 if a descriptor closes while it is listed, and with 2 if it cannot list a directory.
    let list = format!("ls -l {agent}/fd {agent}/root/desktop || [ $? = 1 ]");
    assert!(!on(VM, &list).ok().contains("input"));

    let keyboard = "/dev/input/by-path/platform-i8042-serio-0-event-kbd";
    witnessed(keyboard, 10, || drop(monitor("sendkey a")));
    watchful(&campus);
    assert_eq!((is_frozen(VM), freezes()), (false, 0));
    campus.login(VM);
    job.await_eviction(VM, "OwnerReturned");
}

#[test]
#[ignore = "long"]
fn a_shutdown_is_a_closing_and_costs_the_job_nothing() {
    let campus = Campus::exclusive_with_vm();
    let job = campus.occupy(VM);
    campus.afterwards(lab("vm down"));
    // This inhibitor delays the shutdown for a few seconds, so that the test can see the agent's report.
    let delay = "systemd-inhibit --what=shutdown --mode=delay sleep 1000";
    drop(campus.service(VM, "slow", delay));
    eventually("it holds", || on(VM, "systemd-inhibit --list").ok().contains("sleep 1000"));
    on(VM, "systemctl poweroff --check-inhibitors=no").output();
    assert_eq!(await_host(VM, "ShuttingDown")["state"], "Closed");
    job.reaches(&json!({"phase": "Pending", "interruptions": 1, "failures": 0}));
    assert!(!job.events().contains(&"OwnerReturned".to_owned()));
}
