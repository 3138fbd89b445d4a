//! `helm test`.

use gleaner_e2e::{Campus, helm, kubectl};
use serde_json::json;

#[test]
fn helm_test_runs_a_job_and_says_so_when_no_desktop_is_lent() {
    let campus = Campus::exclusive();
    campus.afterwards(kubectl("delete pod -n gleaner-system gleaner-trial"));
    assert!(helm("test gleaner --logs").ok().contains("a job has run on desk-"));
    campus.policy("trial", &json!({"mode": "Observe"}));
    let (code, report, _) = helm("test gleaner --logs").outcome();
    assert!(
        code == 1
            && report.contains("takes one desktop that is lent")
            && report.contains("only observed"),
        "{report}"
    );
    assert_eq!(kubectl("get harvestjobs -n gleaner-system").items().len(), 0);
}
