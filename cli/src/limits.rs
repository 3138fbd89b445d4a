//! `gleaner limits`: what the namespace's AccessPolicy allows, and what is left of its allowance.

use anyhow::bail;
use gleaner_crds::{
    AccessPolicy, AccessPolicySpec, Account, AccountStatus, Egress, HostLimits, Hours,
    names::ACCOUNT,
};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde::Serialize;
use serde_json::json;

use crate::{
    clock,
    connection::{describe_error, get_opt},
    output::{self, Format, note},
};

#[derive(clap::Args)]
pub struct Options {
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

/// Which AccessPolicy applies to the user's namespace.
pub enum Rights {
    /// There is no AccessPolicy.
    Unlimited,
    Under(Box<(AccessPolicy, AccountStatus)>),
    /// There are AccessPolicies, but none selects the namespace.
    None,
}

#[derive(Serialize)]
struct Row {
    limit: &'static str,
    value: String,
    when: String,
}

impl Rights {
    /// Finds the policy through the namespace's Account, because the user may not be allowed to read the namespace's labels.
    pub async fn of(client: &Client) -> anyhow::Result<Self> {
        let account = get_opt::<Account>(client, ACCOUNT).await?;
        let policies = Api::<AccessPolicy>::all(client.clone());
        let policies = policies.list(&ListParams::default()).await.map_err(describe_error)?;
        if policies.items.is_empty() {
            return Ok(Self::Unlimited);
        }
        let found = account.and_then(|account| account.status).and_then(|account| {
            Some((policies.into_iter().find(|it| it.metadata.name == account.policy)?, account))
        });
        Ok(found.map_or(Self::None, |found| Self::Under(Box::new(found))))
    }
}

pub async fn print(client: Client, Options { output }: &Options) -> anyhow::Result<()> {
    let namespace = client.default_namespace();
    let rows = match Rights::of(&client).await? {
        Rights::None => {
            bail!("no AccessPolicy selects {namespace}, so it gets no hosts; ask an administrator")
        }
        Rights::Unlimited => {
            note("the cluster has no AccessPolicy, so there are no limits");
            host_limits(HostLimits::default(), "", Some(NONE)).collect()
        }
        Rights::Under(found) => rows(&found.0, &found.1),
    };
    let cells =
        rows.iter().map(|Row { limit, value, when }| [limit, &**value, when].map(str::to_owned));
    output::print(*output, &rows, ["limit", "value", "when"], cells)
}

const NONE: &str = "unlimited";

fn rows(policy: &AccessPolicy, account: &AccountStatus) -> Vec<Row> {
    let AccessPolicySpec { limits, periods, time_zone, allowance, images, user_ids, .. } =
        &policy.spec;
    let row =
        |limit, value: Option<String>| value.map(|value| Row { limit, value, when: String::new() });
    let mut rows = Vec::from_iter(row("policy", Some(policy.name_any())));
    let when = if periods.is_empty() { "" } else { "at other times" };
    rows.extend(host_limits(limits.hosts, when, Some(NONE)));
    for period in periods {
        let hours: Vec<_> = period.hours.iter().map(hours).collect();
        let when = format!("{} ({})", hours.join("; "), time_zone.as_deref().unwrap_or("UTC"));
        rows.extend(host_limits(period.limits, &when, None));
    }
    let selector = |it: &gleaner_crds::Selector| (!it.is_empty()).then(|| json!(it).to_string());
    let ids = user_ids
        .as_ref()
        .map(|all| all.iter().map(|it| format!("{}-{}", it.from, it.to)).collect::<Vec<_>>());
    let first_call = policy.spec.first_call.as_ref();
    let more = [
        row("waitingJobs", limits.waiting_jobs.map(|most| most.to_string())),
        row("reservationHosts", limits.reservation_hosts.map(|most| most.to_string())),
        row("reservationAhead", limits.reservation_ahead.map(|most| most.0.to_string())),
        row("hostSelector", selector(&policy.spec.host_selector)),
        row("firstCall", first_call.map(|it| selector(it).unwrap_or("all desktops".into()))),
        row("images", images.as_ref().map(|all| all.join(", "))),
        row("userIds", ids.map(|all| all.join(", "))),
        row("egress", (policy.spec.egress == Egress::Cluster).then(|| "Cluster".to_owned())),
        row("weight", Some(policy.spec.weight.to_string())),
        allowance.map(|it| Row {
            limit: "allowance",
            value: it.credits.0.to_string(),
            when: format!("each {:?}", it.per).to_lowercase(),
        }),
        account.balance.clone().map(|value| Row {
            limit: "balance",
            value,
            when: format!("until {}", clock::show(account.renews_at.0)),
        }),
    ];
    rows.extend(more.into_iter().flatten());
    rows
}

/// Returns a row for each limit. A limit that is not set shows the text `unset`, or has no row if `unset` is `None`.
fn host_limits(limits: HostLimits, when: &str, unset: Option<&str>) -> impl Iterator<Item = Row> {
    let all = [
        ("hostsPerJob", limits.hosts_per_job.map(|most| most.to_string())),
        ("hostsAtOnce", limits.hosts_at_once.map(|most| most.to_string())),
        ("walltime", limits.walltime.map(|most| most.0.to_string())),
    ];
    all.into_iter().filter_map(move |(limit, value)| {
        Some(Row { limit, value: value.or(unset.map(str::to_owned))?, when: when.to_owned() })
    })
}

fn hours(Hours { days, from, to, start, end }: &Hours) -> String {
    let parts = [("", days), ("from ", from), ("to ", to), ("starting ", start), ("ending ", end)];
    let parts: Vec<_> =
        parts.iter().filter_map(|(word, part)| Some(format!("{word}{}", part.as_ref()?))).collect();
    if parts.is_empty() { "always".to_owned() } else { parts.join(" ") }
}
