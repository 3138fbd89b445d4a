//! Reads and writes YAML, including the CRDs. No other module uses the YAML library.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::Deserialize;

const HEADER: &str = "# Generated from the types in crds/src by `make crds`. Do not edit.\n";

/// Serializes `value` as YAML that kubectl reads correctly.
///
/// kubectl reads YAML 1.1, which treats more unquoted words as booleans or numbers than the library does. The library cannot be
/// told to quote a string, but it quotes any string with a control character. So such a character is added to each ambiguous
/// string, and then removed from the output.
pub fn to_string(value: &impl serde::Serialize) -> Result<String, serde_yaml::Error> {
    let (plain, mut marks) = (serde_yaml::to_string(value)?, 1);
    while plain.contains(&r"\x01".repeat(marks)) {
        marks += 1;
    }
    let mut value = serde_yaml::to_value(value)?;
    mark_ambiguous(&mut value, &"\x01".repeat(marks));
    Ok(serde_yaml::to_string(&value)?.replace(&r"\x01".repeat(marks), ""))
}

fn mark_ambiguous(value: &mut serde_yaml::Value, mark: &str) {
    use serde_yaml::Value::{Mapping, Sequence, String};
    match value {
        String(text) => {
            let is_boolean =
                ["y", "n", "yes", "no", "on", "off"].iter().any(|it| text.eq_ignore_ascii_case(it));
            let is_number = text.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c))
                && text.contains(['_', 'X', 'O', 'B'])
                && text.chars().all(|c| c.is_ascii_hexdigit() || "+-._xXoO".contains(c));
            if is_boolean || is_number {
                text.insert_str(0, mark);
            }
        }
        Sequence(items) => items.iter_mut().for_each(|item| mark_ambiguous(item, mark)),
        Mapping(fields) => {
            for (mut key, mut field) in std::mem::take(fields) {
                mark_ambiguous(&mut key, mark);
                mark_ambiguous(&mut field, mark);
                fields.insert(key, field);
            }
        }
        _ => {}
    }
}

/// Parses the non-empty documents of a YAML file into the JSON that kubectl would send.
pub fn documents(text: &str) -> Result<Vec<serde_json::Value>, serde_yaml::Error> {
    let read = |document| {
        let mut value = serde_yaml::Value::deserialize(document)?;
        check_json_compatible(&value)?;
        // The library leaves a `<<` key that was inside a merged value, so merge until nothing changes.
        let mut before = serde_yaml::Value::Null;
        while value != before {
            before.clone_from(&value);
            value.apply_merge()?;
        }
        serde_yaml::from_value::<Option<_>>(value)
    };
    serde_yaml::Deserializer::from_str(text).map(read).filter_map(Result::transpose).collect()
}

/// Rejects tags and non-finite numbers. JSON lacks both, so they would silently turn into something else.
fn check_json_compatible(value: &serde_yaml::Value) -> Result<(), serde_yaml::Error> {
    use serde_yaml::Value::{Mapping, Number, Sequence, Tagged};
    let refuse =
        |what| Err(serde::de::Error::custom(format!("{what}; put it in quotes if it is text")));
    match value {
        Number(number) if !number.is_finite() => refuse(format!("{number} is not a finite number")),
        Tagged(tagged) => refuse(format!("{} is a tag", tagged.tag)),
        Sequence(items) => items.iter().try_for_each(check_json_compatible),
        Mapping(fields) => {
            fields.iter().flat_map(<[_; 2]>::from).try_for_each(check_json_compatible)
        }
        _ => Ok(()),
    }
}

/// Returns the text of a CRD's generated file.
pub fn definition(crd: &CustomResourceDefinition) -> Result<String, serde_yaml::Error> {
    // Kubernetes knows no unsigned formats, and warns of them at every apply.
    Ok(HEADER.to_owned() + &to_string(crd)?.replace("format: uint32", "format: int32"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_kubectl_would_not_read_as_text_is_quoted() {
        let value = json!({"N": ["off", "1_000", "north", "echo \"\\x01\"\n"]});
        let text = to_string(&value).unwrap();
        assert!(text.starts_with("\"N\":\n- \"off\"\n- \"1_000\"\n- north\n"), "{text}");
        assert_eq!(documents(&text).unwrap(), [value]);
    }

    #[test]
    fn what_is_merged_may_itself_have_merged() {
        let read = documents("a: &a {x: 1}\nb: &b {<<: *a, y: 2}\nc: {<<: *b, x: 3}").unwrap();
        assert_eq!(read[0]["c"], json!({"x": 3, "y": 2}));
    }

    #[test]
    fn what_json_lacks_is_refused() {
        for (text, words) in [
            (".NAN", ".nan is not a finite number"),
            ("env: [{value: -.inf}]", "-.inf is not a finite number"),
            ("!a <<: {}", "!a is a tag"),
        ] {
            let refusal = documents(text).unwrap_err().to_string();
            assert!(refusal.starts_with(words), "{refusal}");
        }
    }
}
