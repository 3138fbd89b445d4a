//! The part of the status that every kind has.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::field::undocumented_items;

/// Few conditions, used the same way by every kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConditionType {
    /// The object is as its spec asks. A host is Ready when its agent can tell its state.
    Ready,
    /// It is on its way there, and waiting will help.
    Reconciling,
    /// It will not get there unless somebody acts.
    Stalled,
    /// The job ended with success.
    Complete,
    /// The job ended without success.
    Failed,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The generation of the spec that this status answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Why things are as they are, in one word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// The same, in a sentence.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// Ready, and those other conditions that are true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    #[schemars(transform = undocumented_items)]
    pub conditions: Vec<Condition>,
}

impl Summary {
    /// The summary that follows this one when exactly the conditions `holding`
    /// are true. A condition whose status stays keeps its time, so saying the
    /// same thing again gives an equal summary, and costs no write.
    #[must_use]
    pub fn followed_by(
        &self,
        generation: Option<i64>,
        holding: &[ConditionType],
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
        let unready = (!holding.contains(&ConditionType::Ready)).then_some(ConditionType::Ready);
        let statuses = unready.map(|kind| (kind, "False")).into_iter();
        let statuses = statuses.chain(holding.iter().map(|&kind| (kind, "True")));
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

    fn after(summary: &Summary, holding: &[ConditionType], second: i64) -> Summary {
        let now = Timestamp::from_second(second).unwrap();
        summary.followed_by(Some(1), holding, ("Why", "Because."), now)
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
