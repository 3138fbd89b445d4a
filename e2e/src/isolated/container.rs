//! The variables and the command line that a kubelet would make of a container's spec.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use k8s_openapi::api::core::v1::{Container, EnvVarSource};
use kube::Client;

use crate::stand_in::kubelet::read_secret;

type Variables = BTreeMap<String, String>;

pub struct Process {
    pub variables: Variables,
    pub argv: Vec<String>,
}

impl Process {
    /// `namespace` and `pod` name the pod that has the container.
    pub async fn of(
        client: &Client,
        (namespace, pod): (&str, &str),
        container: &Container,
    ) -> anyhow::Result<Self> {
        let mut variables = Variables::new();
        for variable in container.env.iter().flatten() {
            let value = match &variable.value_from {
                None => expand(variable.value.as_deref().unwrap_or_default(), &variables),
                Some(EnvVarSource { field_ref: Some(field), .. }) => match &*field.field_path {
                    "metadata.namespace" => namespace.to_owned(),
                    "metadata.name" => pod.to_owned(),
                    other => bail!("only a real kubelet knows {other}"),
                },
                Some(EnvVarSource { secret_key_ref: Some(secret), .. }) => {
                    let mut files = read_secret(client, namespace, &secret.name).await?;
                    files.remove(&secret.key).context("the Secret lacks that key")?
                }
                Some(_) => bail!("only a real kubelet knows the value of {}", variable.name),
            };
            variables.insert(variable.name.clone(), value);
        }
        let argv = container.command.iter().chain(&container.args).flatten();
        Ok(Self { argv: argv.map(|word| expand(word, &variables)).collect(), variables })
    }
}

/// Replaces `$(NAME)` by that variable's value if there is one, and `$$` by `$`.
fn expand(mut text: &str, variables: &Variables) -> String {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once('$') {
        expanded.push_str(before);
        let reference = after.strip_prefix('(').and_then(|rest| rest.split_once(')'));
        text = if let Some((name, rest)) = reference {
            expanded.push_str(&variables.get(name).cloned().unwrap_or(format!("$({name})")));
            rest
        } else {
            expanded.push('$');
            after.strip_prefix('$').unwrap_or(after)
        };
    }
    expanded + text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_expand_as_in_kubernetes() {
        let variables = [("A".to_owned(), "1".to_owned())].into();
        let cases = [
            ("x$(A)y$(A)", "x1y1"),
            ("$$(A) $$$(A)", "$(A) $1"),
            ("$(B) $(echo $$)", "$(B) $(echo $$)"),
            ("$A $ $(A", "$A $ $(A"),
            ("$$$$ $", "$$ $"),
        ];
        for (text, expected) in cases {
            assert_eq!(expand(text, &variables), expected);
        }
    }
}
