//! Account: a namespace's view of the ledger.

use gleaner_units::Credits;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Summary, Written};

/// The spec is empty. To change an allowance, edit an AccessPolicy.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "gleaner.dev",
    version = "v1",
    kind = "Account",
    doc = "What a namespace may spend, and what it has. It is a view of the ledger, so deleting it changes nothing.",
    namespaced,
    status = "AccountStatus",
    category = "gleaner",
    printcolumn(name = "Allowance", type_ = "string", json_path = ".status.allowance"),
    printcolumn(name = "Held", type_ = "string", json_path = ".status.held"),
    printcolumn(name = "Charged", type_ = "string", json_path = ".status.charged"),
    printcolumn(name = "Balance", type_ = "string", json_path = ".status.balance"),
    printcolumn(name = "Renews", type_ = "string", json_path = ".status.renewsAt"),
    printcolumn(name = "Policy", type_ = "string", json_path = ".status.policy"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1")
)]
pub struct AccountSpec {}

/// All amounts are credits.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AccountStatus {
    #[serde(flatten)]
    pub summary: Summary,
    /// The AccessPolicy that applies to the namespace.
    pub policy: Option<String>,
    /// The allowance for the current period. If it is absent, spending is unlimited.
    pub allowance: Option<Written<Credits>>,
    /// The most that the namespace's running jobs and reservations can still cost.
    pub held: Written<Credits>,
    /// The charges in the current period. Without an allowance, the period is the month.
    pub charged: Written<Credits>,
    /// The allowance minus `held` and `charged`. Tasks that are allowed to finish can make it negative.
    pub balance: Option<String>,
    /// When the next period begins.
    pub renews_at: Time,
}
