//! `gleaner doctor`: finds problems with an installation or with the user's permissions, and says how to fix them.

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
    output::{self, Format, sanitize},
};

/// The timeout for each group of checks. It leaves time for the operator to check its store.
const CHECK_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(clap::Args)]
pub struct Options {
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Debug, Serialize)]
struct Finding {
    check: &'static str,
    verdict: Verdict,
    message: String,
    /// Empty if there is nothing to fix.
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
        print_findings(&findings)?;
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
    let (client, kinds) = match connection.discover(None).await {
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

/// Runs a group of checks. An error or a timeout becomes a finding too.
async fn group(
    check: &'static str,
    examining: impl Future<Output = anyhow::Result<Vec<Finding>>>,
) -> Vec<Finding> {
    let result = timeout(CHECK_TIMEOUT, examining)
        .await
        .unwrap_or_else(|_| Err(anyhow!("no answer came in {CHECK_TIMEOUT:?}")));
    result.unwrap_or_else(|error| {
        let remedy = "Mend the other faults first. Gleaner's chart must be installed, with one of your groups in its userGroups.";
        vec![Finding::new(Verdict::Fault, check, format_args!("It cannot be checked: {error:#}"), remedy)]
    })
}

/// Prints the findings as lines. A table could truncate a remedy.
fn print_findings(findings: &[Finding]) -> std::io::Result<()> {
    use std::io::Write;
    let mut out = std::io::stdout().lock();
    for Finding { check, verdict, message, remedy } in findings {
        let verdict = match verdict {
            Verdict::Ok => style("ok     ").green(),
            Verdict::Warning => style("warning").yellow(),
            Verdict::Fault => style("FAULT  ").red(),
        };
        writeln!(out, "{verdict}  {check:8}  {}", sanitize(message))?;
        if !remedy.is_empty() {
            writeln!(out, "{:19}{}", "", sanitize(remedy))?;
        }
    }
    Ok(())
}
