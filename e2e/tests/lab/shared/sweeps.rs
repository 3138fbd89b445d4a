//! Sweeps that need a real image or a real kubelet.

use std::collections::BTreeSet;

use gleaner_e2e::{Campus, Laptop, count_to};
use serde_json::json;

#[test]
#[ignore = "long"]
fn an_animation_has_a_frame_from_each_task() {
    let campus = Campus::shared(3);
    campus.gleaner("put manifests/examples/scene.pov scene.pov").ok();
    let (sweep, laptop) = (campus.example("animation", "film", &json!({})), Laptop::of(&campus));
    sweep.reaches(&json!({"phase": "Succeeded"}));
    laptop.fetch(&sweep).ok();
    let frames: BTreeSet<_> =
        (0..20).map(|task| laptop.read(&format!("film/tasks/{task}/frame.png"))).collect();
    assert!(frames.len() == 20 && frames.iter().all(|frame| frame.starts_with(b"\x89PNG")));
}

#[test]
#[ignore = "long"]
fn what_keeps_a_sweep_from_starting_or_kills_a_task_has_its_reason() {
    let campus = Campus::shared(2);
    let cases = [
        (json!({"image": "lab.local/absent:1"}), "ImageUnavailable", "lab.local/absent:1"),
        (json!({"prepare": {"command": ["false"]}}), "PrepareFailed", "exited with code 1"),
        (
            json!({"command": ["sleep", "100"], "walltime": "1s"}),
            "TasksFailed",
            "ran past its walltime",
        ),
        (
            json!({"command": ["tail", "/dev/zero"], "resources": {"memory": "64Mi"}}),
            "TasksFailed",
            "ran out of memory",
        ),
    ];
    for (index, (mut spec, reason, words)) in cases.into_iter().enumerate() {
        spec["sweep"] = count_to(2);
        let status = campus
            .apply(&format!("sweep-{index}"), &spec)
            .reaches(&json!({"phase": "Failed", "reason": reason}));
        assert!(status["message"].to_string().contains(words), "{status}");
    }
}
