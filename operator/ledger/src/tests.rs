use gleaner_planner::Rate;
use gleaner_protocol::api::UsageBy;
use gleaner_units::{Credits, Instant, Quantity, Span, Tariff};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use crate::*;

fn at(second: i64) -> Instant {
    Instant::from_unix(second)
}

fn date(second: i64) -> ChargeTime {
    ChargeTime { now: at(second), month: "2027-03".into(), day: at(0), period: at(0) }
}

fn credits(whole: u64) -> Credits {
    Credits::from_thousandths(1000 * whole)
}

/// Returns a rate of this many credits a second.
fn rate(price: u64) -> Rate {
    Rate { cpus: Quantity::from_whole(2), tariff: Tariff::always(credits(1800 * price)) }
}

/// A job of this name gets host `a` for 100 s, at a credit a second.
fn start(state: &mut LedgerState, name: &str, second: i64) {
    let host_charge = HostCharge::new(
        "r".into(),
        &rate(1),
        Span { from: at(second), until: at(second + 100) },
        Credits::MAX,
    );
    let (namespace, payer, host_charges) =
        ("n".into(), name.into(), [("a".into(), host_charge)].into());
    let hold = Hold {
        namespace,
        name: name.into(),
        payer,
        host_charges,
        is_confirmed: true,
        ..Hold::default()
    };
    state.holds.insert(name.into(), hold);
}

#[test]
fn the_end_settles_a_hold_once_and_for_no_more_than_was_held_or_kept() {
    for (end, kept, cost) in [(30, 30, 30), (500, 500, 100), (30, 10, 10), (30, 0, 0)] {
        let mut state = LedgerState::default();
        start(&mut state, "j", 0);
        assert_eq!(state.held()["n"], credits(100));
        for _ in 0..2 {
            state.settle("j", |_, _| at(kept), &date(end));
        }
        assert_eq!([state.cost("j"), state.charged("n", at(0))], [credits(cost); 2]);
        assert!(state.held().is_empty());
        assert_eq!(state.entries[0].lost_cpu_seconds.cast_signed(), 2 * (end - kept));
    }
}

#[test]
fn a_hold_whose_grant_was_never_written_costs_nothing() {
    let mut state = LedgerState::default();
    start(&mut state, "j", 0);
    state.holds.get_mut("j").unwrap().is_confirmed = false;
    state.settle("j", |_, span| span.until, &date(50));
    assert_eq!(state, LedgerState::default());
}

#[test]
fn a_lowered_budget_ends_the_run_and_undoes_no_charge() {
    for (budget, runs_out, cost) in [(60, 59, 60), (5, 20, 20)] {
        let mut state = LedgerState::default();
        start(&mut state, "j", 0);
        state.apply_budget("j", Some(credits(budget)), at(20));
        assert_eq!(
            (20..99).find(|&second| state.holds["j"].has_run_out(at(second))),
            Some(runs_out)
        );
        assert_eq!(state.holds["j"].runs_out(at(19)), Some(at(runs_out)).filter(|_| runs_out > 20));
        state.settle("j", |_, span| span.until, &date(70));
        assert_eq!(state.cost("j"), credits(cost));
    }
}

#[test]
fn an_allowance_begins_anew_with_its_period() {
    let mut state = LedgerState::default();
    for (second, period) in [(0, 0), (1000, 1000)] {
        assert_eq!(state.charged("n", at(period)), Credits::ZERO);
        start(&mut state, "j", second);
        state.settle(
            "j",
            |_, span| span.until,
            &ChargeTime { day: at(period), period: at(period), ..date(second + 7) },
        );
        assert_eq!(state.charged("n", at(period)), credits(7));
    }
    assert_eq!(state.cost("j"), credits(14));
}

#[test]
fn a_year_counts_every_day_and_another_period_counts_those_in_it() {
    let mut state = LedgerState::default();
    for second in (0..100).flat_map(|day| [day * 1000, day * 1000 + 500]) {
        start(&mut state, "j", second);
        state.settle(
            "j",
            |_, span| span.until,
            &ChargeTime { day: at(second / 1000 * 1000), ..date(second + 1) },
        );
    }
    assert_eq!(
        [0, 93_000, 99_000].map(|since| state.charged("n", at(since))),
        [200, 14, 2].map(credits)
    );
}

#[test]
fn time_that_is_paid_for_keeps_its_price_and_more_is_bought_as_far_as_the_means_go() {
    let mut host_charge = HostCharge::new(
        String::new(),
        &rate(1),
        Span { from: at(0), until: at(100) },
        Credits::MAX,
    );
    host_charge.prolong(&rate(5).tariff, Span { from: at(50), until: at(150) }, credits(104));
    assert_eq!(
        (host_charge.until, host_charge.held(), host_charge.review),
        (at(120), credits(200), at(85))
    );
}

async fn total(ledger: &Ledger) -> Credits {
    let query = UsageQuery { by: UsageBy::Namespace, all: true, month: None };
    ledger
        .usage("", &query)
        .await
        .unwrap()
        .iter()
        .map(|row| Credits::from_number(row.credits))
        .sum()
}

#[tokio::test]
async fn a_crash_between_a_page_and_the_sheet_counts_nothing_twice_and_a_lost_sheet_is_not_begun_anew()
 {
    let directory = tempfile::tempdir().unwrap();
    let (store, path) =
        (Store::in_directory(directory.path()).await, directory.path().join("ledger/sheet"));
    let ledger = Ledger::load(store.clone()).await.unwrap();
    for number in 0..PAGE_ENTRIES {
        start(&mut ledger.state(), &number.to_string(), 0);
    }
    ledger.save().await.unwrap();
    let before = std::fs::read(&path).unwrap();
    for _ in 0..2 {
        std::fs::write(&path, &before).unwrap();
        let ledger = Ledger::load(store.clone()).await.unwrap();
        (0..PAGE_ENTRIES).for_each(|number| {
            ledger.state().settle(&number.to_string(), |_, span| span.until, &date(3));
        });
        ledger.save().await.unwrap();
        assert_eq!(
            total(&Ledger::load(store.clone()).await.unwrap()).await,
            credits(3).times(PAGE_ENTRIES)
        );
    }
    std::fs::write(&path, "{").unwrap();
    assert_eq!(
        total(&Ledger::load(store.clone()).await.unwrap()).await,
        credits(3).times(PAGE_ENTRIES)
    );
    std::fs::remove_file(path.with_extension("copy")).unwrap();
    assert!(Ledger::load(store).await.unwrap().save().await.is_err());
}

#[tokio::test]
async fn a_rename_moves_the_charges_on_earlier_pages_and_none_that_come_later() {
    let directory = tempfile::tempdir().unwrap();
    let ledger = Ledger::load(Store::in_directory(directory.path()).await).await.unwrap();
    let fill_a_page = async || {
        for id in (0..PAGE_ENTRIES).map(|number| number.to_string()) {
            start(&mut ledger.state(), &id, 0);
            ledger.state().settle(&id, |_, span| span.until, &date(3));
        }
        ledger.save().await.unwrap();
    };
    fill_a_page().await;
    let name = ledger.totals().await.unwrap().remove(0).name;
    let rename = [Rename { key: "once".into(), from: name.clone(), to: "orphan.1".into() }];
    ledger.rename(&rename).await;
    fill_a_page().await;
    ledger.rename(&rename).await;
    let totals = ledger.totals().await.unwrap();
    assert!(
        totals.len() == 2 && totals.iter().all(|it| (it.credits - 1500.0).abs() < 0.001),
        "{totals:?}"
    );
    assert_eq!(ledger.state().namespaces(), [name, "orphan.1".to_owned()].into());
}

#[derive(Clone, Debug)]
enum Step {
    /// The host, and its price in thousandths of a credit for a CPU hour.
    Take(u8, u64),
    Prolong(u8, u64),
    /// Includes the number of seconds of lost work.
    Close(u8, i64),
    Settle,
    Pass(i64),
    Keep,
    Crash,
}

fn step() -> impl Strategy<Value = (u8, Step)> {
    let step = prop_oneof![
        3 => (0..3_u8, 0..99_999_u64).prop_map(|(host, price)| Step::Take(host, price)),
        2 => (0..3_u8, 0..99_999_u64).prop_map(|(host, price)| Step::Prolong(host, price)),
        2 => (0..3_u8, 0..50_i64).prop_map(|(host, lost)| Step::Close(host, lost)),
        1 => Just(Step::Settle),
        3 => (1..200_i64).prop_map(Step::Pass),
        2 => Just(Step::Keep),
        1 => Just(Step::Crash),
    ];
    (0..3_u8, step)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn credits_are_conserved_and_no_budget_is_exceeded(budget in 0..20_u64, steps in vec(step(), 1..80)) {
        let (mut state, mut now) = (LedgerState::default(), 0);
        let mut stored = serde_json::json!(state);
        for (job, step) in steps {
            let (id, paid) = (job.to_string(), Span { from: at(now), until: at(now + 120) });
            let (namespace, name, payer) = ((job % 2).to_string(), id.clone(), id.clone());
            let hold = Hold { namespace, name, payer, budget: Some(credits(budget)), is_confirmed: true, ..Hold::default() };
            let hold = state.holds.entry(id.clone()).or_insert(hold).clone();
            let (available, committed) = (state.unspent(&hold), state.cost(&id) + hold.held());
            let tariff = |price| Tariff::always(Credits::from_thousandths(price));
            let host_charges = &mut state.holds.get_mut(&id).unwrap().host_charges;
            match step {
                Step::Take(host, price) => {
                    let rate = Rate { cpus: Quantity::from_thousandths(1700), tariff: tariff(price) };
                    host_charges.entry(host.to_string()).or_insert(HostCharge::new(host.to_string(), &rate, paid, available));
                }
                Step::Prolong(host, price) => {
                    host_charges.entry(host.to_string()).and_modify(|host_charge| host_charge.prolong(&tariff(price), paid, available));
                    state.charge(&id, &host.to_string(), at(now - 10), &date(now));
                }
                Step::Close(host, lost) => drop(state.close(&id, &host.to_string(), at(now - lost), &date(now))),
                Step::Settle => {
                    state.settle(&id, |_, span| span.until, &date(now));
                    prop_assert!(state.cost(&id) <= committed);
                }
                Step::Pass(seconds) => now += seconds,
                Step::Keep => stored = serde_json::json!(state),
                Step::Crash => state = serde_json::from_value(stored.clone()).unwrap(),
            }
            let held = state.holds.get(&id).map(Hold::held).unwrap_or_default();
            prop_assert!(state.cost(&id) + held <= credits(budget));
            let by_job: Credits = ["0", "1", "2"].map(|job| state.cost(job)).into_iter().sum();
            prop_assert_eq!(by_job, state.charged("0", at(0)) + state.charged("1", at(0)));
            prop_assert_eq!(by_job, state.entries.iter().map(|entry| entry.credits).sum());
        }
    }
}
