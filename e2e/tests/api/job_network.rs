//! Each job has a private network, with names of its own.

use gleaner_e2e::{Campus, Job, on_every_host};
use serde_json::json;

#[test]
fn names_and_addresses_stay_the_same_when_a_host_is_replaced() {
    let campus = Campus::with_stand_ins();
    let serve = on_every_host("nc -ll -p 9000 -e hostname >/dev/null 2>&1 &");
    let ask = on_every_host(
        "echo $(hostname) $(hostname -i) $(for name in host-0 host-1; do until nc $name 9000; do sleep 0.1; done; done)",
    );
    let script = format!("{serve}; {ask} >$TMPDIR/seen; mv $TMPDIR/seen ~; {}", Job::WAIT);
    let job = campus.script("names", json!({"hosts": 2}), &script);
    for attempt in [1, 2] {
        let desks = job.runs(attempt);
        let seen = job.exec("until cat ~/seen; do sleep 0.1; done; echo $GLEANER_DESKTOP").ok();
        let expected = "host-0 198.19.0.1 host-0 host-1\nhost-1 198.19.0.2 host-0 host-1";
        assert_eq!(seen, format!("{expected}\n{}", desks[0]));
        campus.login(&desks[1]);
    }
}
