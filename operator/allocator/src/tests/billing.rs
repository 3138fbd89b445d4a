//! What the ledger holds and charges. A desktop has eight cores, so at a price of 45 it costs a credit every ten seconds.

use std::sync::Arc;

use gleaner_crds::{
    CreditsField, HarvestJob, HarvestJobStatus, HostsWanted, Written, names::EXPIRED,
};
use gleaner_units::{Credits, Duration, Instant};
use serde_json::{Value, from_value, json};

use super::campus::{Campus, NOW, in_room, mixed_desktops};

fn priced() -> Campus {
    Campus::new(mixed_desktops()).with_price(45)
}

fn credits(whole: u32) -> Credits {
    whole.to_string().parse().unwrap()
}

fn after(seconds: u64) -> Instant {
    NOW + Duration::from_secs(seconds)
}

/// Job 1, whose first attempt is charged in this way.
fn job(charged: &str) -> Arc<HarvestJob> {
    let spec = json!({"image": "i", "command": ["true"]});
    let mut status = json!(HarvestJobStatus::default());
    status["lastCharge"] = json!({"attempt": 1, "charged": charged});
    from_value(json!({"metadata": {"uid": "job-1"}, "spec": spec, "status": status})).unwrap()
}

fn running(spec: Value) -> Campus {
    let mut campus = priced();
    campus.submit("1", spec);
    campus.cycle(NOW);
    campus.cycle(NOW);
    campus
}

#[test]
fn a_grant_holds_its_whole_cost_and_is_charged_once_by_its_jobs_record() {
    for (charged, cost) in [("All", 10), ("Checkpointed", 0), ("Nothing", 0)] {
        let mut campus = running(json!({}));
        assert_eq!(campus.ledger.holds["1"].held(), credits(72));
        campus.snapshot.jobs.push(job(charged));
        campus.release("1", HostsWanted::Never);
        for seconds in [100, 200] {
            campus.cycle(after(seconds));
            assert_eq!(campus.ledger.cost("job-1"), credits(cost), "{charged}");
            assert!(campus.ledger.holds.is_empty());
        }
    }
}

#[test]
fn a_grant_that_was_never_written_costs_nothing_and_is_made_again() {
    let mut campus = priced();
    campus.submit("1", json!({}));
    campus.cycle(NOW);
    campus.cluster("1").status = None;
    campus.cycle(after(100));
    assert_eq!(campus.ledger.cost("job-1"), Credits::ZERO);
    assert_eq!(campus.hosts_of("1").len(), 1);
    assert_eq!(campus.ledger.holds["1"].held(), credits(72));
}

#[test]
fn a_budget_that_is_too_small_keeps_a_job_waiting_and_names_one_that_is_enough() {
    let status = running(json!({"budget": 71})).status("1");
    assert_eq!(status.summary.reason, "OverBudget");
    assert_eq!(status.estimate.nearest_budget, Some(Written(credits(72))));
}

#[test]
fn a_lowered_budget_ends_the_grant_when_it_is_used_up() {
    let mut campus = running(json!({"budget": 100}));
    campus.edit("1", |cluster| cluster.spec.demand.budget = Some(CreditsField(credits(10))));
    let is_expired = [50, 100].map(|seconds| {
        campus.cycle(after(seconds));
        campus.status("1").summary.reason == EXPIRED
    });
    assert_eq!(is_expired, [false, true]);
}

#[test]
fn a_reservation_holds_its_cost_from_its_confirmation_and_a_job_inside_pays_nothing() {
    let mut campus = priced();
    campus.apply("home", json!({"startAt": "1970-01-01T00:10:00Z"}));
    campus.submit("1", json!({"walltime": "1m", "job": {"inside": "home"}}));
    campus.cycle(NOW);
    assert_eq!(campus.ledger.holds["home"].held(), credits(60));
    for seconds in [500, 501, 1100] {
        campus.cycle(after(seconds));
        assert_eq!(campus.hosts_of("1").len(), usize::from(seconds == 501));
    }
    assert_eq!(["home", "job-1"].map(|it| campus.ledger.cost(it)), [credits(60), Credits::ZERO]);
}

#[test]
fn a_standing_cluster_holds_the_cost_of_a_host_by_which_it_grows() {
    let mut campus = priced();
    campus.submit("1", in_room("a"));
    campus.cycle(NOW);
    campus.apply("home", json!({"minHosts": 1, "hosts": 9}));
    campus.cycle(NOW);
    let before = campus.hosts_of("home").len();
    campus.release("1", HostsWanted::Never);
    campus.cycle(NOW);
    assert_eq!(campus.hosts_of("home").len(), before + 1);
    assert_eq!(campus.ledger.holds["home"].host_charges["a"].held(), credits(60));
}

#[test]
fn a_host_that_a_cluster_grows_by_costs_nothing_until_the_grant_is_written() {
    let mut campus = priced();
    campus.submit("1", in_room("a"));
    campus.cycle(NOW);
    campus.apply("home", json!({"minHosts": 1, "hosts": 9}));
    campus.cycle(NOW);
    let small = campus.status("home");
    campus.release("1", HostsWanted::Never);
    for seconds in [0, 100] {
        campus.cycle(after(seconds));
        campus.cluster("home").status = Some(small.clone());
    }
    assert_eq!(campus.ledger.holds["home"].host_charges["a"].since, after(100));
}
