//! A job's output, in `gleaner logs`.

use std::fmt::Write;

use gleaner_e2e::Campus;
use serde_json::json;

#[test]
fn large_binary_and_html_output_arrives_byte_for_byte() {
    let campus = Campus::with_stand_ins();
    let script = r#"echo '<html><a href="/x">x</a></html>'; seq 500000; printf '\377\000\r'"#;
    campus.script("much", json!({}), script).reaches(&json!({"phase": "Succeeded"}));

    let mut text = String::from("<html><a href=\"/x\">x</a></html>\n");
    (1..=500_000).for_each(|number| writeln!(text, "{number}").unwrap());
    assert!(campus.gleaner("logs much").bytes() == [text.as_bytes(), b"\xff\0\r"].concat());
}

#[test]
fn each_attempt_has_its_own_output_and_retries_run_out() {
    let campus = Campus::with_stand_ins();
    let script = "echo attempt $GLEANER_ATTEMPT; [ $GLEANER_ATTEMPT = 3 ]";
    let enough = campus.script("enough", json!({"retries": 2}), script);
    let too_few = campus.script("too-few", json!({"retries": 1}), script);

    assert_eq!(enough.succeeds(), "attempt 1\nattempt 2\nattempt 3");
    too_few
        .reaches(&json!({"phase": "Failed", "attempts": 2, "failures": 2, "logTail": "attempt 2"}));
    assert_eq!(campus.gleaner("logs enough --attempt 2").ok(), "attempt 2");
    campus.gleaner("logs enough --attempt 4").fails_with("has no attempt 4");
    campus.gleaner("logs nobody").fails_with("has no HarvestJob nobody");
}
