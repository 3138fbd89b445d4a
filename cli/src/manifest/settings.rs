//! The user's defaults: a file with any fields of a HarvestJob's spec.

use std::{env, path::PathBuf};

use anyhow::{Context, bail, ensure};
use gleaner_crds::{HarvestJob, HarvestJobSpec, yaml};
use kube::CustomResourceExt;
use serde_json::{Map, Value, json};

use super::layer::merge;
use crate::input;

const VARIABLE: &str = "GLEANER_SETTINGS";

fn path() -> PathBuf {
    let named = |variable| env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    let folder = || {
        named("XDG_CONFIG_HOME")
            .unwrap_or_else(|| env::home_dir().unwrap_or_default().join(".config"))
    };
    named(VARIABLE).unwrap_or_else(|| folder().join("gleaner/settings.yaml"))
}

pub fn read() -> anyhow::Result<Map<String, Value>> {
    let path = path();
    if !path.exists() && env::var_os(VARIABLE).is_none_or(|path| path.is_empty()) {
        return Ok(Map::new());
    }
    parse(&input::text(&path, 1)?).with_context(|| path.display().to_string())
}

pub fn no_image() -> String {
    format!("expected an image: give --image, or write `image: NAME` in {}", path().display())
}

fn parse(text: &str) -> anyhow::Result<Map<String, Value>> {
    let mut settings = match &mut yaml::documents(text)?[..] {
        [] => return Ok(Map::new()),
        [Value::Object(settings)] => std::mem::take(settings),
        _ => bail!("expected fields of a HarvestJob's spec, such as `image: NAME`"),
    };
    settings.retain(|_, value| !value.is_null());
    let definition = json!(HarvestJob::crd());
    let known = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
        ["properties"];
    for (field, value) in &settings {
        ensure!(known.get(field).is_some(), "{field:?} is not a field of a HarvestJob's spec");
        let mut spec = json!({"image": "any", "command": ["any"]});
        merge(&mut spec, json!({field: value}));
        serde_json::from_value::<HarvestJobSpec>(spec).with_context(|| field.clone())?;
    }
    Ok(settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wrong_field_or_value_is_named() {
        let fault = |text| format!("{:#}", parse(text).unwrap_err());
        assert_eq!(fault("images: a"), "\"images\" is not a field of a HarvestJob's spec");
        assert_eq!(
            fault("walltime: '1:00'"),
            "walltime: \"1:00\" is not a duration such as 90s, 1h30m or 2d"
        );
        assert!(fault("image=a").starts_with("expected fields"));
        assert!(parse("# nothing yet\nimage:\n").unwrap().is_empty());
    }
}
