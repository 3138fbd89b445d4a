//! Setting prices, and reading amounts.

use gleaner_e2e::{Campus, eventually_some, kubectl};
use serde_json::Value;

/// The price at which one of the lab's desktops costs so many credits a second.
pub fn each_second(credits: f64) -> f64 {
    let cpus = kubectl("get idlehost desk-1").json()["status"]["card"]["cpus"].as_f64().unwrap();
    credits * 3600.0 / cpus
}

pub fn number(amount: &Value) -> f64 {
    amount.as_str().map_or(0.0, |text| text.parse().unwrap())
}

/// Waits until the Account has these amounts.
#[track_caller]
pub fn account(campus: &Campus, holds: impl Fn(f64, f64) -> bool) -> Value {
    eventually_some("the Account has the amounts held and charged", || {
        let status = campus.kubectl("get accounts").items().pop()?["status"].take();
        (status.is_object() && holds(number(&status["held"]), number(&status["charged"])))
            .then_some(status)
    })
}
