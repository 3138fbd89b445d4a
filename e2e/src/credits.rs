//! Setting prices, and reading amounts.

use serde_json::Value;

use crate::{Campus, objects};

/// The price per CPU-hour at which one desktop costs `credits` a second.
pub fn each_second(credits: f64) -> f64 {
    let cpus = objects("idlehosts").named("desk-1").get()["status"]["card"]["cpus"].as_f64();
    credits * 3600.0 / cpus.expect("desk-1 has reported its CPUs")
}

/// Parses an amount of credits in a status. An absent amount is zero.
pub fn number(amount: &Value) -> f64 {
    amount.as_str().map_or(0.0, |text| text.parse().expect("an amount is a number"))
}

/// Waits until `holds` accepts the Account's held and charged amounts, and returns its status.
#[track_caller]
pub fn account(campus: &Campus, holds: impl Fn(f64, f64) -> bool) -> Value {
    let has_amounts = |account: &Value| {
        let status = &account["status"];
        status.is_object() && holds(number(&status["held"]), number(&status["charged"]))
    };
    campus.objects("accounts").until_any("the Account has the amounts", has_amounts)["status"]
        .take()
}
