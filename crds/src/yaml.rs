//! Reads and writes YAML, including the CRDs. No other module uses the YAML libraries.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde::{Deserialize, de::IgnoredAny};
use serde_saphyr::SerializeError;

const HEADER: &str = "# Generated from the types in crds/src by `make crds`. Do not edit.\n";

/// Serializes `value` as YAML that kubectl and Helm read correctly.
///
/// They read YAML 1.1, in which unquoted words such as `off` and `1_000` are not strings. `serde_yaml` does not quote such words,
/// and `serde_saphyr` does.
pub fn to_string(value: &impl serde::Serialize) -> Result<String, SerializeError> {
    let write = |prefer_block_scalars| {
        let options = serde_saphyr::ser_options! { compact_list_indent: true, folded_wrap_chars: usize::MAX, prefer_block_scalars: prefer_block_scalars };
        serde_saphyr::to_string_with_options(value, options)
    };
    // kubectl's parser, like `serde_yaml`, rejects a block of text that begins with a tab. Quoted text is always readable.
    let text = write(true)?;
    if serde_yaml::from_str::<IgnoredAny>(&text).is_ok() { Ok(text) } else { write(false) }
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
pub fn definition(crd: &CustomResourceDefinition) -> Result<String, SerializeError> {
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
    fn lines_of_text_are_a_block_unless_they_begin_with_a_tab() {
        assert_eq!(to_string(&["a\nb\n"]).unwrap(), "- |\n  a\n  b\n");
        assert_eq!(to_string(&["\ta\nb\n"]).unwrap(), "- \"\\ta\\nb\\n\"\n");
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
