//! Opening hours and calendars.

use gleaner_e2e::{Campus, eventually, eventually_some, kubectl, lab, on};
use jiff::{SignedDuration, Timestamp, Unit};
use serde_json::{Value, json};

use crate::{await_vacated, scale_operator, settle};

fn closed_desktops() -> Vec<String> {
    let hosts = kubectl("get idlehosts").items();
    let closed = hosts.iter().filter(|host| host["status"]["reason"] == "OutOfHours");
    closed.map(|host| host["metadata"]["name"].as_str().unwrap().replace("desk-", "")).collect()
}

#[track_caller]
fn await_closed(desks: &str) {
    eventually(&format!("exactly {desks:?} are closed"), || closed_desktops().concat() == desks);
}

#[track_caller]
fn await_policy(name: &str, reason: &str) -> Value {
    eventually_some(&format!("{name} has the reason {reason}"), || {
        let status = kubectl(&format!("get hostpolicy {name}")).json()["status"].take();
        (status["reason"] == reason).then_some(status)
    })
}

/// A calendar with an event that goes on all day, every day, at this place.
fn always_at(place: &str) -> String {
    let event =
        format!("DTSTART:20200101T000000Z\nDURATION:P1D\nRRULE:FREQ=DAILY\nLOCATION:{place}");
    format!("BEGIN:VCALENDAR\nBEGIN:VEVENT\n{event}\nEND:VEVENT\nEND:VCALENDAR\n")
}

#[test]
fn a_desktop_says_until_when_it_is_open_and_hands_itself_back_with_no_network() {
    let campus = Campus::enter();
    let job = settle(&campus, "desk-1");
    let closing = (Timestamp::now() + SignedDuration::from_hours(1)).round(Unit::Minute).unwrap();
    let local = |time: Timestamp| {
        time.to_zoned(jiff::tz::offset(9).to_time_zone()).strftime("%R").to_string()
    };
    let hours =
        json!([{"from": local(closing - SignedDuration::from_hours(3)), "to": local(closing)}]);
    let policy =
        |hand_back: String| json!({"timeZone": "Asia/Tokyo", "open": hours, "handBack": hand_back});

    campus.policy("hours", &policy("15m".into()));
    let until = kubectl("get idlehost desk-1 -o jsonpath={.status.openUntil}").ok();
    assert_eq!(until, (closing - SignedDuration::from_mins(15)).to_string());
    let long = campus.apply("long", &json!({"walltime": "50m"}));
    long.reaches(&json!({"promisedStart": (closing + SignedDuration::from_hours(21)).to_string()}));
    campus.apply("endless", &json!({"walltime": "3h"})).reaches(&json!({"reason": "NoWindow"}));
    long.delete();

    let soon = closing.duration_since(Timestamp::now()).as_secs() - 6;
    campus.policy("hours", &policy(format!("{soon}s")));
    campus.afterwards(lab("plug desk-1"));
    lab("unplug desk-1").ok();
    eventually("the job is gone", || Campus::job_processes("desk-1").is_empty());
    lab("plug desk-1").ok();
    await_closed("123456");
    job.reaches(&json!({"interruptions": 1, "failures": 0}));
}

#[test]
fn one_policy_closes_every_room_for_the_exams_and_so_does_a_zone_that_nobody_knows() {
    let campus = Campus::enter();
    let job = settle(&campus, "desk-1");
    let day =
        |offset| (Timestamp::now() + SignedDuration::from_hours(offset)).strftime("%F").to_string();
    let exams = |zone, start| json!({"mode": "ClosingsOnly", "priority": -5, "timeZone": zone, "closed": [{"start": day(start), "end": day(240)}]});
    assert_eq!(campus.policy("exams", &exams("UTC", -24))["desktops"], 6);
    await_closed("123456");
    await_vacated(&job, "desk-1", "HostWithdrawn");
    campus.policy("exams", &exams("UTC", 96));
    await_closed("");

    let status = campus.policy("exams", &exams("Europe/Pariss", 96));
    assert_eq!(
        (&status["reason"], &status["conditions"][0]["status"]),
        (&json!("UnknownTimeZone"), &json!("False"))
    );
    await_closed("123456");
}

#[test]
fn a_timetable_closes_rooms_by_location_and_its_last_good_version_outlasts_the_operator() {
    let campus = Campus::enter();
    let publish = |text: &str| {
        let metadata = json!({"name": "timetable", "namespace": "gleaner-system"});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"rooms.ics": text}});
        kubectl("apply -f -").input(&map).ok();
    };
    campus.afterwards(kubectl("delete -n gleaner-system configmap/timetable"));
    let calendar = json!({"configMap": {"name": "timetable", "key": "rooms.ics"}, "locations": {"Lab B (Annex)": "b"}});
    assert_eq!(
        campus.policy("classes", &json!({"calendars": [calendar]}))["reason"],
        "CalendarUnreachable"
    );
    await_closed("123456");

    publish(&always_at("Lab B (Annex)"));
    assert_eq!(await_policy("classes", "InForce")["unmatchedRooms"], json!(["a"]));
    await_closed("56");

    campus.afterwards(scale_operator(1));
    scale_operator(0).ok();
    kubectl("wait -n gleaner-system --for=delete pod -l app.kubernetes.io/name=gleaner-operator")
        .output();
    publish(&always_at("a").replace("DAILY", "OFTEN"));
    scale_operator(1).ok();
    let message = await_policy("classes", "CalendarInvalid")["message"].to_string();
    assert!(message.contains("line 5") && message.contains("last good version"), "{message}");
    assert_eq!(closed_desktops(), ["5", "6"]);
}

#[test]
fn a_url_is_read_again_and_a_private_one_stays_private() {
    let campus = Campus::enter();
    let publish = |place| {
        on("server", "mkdir -p /run/www; cat >/run/www/new; mv /run/www/new /run/www/hush.ics")
            .input(&always_at(place))
            .ok()
    };
    publish("a");
    let stop = campus.service("server", "www", "busybox httpd -f -p 8080 -h /run/www");
    let url = "http://10.77.0.10:8080/hush.ics";
    campus.afterwards(kubectl("delete -n gleaner-system secret/calendar"));
    kubectl(&format!("create -n gleaner-system secret generic calendar --from-literal=url={url}"))
        .ok();

    let job = settle(&campus, "desk-5");
    campus.policy("classes", &json!({"calendars": [{"url": url, "refreshEvery": "1s"}]}));
    await_policy("classes", "InForce");
    await_closed("1234");
    // The first reading has closed no other room, even for a moment.
    job.finish();
    job.reaches(&json!({"phase": "Succeeded", "attempts": 1}));
    let private = json!({"urlFrom": {"secretKeyRef": {"name": "calendar", "key": "url"}}, "refreshEvery": "1s"});
    campus.policy("classes", &json!({"calendars": [private]}));
    publish("b");
    await_closed("56");

    stop.ok();
    // A request that is under way fails in other words.
    eventually("the connection is refused", || {
        let status = await_policy("classes", "CalendarUnreachable").to_string();
        assert!(!status.contains("hush"), "{status}");
        status.contains("refused")
    });
    assert_eq!(closed_desktops(), ["5", "6"]);
}

#[test]
fn a_malformed_policy_is_refused_at_apply() {
    let _campus = Campus::enter();
    let hours = |hours: Value| json!({"timeZone": "UTC", "open": [hours]});
    let cases = [
        (json!({"open": [{"days": "Sat"}]}), "spec.timeZone: Invalid value"),
        (hours(json!({"days": "Mon-Fry"})), "spec.open[0].days"),
        (hours(json!({"from": "7pm"})), "spec.open[0].from"),
        (hours(json!({"end": "2027-02-30"})), "spec.open[0].end"),
        (json!({"mode": "ClosingsOnly", "open": []}), "opens nothing"),
        (json!({"lend": {"cpu": "0%"}}), "must not be zero"),
        (json!({"stopAbove": {"cpu": "120%"}}), "spec.stopAbove.cpu"),
        (json!({"calendars": [{}]}), "exactly one of"),
        (json!({"calendars": [{"url": "file:///etc/passwd"}]}), "must begin with https://"),
    ];
    for (spec, words) in cases {
        kubectl("apply --dry-run=server -f -")
            .input(&Campus::policy_manifest("bad", &spec))
            .fails_with(words);
    }
}
