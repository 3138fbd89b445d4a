//! What a HarvestJob says about its tasks, and about the jobs that it waits for.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::files::inner_path;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.parameters) || has(self.table) || has(self.failedTasksOf)",
    "message": "must have parameters, a table or failedTasksOf",
}]))]
pub struct Sweep {
    /// Environment variables. There is a task for each combination of their values, of which the last varies fastest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 64))]
    pub parameters: Vec<Parameter>,
    /// A CSV file with a variable in each column, and a case in each row. Each case is combined with all the parameters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<Table>,
    /// The most tasks that run at once, on all hosts together.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000_000))]
    pub max_running: Option<u32>,
    /// A result counts when so many different desktops agree on it, byte for byte. 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 16))]
    pub quorum: Option<u32>,
    /// Waits for this sweep to end, and runs only the tasks that have not succeeded there, under the same indices.
    /// With no parameters or table of its own, it has that sweep's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub failed_tasks_of: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.name.matches('^[A-Za-z_][A-Za-z0-9_]*$') && !self.name.startsWith('GLEANER_')",
    "message": "must be a variable's name, of letters, digits and _, that begins with neither a digit nor GLEANER_",
    "fieldPath": ".name",
}]))]
pub struct Parameter {
    /// The variable's name.
    #[schemars(length(max = 255))]
    pub name: String,
    /// A list. Quote a number to keep it as it is written, such as "7.50".
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub values: Option<Vec<Scalar>>,
    /// Numbers at equal steps, in exact decimals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<Range>,
    /// A pattern for files of the store, such as `ligands/*.sdf`. The value is one file's
    /// path, and the task has that file under that path in its own directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = inner_path)]
    pub files: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Range {
    /// The first number.
    pub from: Scalar,
    /// The last, if a step lands on it.
    pub to: Scalar,
    /// Above zero, and 1 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Scalar>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Table {
    /// Its path in the namespace's store.
    #[schemars(transform = inner_path)]
    pub from: String,
}

/// A text, a number or a truth value. No schema can say that, so anything decodes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scalar(Value);

impl Scalar {
    /// Unless it is none of those.
    pub fn text(&self) -> Option<String> {
        match &self.0 {
            Value::String(text) => Some(text.clone()),
            // JSON would write 0.00001 with an exponent.
            Value::Number(number) if number.is_f64() => number.as_f64().map(|it| it.to_string()),
            Value::Number(_) | Value::Bool(_) => Some(self.0.to_string()),
            Value::Null | Value::Array(_) | Value::Object(_) => None,
        }
    }
}

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dependency {
    /// The name of a HarvestJob in the same namespace. It need not exist yet.
    #[schemars(length(min = 1, max = 253))]
    pub job: String,
    /// How it must end. Finished is any end, a cancellation too. After another end, this job fails.
    #[serde(default)]
    pub when: When,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum When {
    #[default]
    Succeeded,
    Failed,
    Finished,
}

/// What only a sweep's status has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SweepStatus {
    /// A sweep's tasks. One counts when its result is in the store.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<Tasks>,
    /// When a sweep will end, if it keeps its hosts and its tasks stay as long as they have been.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_finish: Option<Time>,
    /// A sweep's stay on one host is an attempt of its own. These are the numbers of those on `hostNames`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_attempts: Vec<u32>,
    /// The desktops that a sweep no longer uses, since it could not start there, or they failed what others complete.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub set_aside: Vec<String>,
    /// When those get another chance. So they do if the sweep is suspended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub set_aside_until: Option<Time>,
    /// The desktops that have given a result which a quorum of others did not bear out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outvoted: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tasks {
    /// How many there are.
    pub total: u32,
    /// How many have a result that counts.
    pub succeeded: u32,
    /// How many have used up their retries.
    pub failed: u32,
}

/// What a sweep asks of the allocator beyond its first host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Appetite {
    /// It grows up to so many hosts.
    pub wanted: u32,
    /// About how long a task takes, in seconds.
    pub task_seconds: u32,
    /// With a deadline, a budget or a price, about how many seconds one host would need for the tasks that are left, once that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub work_seconds: Option<i64>,
    /// Whether it has had hosts, and lost them all. Its next is then its own for a time.
    #[serde(default)]
    pub is_owed: bool,
    /// The hosts of its grant that it has no use for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub returned: Vec<String>,
    /// Those that it must not be given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shunned: Vec<String>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_value_is_plain_text_however_yaml_has_typed_it() {
        let values = [json!("7.50"), json!(5), json!(0.000_001), json!(true), json!([1])];
        let texts = values.map(|value| Scalar(value).text().unwrap_or_default());
        assert_eq!(texts, ["7.50", "5", "0.000001", "true", ""]);
    }
}
