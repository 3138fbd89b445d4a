//! No field, chart value, command or flag that was released may disappear.

use std::fs;

use gleaner_crds::yaml;
use gleaner_e2e::{checkout, lab, released::assert_kept};
use serde_json::Value;

/// A line for each thing that a schema allows: a type, a choice, or leaving a field out.
fn allowances(path: &str, schema: &Value) -> Vec<String> {
    let each = |key: &str| match &schema[key] {
        Value::Array(several) => several.clone(),
        Value::Null => Vec::new(),
        one => vec![one.clone()],
    };
    let mut types = each("type");
    if schema["x-kubernetes-int-or-string"] == true {
        types.extend(["integer", "string"].map(Value::from));
    }
    let types = types.iter().filter_map(Value::as_str).map(|it| format!("{path}: {it}"));
    let mut lines: Vec<_> = types.collect();
    lines.extend(each("enum").iter().filter_map(Value::as_str).map(|it| format!("{path} = {it}")));
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let path = format!("{path}.{name}");
        lines.extend(allowances(&path, field));
        if path.contains(".spec.") && !each("required").contains(&name.as_str().into()) {
            lines.push(format!("{path} is optional"));
        }
    }
    for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[key].is_object() {
            lines.extend(allowances(&format!("{path}{step}"), &schema[key]));
        }
    }
    lines
}

#[test]
fn no_field_of_a_kind_or_value_of_the_chart_disappears() {
    let read = |path| fs::read_to_string(checkout().join(path)).unwrap();
    let mut fields = Vec::new();
    for file in fs::read_dir(checkout().join("crds/yaml")).unwrap() {
        let spec = yaml::documents(&read(file.unwrap().path())).unwrap().remove(0)["spec"].take();
        for version in spec["versions"].as_array().unwrap() {
            let [name, kind] =
                [&version["name"], &spec["names"]["kind"]].map(|it| it.as_str().unwrap());
            let schema = &version["schema"]["openAPIV3Schema"];
            fields.extend(allowances(&format!("{name}/{kind}"), schema));
        }
    }
    assert_kept("fields", fields);
    let values = serde_json::from_str(&read("charts/gleaner/values.schema.json".into())).unwrap();
    assert_kept("values", allowances("Values", &values));
}

/// A line for the command, for each of its flags and for each flag's choices, and likewise for its subcommands.
fn usage(command: &str) -> Vec<String> {
    let (help, mut lines) = (lab(&format!("run {command} -h")).ok(), vec![command.to_owned()]);
    for section in help.split("\n\n") {
        for line in section.lines().skip(1) {
            let mut words = line.split_whitespace().map(|word| word.trim_end_matches(','));
            if section.starts_with("Commands:") {
                let inner = words.next().filter(|&name| name != "help");
                lines.extend(inner.into_iter().flat_map(|it| usage(&format!("{command} {it}"))));
                continue;
            }
            let choices = line.split_once("[possible values: ").map(|(_, rest)| rest);
            let choices = choices.and_then(|rest| rest.split_once(']')).map(|it| it.0);
            for flag in words.take_while(|word| word.starts_with('-')) {
                lines.push(format!("{command} {flag}"));
                let choices = choices.into_iter().flat_map(|list| list.split(", "));
                lines.extend(choices.map(|choice| format!("{command} {flag} {choice}")));
            }
        }
    }
    lines
}

#[test]
fn no_command_or_flag_disappears() {
    assert_kept("commands", usage("gleaner"));
}
