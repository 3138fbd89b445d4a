//! Logins, logouts and cordons, and the agent's last word on every launch.

use gleaner_e2e::{Campus, Job, eventually, kubectl, lab, on};
use serde_json::json;

use crate::only;

#[test]
fn a_login_frees_and_cordons_the_desktop_and_the_job_completes_elsewhere() {
    let campus = Campus::enter();
    // The script swallows the loss of its other host, and would exit with 0.
    let script = r"
        [ $GLEANER_ATTEMPT = 1 ] || exec echo done
        gleaner-rsh $(sed -n 2p $GLEANER_HOSTFILE) 'echo up; sleep 1000' || true";
    let job = campus.script("moved", json!({"hosts": 2}), script);
    let desk = job.runs(1).remove(1);
    job.prints("up");

    campus.login(&desk);
    assert_eq!(Campus::await_host(&desk, "LoggedIn")["state"], "InUse");
    eventually("the desktop is free and cordoned", || {
        Campus::job_processes(&desk).is_empty() && Campus::is_cordoned(&desk)
    });
    assert!(job.succeeds().ends_with("done"));
    let status = job.reaches(&json!({"attempts": 2, "interruptions": 1, "failures": 0}));
    assert!(!status["hostNames"].as_array().unwrap().contains(&json!(desk)));
    job.has_event("OwnerReturned");
    assert!(!kubectl(&format!("get idlehost,node {desk} -o yaml")).ok().contains("student"));

    lab(&format!("logout {desk}")).ok();
    eventually("the desktop is uncordoned", || !Campus::is_cordoned(&desk));
}

fn has_gleaners_cordon(desk: &str) -> bool {
    kubectl(&format!("get node {desk}")).json()["metadata"]["annotations"]["gleaner.dev/cordon"]
        .is_string()
}

#[test]
fn a_logout_never_lifts_an_administrators_cordon() {
    let campus = Campus::enter();
    let (first, second) = ("desk-1", "desk-2");
    campus.afterwards(kubectl(&format!("uncordon {first} {second}")));
    kubectl(&format!("cordon {first}")).ok();
    for desk in [first, second] {
        campus.login(desk);
        eventually("Gleaner has cordoned", || has_gleaners_cordon(desk));
    }
    // `kubectl cordon` sends nothing to a node that is cordoned already.
    let cordon = json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": second}, "spec": {"unschedulable": true},
    });
    kubectl("apply --server-side -f -").input(&cordon).ok();

    for desk in [first, second] {
        lab(&format!("logout {desk}")).ok();
        eventually("Gleaner has lifted its own cordon", || !has_gleaners_cordon(desk));
        assert!(Campus::is_cordoned(desk));
    }
    let job = campus.apply("kept-off", &json!({"placement": only(&[first, second])}));
    eventually("the job says why it waits", || job.describe().contains("2 cordoned or tainted"));
}

#[test]
fn a_desktop_that_is_retired_while_in_use_keeps_no_cordon() {
    let campus = Campus::enter();
    campus.login("desk-4");
    eventually("the desktop is cordoned", || Campus::is_cordoned("desk-4"));
    campus.afterwards(kubectl("wait --for=create idlehost/desk-4"));
    campus.afterwards(kubectl("label node desk-4 gleaner.dev/desktop=true"));
    kubectl("label node desk-4 gleaner.dev/desktop-").ok();
    eventually("Gleaner has let go of it", || {
        !Campus::is_cordoned("desk-4")
            && kubectl("get idlehost desk-4 --ignore-not-found").ok().is_empty()
    });
}

#[test]
fn no_job_code_runs_until_the_agent_says_go_and_a_job_cannot_say_it() {
    let campus = Campus::enter();
    let resume = campus.hang_agent("desk-1");
    let job =
        campus.apply("early", &json!({"placement": only(&["desk-1"]), "command": ["echo", "ran"]}));
    job.exec("kill -USR1 1").ok();
    job.reaches(&json!({"phase": "Starting", "reason": "SlowStart", "attempts": 1}));
    assert_eq!(job.logs(), "");

    resume.ok();
    assert_eq!(job.succeeds(), "ran");
}

#[test]
fn a_login_between_the_grant_and_the_go_lets_no_job_code_run() {
    let campus = Campus::enter();
    let resume = campus.hang_agent("desk-1");
    let spec = json!({"placement": only(&["desk-1", "desk-2"]), "command": ["hostname"]});
    let job = campus.apply("overtaken", &spec);
    assert_eq!(job.pod(0)["spec"]["nodeName"], "desk-1");
    campus.login("desk-1");
    resume.ok();
    assert_eq!(job.succeeds(), "desk-2");
}

#[test]
fn job_code_stops_while_the_agent_hangs_and_a_new_agent_takes_the_job_over() {
    let campus = Campus::enter();
    let script = format!("tail -f /dev/null & {}", Job::WAIT);
    let job = campus.script("held", json!({"placement": only(&["desk-1"])}), &script);
    job.runs(1);
    let is_stopped = || Campus::job_processes("desk-1").contains(&"tail T".to_owned());

    drop(campus.hang_agent("desk-1"));
    eventually("the job has stopped", is_stopped);
    on("desk-1", "kill -KILL $(pidof gleaner-agent)").ok();
    eventually("the job goes on", || !is_stopped());
    job.runs(1);

    campus.login("desk-1");
    eventually("the job is gone", || Campus::job_processes("desk-1").is_empty());
}

#[test]
fn a_desktop_whose_logind_is_gone_lends_nothing() {
    let campus = Campus::enter();
    let job = campus.script("blind", json!({"placement": only(&["desk-2"])}), Job::WAIT);
    job.runs(1);

    let mend = || {
        on("desk-2", "systemctl unmask --runtime systemd-logind; systemctl start systemd-logind")
    };
    campus.afterwards(mend());
    on("desk-2", "systemctl mask --runtime --now systemd-logind").ok();
    assert_eq!(Campus::await_host("desk-2", "LogindUnavailable")["state"], "Unknown");
    eventually("the job is gone", || Campus::job_processes("desk-2").is_empty());

    mend().ok();
    job.runs(2);
}

#[test]
fn a_login_screen_and_what_a_session_leaves_behind_are_nobody() {
    let campus = Campus::enter();
    let session = |class: &str, command: &str| {
        let login = format!("-p User=student -p PAMName=login -E XDG_SESSION_CLASS={class}");
        on("desk-3", &format!("systemd-run --collect --unit={class} {login} sh -c '{command}'"))
            .ok();
    };
    campus.afterwards(on("desk-3", "loginctl kill-user student --signal=KILL"));
    session("greeter", "exec sleep 1000");
    session("user", "setsid tail -f /dev/null & exec sleep 1000");
    eventually("something lingers", || on("desk-3", "pidof tail").output().status.success());
    Campus::await_host("desk-3", "LoggedIn");

    on("desk-3", "systemctl stop user").ok();
    Campus::await_host("desk-3", "NobodyThere");
    let states = "loginctl show-session --value -p State $(loginctl list-sessions --no-legend | awk '{print $1}')";
    let states = on("desk-3", states).ok();
    assert!(states.contains("closing") && states.split_whitespace().count() == 2, "{states}");
}

#[test]
fn the_default_policy_only_observes() {
    let campus = Campus::enter();
    let running = campus.script("running", json!({}), Job::WAIT);
    let desk = running.runs(1).remove(0);

    campus.afterwards(kubectl("apply -f e2e/lab.d/config/policy.yaml"));
    kubectl("delete hostpolicy lab").ok();
    let message =
        "Needs 1 host, but no desktop is lent. Not lent: 6 only observed by their HostPolicy.";
    running.reaches(&json!({"phase": "Pending", "reason": "NoDesktopLent", "message": message}));
    eventually("the job is gone", || Campus::job_processes(&desk).is_empty());
    assert_eq!(kubectl("get hostpolicy gleaner-default").json()["status"]["desktops"], 6);

    campus.login(&desk);
    Campus::await_host(&desk, "LoggedIn");
    assert!(!Campus::is_cordoned(&desk));

    campus.afterwards(kubectl("delete hostpolicy room-b"));
    let room_b = json!({"matchLabels": {"gleaner.dev/room": "b"}});
    let policy = json!({
        "apiVersion": "gleaner.dev/v1", "kind": "HostPolicy", "metadata": {"name": "room-b"},
        "spec": {"mode": "Lend", "hostSelector": room_b, "idleAfter": "1s"},
    });
    kubectl("apply -f -").input(&policy).ok();
    assert!(["desk-5", "desk-6"].contains(&&*running.runs(2)[0]));
}
