//! What a run says of itself on its way.

use gleaner_simulator::{Campus, Settings, Workload, replay};

#[test]
fn progress_counts_the_finished_jobs_among_those_that_fit() {
    let job = |(number, hosts)| {
        format!("{number} 0 -1 60 {hosts} -1 -1 {hosts} 60 -1 1 1 1 -1 -1 -1 -1 -1\n")
    };
    let text = [(1, 1), (2, 9), (3, 1)].map(job).concat();
    let (workload, mut heard) = (Workload::read(text.as_bytes()).unwrap(), Vec::new());
    replay(workload, Campus::unattended(1), &Settings::default(), |finished, jobs| {
        heard.push((finished, jobs));
    });
    assert_eq!(heard, [(0, 2), (1, 2), (2, 2)]);
}
