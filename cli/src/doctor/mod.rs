//! `gleaner doctor`: what is wrong with an installation or with the user's rights, and how to mend it.

mod desktops;
mod installation;
mod rights;

use std::fmt::Display;

use anyhow::anyhow;
use console::style;
use serde::Serialize;
use tokio::time::timeout;

use crate::{
    Exit,
    connection::Connection,
    output::{self, Format, harmless},
};

/// For each group of checks. It allows for the operator's own look at the store.
const PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Debug, Serialize)]
struct Finding {
    check: &'static str,
    verdict: Verdict,
    message: String,
    /// Empty if there is nothing to mend.
    remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
enum Verdict {
    Ok,
    Warning,
    Fault,
}

impl Finding {
    fn ok(check: &'static str, message: impl Display) -> Self {
        Self::new(Verdict::Ok, check, message, "")
    }

    fn new(
        verdict: Verdict,
        check: &'static str,
        message: impl Display,
        remedy: impl Display,
    ) -> Self {
        Self { check, verdict, message: message.to_string(), remedy: remedy.to_string() }
    }
}

pub async fn run(connection: &Connection, Options { output }: &Options) -> anyhow::Result<()> {
    let findings = Box::pin(examine(connection)).await;
    if output.is_table() {
        tell(&findings)?;
    } else {
        let rows = findings.iter().map(|it| {
            [
                it.check.to_owned(),
                format!("{:?}", it.verdict),
                it.message.clone(),
                it.remedy.clone(),
            ]
        });
        output::print(*output, &findings, ["check", "verdict", "message", "remedy"], rows)?;
    }
    Exit::with(findings.iter().any(|it| it.verdict == Verdict::Fault).into())
}

async fn examine(connection: &Connection) -> Vec<Finding> {
    let (client, kinds) = match connection.survey(None).await {
        Ok(found) => found,
        Err(error) => {
            let remedy = "See that `kubectl version` works, with the same kubeconfig and context.";
            return vec![Finding::new(
                Verdict::Fault,
                "cluster",
                format_args!("{error:#}"),
                remedy,
            )];
        }
    };
    let mut findings =
        vec![Finding::ok("cluster", "It answers."), installation::definitions(&kinds)];
    if !kinds.is_empty() {
        let (installation, desktops, rights) = tokio::join!(
            group("operator", installation::examine(&client)),
            group("agents", desktops::examine(&client)),
            group("rights", rights::examine(&client)),
        );
        findings.extend([installation, desktops, rights].into_iter().flatten());
    }
    findings
}

/// A check that cannot be made is a finding too.
async fn group(
    check: &'static str,
    examining: impl Future<Output = anyhow::Result<Vec<Finding>>>,
) -> Vec<Finding> {
    let result = timeout(PATIENCE, examining)
        .await
        .unwrap_or_else(|_| Err(anyhow!("no answer came in {PATIENCE:?}")));
    result.unwrap_or_else(|error| {
        let remedy = "Mend the other faults first. Gleaner's chart must be installed, with one of your groups in its userGroups.";
        vec![Finding::new(Verdict::Fault, check, format_args!("It cannot be checked: {error:#}"), remedy)]
    })
}

/// Not as a table, since a remedy must not be cut short.
fn tell(findings: &[Finding]) -> std::io::Result<()> {
    use std::io::Write;
    let mut out = std::io::stdout().lock();
    for Finding { check, verdict, message, remedy } in findings {
        let verdict = match verdict {
            Verdict::Ok => style("ok     ").green(),
            Verdict::Warning => style("warning").yellow(),
            Verdict::Fault => style("FAULT  ").red(),
        };
        writeln!(out, "{verdict}  {check:8}  {}", harmless(message))?;
        if !remedy.is_empty() {
            writeln!(out, "{:19}{}", "", harmless(remedy))?;
        }
    }
    Ok(())
}
