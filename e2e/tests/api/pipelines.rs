//! Jobs that wait for each other.

use gleaner_e2e::Campus;
use serde_json::json;

#[test]
fn three_stages_run_in_order_and_a_broken_dependency_is_named() {
    let campus = Campus::with_stand_ins();
    campus.kubectl("apply -f manifests/examples/pipeline.yaml").ok();
    let after =
        |name, job, when| campus.apply(name, &json!({"after": [{"job": job, "when": when}]}));
    let (hen, egg) = (after("hen", "egg", "Finished"), after("egg", "hen", "Succeeded"));
    let (orphan, rescue) =
        (after("orphan", "nobody", "Finished"), after("rescue", "mesh", "Failed"));
    let cases = [
        (hen, "DependencyCycle", "hen waits for egg, which waits for hen"),
        (egg, "DependencyCycle", "egg waits for hen, which waits for egg"),
        (orphan, "DependencyMissing", "nobody"),
        (rescue, "DependencyFailed", "needs mesh to end as Failed, but it ended as Succeeded"),
    ];
    for (job, reason, words) in cases {
        let status = job.reaches(&json!({"reason": reason, "attempts": 0}));
        assert!(status["message"].to_string().contains(words), "{status}");
    }
    assert_eq!(campus.job("summary").succeeds(), "1 3.142\n10 3.141\n100 3.132\n1000 3.040");
}
