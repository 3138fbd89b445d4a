//! Keeps each namespace's Account in line with the ledger, and says what each AccessPolicy holds for.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::FutureExt;
use gleaner_common::{
    clock,
    wording::{count, moment},
};
use gleaner_crds::{
    AccessPolicy, AccessPolicyStatus, Account, AccountSpec, AccountStatus, ConditionType, Summary,
    Written, names::ACCOUNT,
};
use gleaner_informers::{
    cache::write_all, cluster::Cluster, metadata::is_leaving, pass_timer::Pace,
};
use gleaner_ledger::{Ledger, Sheet};
use gleaner_policies::rules::{Policy, Rights};
use gleaner_units::{Credits, Instant};
use jiff::Timestamp;
use kube::{ResourceExt, runtime::reflector::ObjectRef};

/// A busy namespace's Account is written no more often.
const PAUSE: Duration = Duration::from_secs(1);

pub async fn run(cluster: Arc<Cluster>, ledger: Arc<Ledger>) -> anyhow::Result<()> {
    let Cluster { accounts, access_policies, namespaces, .. } = &*cluster;
    let changes = [accounts.ticks(), access_policies.ticks(), namespaces.ticks(), ledger.ticks()];
    let mut pace = Pace::new("accounts", 20, changes);
    loop {
        let longest = pace.pass(pass(&cluster, &ledger)).await;
        tokio::time::sleep(PAUSE).await;
        pace.rest(tokio::time::sleep(longest)).await;
    }
}

async fn pass(cluster: &Cluster, ledger: &Ledger) -> kube::Result<Option<Duration>> {
    let (rulebook, now, mut writes) = (cluster.rulebook(), clock::now(), Vec::new());
    let (mut counts, mut next) = (HashMap::<_, u32>::new(), Instant::NEVER);
    // While the ledger is lost, the Accounts keep their last figures, from which a repair rebuilds it.
    if !ledger.is_lost() {
        let sheet = ledger.stored();
        let held = sheet.held();
        for namespace in cluster.namespaces.all().iter().filter(|it| !is_leaving(&***it)) {
            let (name, rights) = (namespace.name_any(), rulebook.rights(namespace.labels()));
            let (account, held) =
                (cluster.accounts.get(&ObjectRef::new(ACCOUNT).within(&name)), held.get(&*name));
            if let Some(policy) = rights.policy() {
                *counts.entry(policy.name.clone()).or_default() += 1;
            } else if account.is_none() && held.is_none() && !sheet.has_charged(&name) {
                continue;
            }
            let before = account.as_ref().and_then(|account| account.status.as_ref());
            let summary = before.map(|status| status.summary.clone()).unwrap_or_default();
            let status =
                status(&name, &rights, (&sheet, held.copied().unwrap_or_default()), &summary, now);
            next = next.min(clock::instant(&status.renews_at));
            if before != Some(&status) {
                writes.push(write(cluster, name, account, status).boxed());
            }
        }
    }
    for policy in &rulebook.policies {
        let Some(object) = cluster.access_policies.get(&ObjectRef::new(&policy.name)) else {
            continue;
        };
        let status =
            Some(policy_status(&object, policy, counts.get(&policy.name).copied().unwrap_or(0)));
        if object.spec == policy.spec && object.status != status {
            let reported = AccessPolicy { status, ..(*object).clone() };
            writes.push(
                async move { cluster.access_policies.replace_status(&reported).await.map(drop) }
                    .boxed(),
            );
        }
    }
    write_all(writes).await?;
    Ok((next < Instant::NEVER).then(|| next.since(now).into()))
}

async fn write(
    cluster: &Cluster,
    namespace: String,
    account: Option<Arc<Account>>,
    status: AccountStatus,
) -> kube::Result<()> {
    let account = if let Some(account) = account {
        account
    } else {
        let mut account = Account::new(ACCOUNT, AccountSpec {});
        account.metadata.namespace = Some(namespace);
        cluster.accounts.create(&account).await?
    };
    cluster
        .accounts
        .replace_status(&Account { status: Some(status), ..(*account).clone() })
        .await
        .map(drop)
}

fn status(
    namespace: &str,
    rights: &Rights,
    (sheet, held): (&Sheet, Credits),
    before: &Summary,
    now: Instant,
) -> AccountStatus {
    let (period, allowance) = (rights.period(now), rights.allowance());
    let charged = sheet.charged(namespace, period.from);
    let balance = allowance.map(|allowance| match (charged + held).saturating_sub(allowance) {
        Credits::ZERO => allowance.saturating_sub(charged + held).to_string(),
        debt => format!("-{debt}"),
    });
    let renewal = moment(period.until);
    let (reason, message) = match (rights, allowance) {
        (Rights::None, _) => ("NoAccess", "No AccessPolicy selects this namespace.".to_owned()),
        (_, None) => ("Unlimited", "It may spend any amount.".to_owned()),
        (_, Some(allowance)) if charged >= allowance => {
            ("Spent", format!("Its allowance is spent, and renews at {renewal}."))
        }
        (_, Some(_)) => ("InCredit", format!("Its allowance renews at {renewal}.")),
    };
    AccountStatus {
        // Its spec is empty, and so never changes.
        summary: before.followed_by(
            Some(1),
            &[ConditionType::Ready],
            (reason, &message),
            Timestamp::now(),
        ),
        policy: rights.policy().map(|policy| policy.name.clone()),
        allowance: allowance.map(Written),
        held: Written(held),
        charged: Written(charged),
        balance,
        renews_at: clock::time(period.until),
    }
}

fn policy_status(object: &AccessPolicy, policy: &Policy, namespaces: u32) -> AccessPolicyStatus {
    let holds = format!("It holds for {}.", count(namespaces as usize, "namespace"));
    let (condition, reason, message) = match &policy.limits {
        Ok(_) => (ConditionType::Ready, "InForce", holds),
        Err(fault) => (
            ConditionType::Stalled,
            fault.reason,
            format!("{}. {holds} They get no hosts.", fault.cause),
        ),
    };
    let before = object.status.clone().unwrap_or_default().summary;
    let summary = before.followed_by(
        object.metadata.generation,
        &[condition],
        (reason, &message),
        Timestamp::now(),
    );
    AccessPolicyStatus { summary, namespaces }
}
