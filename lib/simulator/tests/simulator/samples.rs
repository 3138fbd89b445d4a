//! Whole files: the example campus, and public traces kept beside the checkout.

#[path = "../../examples/campus/generate.rs"]
mod generate;

use std::{fs, path::Path};

use gleaner_calendar::Timetable;
use gleaner_simulator::{Logins, Workload};

use crate::span;

#[test]
fn the_example_is_what_its_generator_writes() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../manifests/simulation");
    for (name, text) in generate::files() {
        let is_current = fs::read_to_string(folder.join(name)).unwrap() == text;
        assert!(is_current, "{name} is stale: cargo run -p gleaner-simulator --example campus");
    }
}

#[test]
fn the_example_reads_and_has_classes_in_every_room() {
    let [workload, logins, timetable] = generate::files().map(|(_, text)| text.into_bytes());
    let workload = Workload::read(workload.as_slice()).unwrap();
    let desktops = Logins::read(&logins, None, None).unwrap().desktops;
    let zero = workload.zero.as_unix();
    let timetable = Timetable::read(&timetable, None, span(zero, zero + 14 * 86_400)).unwrap();
    assert_eq!((workload.jobs.len(), workload.unusable, desktops.len()), (344, 0, 26));
    assert!(desktops.iter().all(|desktop| timetable.mentions(desktop.room.as_ref().unwrap())));
}

/// The traces are kept beside the checkout.
mod outside_data {
    use super::*;

    fn data(path: &str) -> Vec<u8> {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(path);
        fs::read(&path).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()))
    }

    #[test]
    #[ignore = "needs outside data"]
    fn the_kth_log_has_its_known_jobs() {
        let bytes = data("logs/KTH-SP2-1996-2.swf.gz");
        let workload = Workload::read(bytes.as_slice()).unwrap();
        assert_eq!(workload.jobs.iter().filter(|job| job.hosts <= 100).count(), 28_481);
        assert_eq!(workload.zero.as_unix(), 843_480_031);
    }

    #[test]
    #[ignore = "needs outside data"]
    fn a_real_term_of_logins_reads() {
        for term in ["autumn", "winter"] {
            let bytes = data(&format!("campus-{term}/sessions.csv"));
            let desktops = Logins::read(&bytes, None, None).unwrap().desktops;
            assert!(desktops.len() > 100 && desktops.iter().all(|desktop| desktop.room.is_some()));
        }
    }
}
