//! The API reference: a table of fields for each kind's spec and status.

use serde_json::Value;

const MARKER: &str = "<!-- `make crds` writes all that follows from the types. -->";

const INTRODUCTION: &str = "\
# The API

These are the kinds of `gleaner.dev/v1`. `kubectl explain` shows the same, and [schemas](../researcher.md#write-a-manifest) bring it to an
editor. A `*` marks a field that its object must have. Durations read `90s`, `1h30m` or `2d`.
";

/// Keeps the text of `stored` up to its marker, and appends the generated reference.
pub fn page(stored: &str, definitions: &[Value]) -> String {
    let (prose, _) = stored.split_once(MARKER).expect("the page should have its marker");
    let mut lines = vec![format!("{prose}{MARKER}\n"), INTRODUCTION.to_owned()];
    for definition in definitions {
        let (schema, spec) = (crate::schema_of(definition), &definition["spec"]);
        let scope = if spec["scope"] == "Cluster" {
            "It is cluster-wide."
        } else {
            "It is in a namespace."
        };
        lines.push(format!(
            "## {}\n\n{} {scope}\n",
            text(&spec["names"]["kind"]),
            text(&schema["description"])
        ));
        for part in ["spec", "status"] {
            let mut rows = Vec::new();
            describe(&schema["properties"][part], "", &mut rows);
            if !rows.is_empty() {
                lines.push(format!(
                    "| `{part}` | Type | Default | Means |\n|---|---|---|---|\n{}",
                    rows.concat()
                ));
            }
        }
    }
    lines.join("\n")
}

fn describe(schema: &Value, path: &str, rows: &mut Vec<String>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let is_required =
            schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
        let is_plain = |value: &&Value| !value.is_object() && !value.is_null();
        let default = field
            .get("default")
            .filter(is_plain)
            .map(|it| format!("`{}`", it.to_string().replace('"', "")));
        let (mark, meaning) = (if is_required { " *" } else { "" }, text(&field["description"]));
        rows.push(format!(
            "| `{path}{name}`{mark} | {} | {} | {meaning} |\n",
            kind(field),
            default.unwrap_or_default()
        ));
        describe(field, &format!("{path}{name}."), rows);
        // Kubernetes' own types, such as a pod's environment variables, have no descriptions here, and so get no rows.
        if field["items"]["properties"]
            .as_object()
            .is_some_and(|all| all.values().any(|it| it["description"].is_string()))
        {
            describe(&field["items"], &format!("{path}{name}[]."), rows);
        }
    }
}

fn kind(field: &Value) -> String {
    if let Some(values) = field["enum"].as_array() {
        return values
            .iter()
            .filter_map(Value::as_str)
            .map(|it| format!("`{it}`"))
            .collect::<Vec<_>>()
            .join(", ");
    }
    match (field["type"].as_str(), field["format"].as_str()) {
        (Some("array"), _) => format!("list of {}", kind(&field["items"])),
        (Some("object"), _) if field["properties"].is_null() => "map".to_owned(),
        (_, Some("date-time")) => "time".to_owned(),
        (_, Some("duration")) => "duration".to_owned(),
        (Some(plain), _) => plain.to_owned(),
        (None, _) => "number or string".to_owned(),
    }
}

fn text(value: &Value) -> String {
    value
        .as_str()
        .unwrap_or_default()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
        .replace('|', "\\|")
}
