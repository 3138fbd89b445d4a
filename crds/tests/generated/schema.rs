//! A kind's JSON schema, which refuses unknown fields as kubectl does.

use serde_json::{Value, json};

pub fn for_editors(definition: &Value) -> Value {
    let mut schema = crate::schema_of(definition).clone();
    schema["properties"]["apiVersion"] = json!({"const": "gleaner.dev/v1"});
    schema["properties"]["kind"] = json!({"const": definition["spec"]["names"]["kind"]});
    schema["properties"]["metadata"] = json!({"type": "object"});
    schema["properties"]["status"] = json!({"type": "object"});
    schema["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    translate(&mut schema);
    schema
}

fn translate(schema: &mut Value) {
    let Value::Object(words) = schema else { return };
    // Drops `format`, since Kubernetes' formats, such as `duration`, differ from JSON Schema's. The patterns check the same.
    words.retain(|word, _| !word.starts_with("x-") && !["format", "nullable"].contains(&&**word));
    if let Some(Value::Object(fields)) = words.get_mut("properties") {
        fields.values_mut().for_each(translate);
        words.entry("additionalProperties").or_insert(json!(false));
    }
    let inner =
        words.iter_mut().filter(|(word, _)| ["items", "additionalProperties"].contains(&&***word));
    inner.for_each(|(_, schema)| translate(schema));
}
