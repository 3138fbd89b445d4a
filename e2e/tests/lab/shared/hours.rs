//! A desktop that keeps its opening hours by itself.

use gleaner_e2e::{Campus, await_host, eventually, job_processes, lab, objects};
use jiff::{SignedDuration, Timestamp, Unit};
use serde_json::json;

#[test]
fn a_desktop_says_until_when_it_is_open_and_hands_itself_back_with_no_network() {
    let campus = Campus::shared(1);
    let [desk] = campus.desks();
    let job = campus.occupy(desk);
    let closing = (Timestamp::now() + SignedDuration::from_hours(1)).round(Unit::Minute).unwrap();
    let local = |time: Timestamp| {
        time.to_zoned(jiff::tz::offset(9).to_time_zone()).strftime("%R").to_string()
    };
    let hours =
        json!([{"from": local(closing - SignedDuration::from_hours(3)), "to": local(closing)}]);
    let policy =
        |hand_back: String| json!({"timeZone": "Asia/Tokyo", "open": hours, "handBack": hand_back});

    campus.policy("hours", &policy("15m".into()));
    let until = objects("idlehosts").named(desk).get()["status"]["openUntil"].take();
    assert_eq!(until, (closing - SignedDuration::from_mins(15)).to_string());
    let long = campus.apply("long", &json!({"walltime": "50m"}));
    long.reaches(&json!({"promisedStart": (closing + SignedDuration::from_hours(21)).to_string()}));
    campus.apply("endless", &json!({"walltime": "3h"})).reaches(&json!({"reason": "NoWindow"}));
    long.delete();

    let soon = closing.duration_since(Timestamp::now()).as_secs() - 10;
    campus.policy("hours", &policy(format!("{soon}s")));
    campus.afterwards(lab("plug").arg(desk));
    lab("unplug").arg(desk).ok();
    assert!(!job_processes(desk).is_empty(), "the desktop has closed before it was unplugged");
    eventually("the job is gone", || job_processes(desk).is_empty());
    lab("plug").arg(desk).ok();
    await_host(desk, "OutOfHours");
    // The reason is not checked, because the operator may notice the unplugged desktop before it learns of the closing.
    job.reaches(&json!({"interruptions": 1, "failures": 0}));
}
