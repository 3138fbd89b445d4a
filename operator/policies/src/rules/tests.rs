use gleaner_common::wording::timestamp;
use gleaner_units::Instant;
use serde_json::{Value, from_value, json};

use super::*;
use crate::horizon::horizon;

/// This is a Thursday.
const NOW: &str = "2027-03-25T12:00:00Z";

fn at(time: &str) -> Instant {
    Instant::from_unix(time.parse::<jiff::Timestamp>().unwrap().as_second())
}

fn policy_rules(access: &[(&str, Value)], hosts: &[(&str, Value)]) -> PolicyRules {
    let access = access
        .iter()
        .map(|(name, spec)| AccessPolicy::new(name, from_value(spec.clone()).unwrap()));
    let hosts =
        hosts.iter().map(|(name, spec)| HostPolicy::new(name, from_value(spec.clone()).unwrap()));
    let hosts: Vec<_> = hosts.map(Arc::new).collect();
    PolicyRules::default()
        .revised(access.map(Arc::new).collect(), &hosts, horizon(at(NOW)))
        .unwrap()
}

fn under(spec: Value) -> Rights {
    policy_rules(&[("p", spec)], &[]).rights(&BTreeMap::new())
}

#[test]
fn the_highest_policy_holds_and_with_any_an_unselected_namespace_gets_nothing() {
    let role = |role: &str, priority| json!({"namespaceSelector": {"matchLabels": {"role": role}}, "priority": priority});
    let book = policy_rules(&[("a", role("x", 0)), ("c", role("x", 1)), ("b", role("x", 1))], &[]);
    let labels = |role: &str| [("role".to_owned(), role.to_owned())].into();
    assert_eq!(book.rights(&labels("x")).policy().unwrap().name, "b");
    assert!(matches!(book.rights(&labels("y")), Rights::None));
    assert!(matches!(policy_rules(&[], &[]).rights(&labels("y")), Rights::Unlimited));
}

#[test]
fn the_students_of_the_example_get_more_at_night_and_at_weekends() {
    let text = include_str!("../../../../manifests/examples/students.yaml");
    let mut spec = gleaner_crds::yaml::documents(text).unwrap().remove(0)["spec"].take();
    spec["namespaceSelector"] = json!({});
    let limits = under(spec).limits();
    let cases = [
        (NOW, (4, "15m")),
        ("2027-03-25T17:59:59Z", (4, "15m")),
        ("2027-03-25T18:00:00Z", (8, "30m")),
        ("2027-03-27T12:00:00Z", (8, "30m")),
        // Daylight saving time has begun by these times.
        ("2027-03-29T05:29:59Z", (8, "30m")),
        ("2027-03-29T05:30:00Z", (4, "15m")),
    ];
    for (time, (hosts, walltime)) in cases {
        let limits = limits.at(at(time));
        let expected = (Some(hosts), Some(8), walltime.parse().ok());
        assert_eq!(
            (limits.hosts_per_job, limits.hosts_at_once, limits.walltime),
            expected,
            "{time}"
        );
    }
}

#[test]
fn a_policy_that_cannot_be_read_gives_nothing_and_names_the_field() {
    let hours = json!([{"start": "2027-02-02", "end": "2027-02-01"}]);
    let rights = under(json!({"timeZone": "UTC", "periods": [{"hours": hours, "limits": {}}]}));
    assert_eq!(rights.limits().at(at(NOW)).hosts_per_job, Some(0));
    let fault = rights.policy().unwrap().limits.clone().unwrap_err();
    assert!(fault.cause.starts_with("periods[0].hours[0].end"), "{fault:?}");
}

#[test]
fn an_allowance_renews_at_midnight_in_its_zone() {
    let cases = [
        ("Day", "2027-03-24T23:00:00Z", "2027-03-25T23:00:00Z"),
        ("Week", "2027-03-21T23:00:00Z", "2027-03-28T22:00:00Z"),
        ("Month", "2027-02-28T23:00:00Z", "2027-03-31T22:00:00Z"),
        ("Year", "2026-12-31T23:00:00Z", "2027-12-31T23:00:00Z"),
    ];
    for (per, from, until) in cases {
        let period =
            under(json!({"timeZone": "Europe/Paris", "allowance": {"credits": 1, "per": per}}))
                .period(at(NOW));
        assert_eq!([period.from, period.until].map(timestamp), [from, until]);
    }
}

#[test]
fn an_image_is_allowed_by_its_full_name() {
    let rights = under(json!({"images": ["lab.local/course/*", "python:3"]}));
    let cases = [
        ("lab.local/course/a:1", true),
        ("lab.local/courses:1", false),
        ("docker.io/library/python:3", true),
        ("python", false),
    ];
    for (image, is_allowed) in cases {
        assert_eq!(rights.policy().unwrap().allows_image(image), is_allowed, "{image}");
    }
}

#[test]
fn a_price_follows_the_clock_and_within_its_bounds_the_demand() {
    let night = json!({"hours": [{"from": "19:00", "to": "07:00"}], "perCpuHour": 0.4});
    let price =
        json!({"perCpuHour": 2, "periods": [night], "byDemand": {"least": 0.5, "most": 2.5}});
    let book =
        policy_rules(&[], &[("p", json!({"mode": "Lend", "timeZone": "UTC", "price": price}))]);
    let price = |(time, granted)| book.tariff("p", (granted, 10)).unwrap().at(at(time)).to_string();
    let cases = [(NOW, 0), (NOW, 2), (NOW, 5), (NOW, 10), ("2027-03-26T06:59:59Z", 3)];
    assert_eq!(cases.map(price), ["1", "1", "3", "5", "0.4"]);
}
