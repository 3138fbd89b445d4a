//! The part of the status that every kind has.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::field::undocumented_items;

/// The status conditions. Every kind uses them in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionType {
    /// The object is as its spec asks. A host is Ready when its agent can tell its state.
    Ready,
    /// The object is progressing towards its spec, so waiting will help.
    Reconciling,
    /// The object will not reach its spec unless somebody acts.
    Stalled,
    /// The job ended with success.
    Complete,
    /// The job ended without success.
    Failed,
}

#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The generation of the spec that this status reflects.
    pub observed_generation: Option<i64>,
    /// The reason for the current state, in one word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The reason for the current state, in a sentence.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// The Ready condition, and any other conditions that are true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[schemars(transform = undocumented_items)]
    pub conditions: Vec<Condition>,
}

impl Summary {
    /// Returns the next summary, in which exactly `true_conditions` are true. A condition whose status is unchanged
    /// keeps its transition time. So repeating a report yields an equal summary, and causes no write.
    #[must_use]
    pub fn followed_by(
        &self,
        generation: Option<i64>,
        true_conditions: &[ConditionType],
        (reason, message): (&str, &str),
        now: Timestamp,
    ) -> Self {
        let condition = |(kind, status): (ConditionType, &str)| {
            let type_ = format!("{kind:?}");
            let same = self.conditions.iter().find(|c| c.type_ == type_ && c.status == status);
            Condition {
                type_,
                status: status.to_owned(),
                reason: reason.to_owned(),
                message: message.to_owned(),
                observed_generation: generation,
                last_transition_time: same.map_or(Time(now), |c| c.last_transition_time.clone()),
            }
        };
        let unready =
            (!true_conditions.contains(&ConditionType::Ready)).then_some(ConditionType::Ready);
        let statuses = unready.map(|kind| (kind, "False")).into_iter();
        let statuses = statuses.chain(true_conditions.iter().map(|&kind| (kind, "True")));
        Self {
            observed_generation: generation,
            reason: reason.to_owned(),
            message: message.to_owned(),
            conditions: statuses.map(condition).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{ConditionType::*, *};

    fn after(summary: &Summary, true_conditions: &[ConditionType], second: i64) -> Summary {
        let now = Timestamp::from_second(second).unwrap();
        summary.followed_by(Some(1), true_conditions, ("Why", "Because."), now)
    }

    #[test]
    fn saying_the_same_again_changes_nothing() {
        let first = after(&Summary::default(), &[Ready], 1);
        assert_eq!(after(&first, &[Ready], 2), first);
    }

    #[test]
    fn a_condition_keeps_its_time_until_its_status_changes() {
        let waiting = after(&Summary::default(), &[Reconciling], 1);
        let stalled = after(&waiting, &[Stalled], 2);
        let seen = stalled
            .conditions
            .iter()
            .map(|c| (c.type_.as_str(), c.status.as_str(), c.last_transition_time.0.as_second()));
        assert_eq!(seen.collect::<Vec<_>>(), [("Ready", "False", 1), ("Stalled", "True", 2)]);
    }
}
