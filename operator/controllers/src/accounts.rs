//! Keeps each namespace's Account in line with the ledger, and reports how many namespaces each AccessPolicy applies to.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures::FutureExt;
use gleaner_common::{
    clock,
    wording::{count, timestamp},
};
use gleaner_crds::{
    AccessPolicy, AccessPolicyStatus, Account, AccountSpec, AccountStatus, ConditionType, Summary,
    Written, names::ACCOUNT,
};
use gleaner_informers::{
    cache::write_all, informers::Informers, metadata::is_being_deleted, pass_timer::PassTimer,
};
use gleaner_ledger::{Ledger, LedgerState};
use gleaner_policies::rules::{ResolvedPolicy, Rights};
use gleaner_units::{Credits, Instant};
use jiff::Timestamp;
use kube::{ResourceExt, runtime::reflector::ObjectRef};

/// The least time between two passes, which limits how often a busy namespace's Account is written.
const PAUSE: Duration = Duration::from_secs(1);

pub async fn run(informers: Arc<Informers>, ledger: Arc<Ledger>) -> anyhow::Result<()> {
    let Informers { accounts, access_policies, namespaces, .. } = &*informers;
    let changes = [accounts.ticks(), access_policies.ticks(), namespaces.ticks(), ledger.ticks()];
    let mut pass_timer = PassTimer::new("accounts", 20, changes);
    loop {
        let longest = pass_timer.pass(pass(&informers, &ledger)).await;
        tokio::time::sleep(PAUSE).await;
        pass_timer.rest(tokio::time::sleep(longest)).await;
    }
}

async fn pass(informers: &Informers, ledger: &Ledger) -> kube::Result<Option<Duration>> {
    let (policy_rules, now, mut writes) = (informers.policy_rules(), clock::now(), Vec::new());
    let (mut counts, mut next) = (HashMap::<_, u32>::new(), Instant::NEVER);
    // While the ledger is lost, the Accounts keep their last figures, from which a repair rebuilds it.
    if !ledger.is_lost() {
        let ledger_state = ledger.stored();
        let held = ledger_state.held();
        for namespace in informers.namespaces.all().iter().filter(|it| !is_being_deleted(&***it)) {
            let name = namespace.name_any();
            let rights = policy_rules.rights(namespace.labels());
            let account = informers.accounts.get(&ObjectRef::new(ACCOUNT).within(&name));
            let held = held.get(&*name).copied();
            if let Some(policy) = rights.policy() {
                *counts.entry(policy.name.clone()).or_default() += 1;
            } else if account.is_none() && held.is_none() && !ledger_state.has_charged(&name) {
                continue;
            }
            let before = account.as_ref().and_then(|account| account.status.as_ref());
            let summary = before.map(|status| status.summary.clone()).unwrap_or_default();
            let status =
                status(&name, &rights, &ledger_state, held.unwrap_or_default(), &summary, now);
            next = next.min(clock::instant(&status.renews_at));
            if before != Some(&status) {
                writes.push(write(informers, name, account, status).boxed());
            }
        }
    }
    for policy in &policy_rules.policies {
        let Some(object) = informers.access_policies.get(&ObjectRef::new(&policy.name)) else {
            continue;
        };
        let status =
            Some(policy_status(&object, policy, counts.get(&policy.name).copied().unwrap_or(0)));
        if object.spec == policy.spec && object.status != status {
            let reported = AccessPolicy { status, ..(*object).clone() };
            writes.push(
                async move { informers.access_policies.replace_status(&reported).await.map(drop) }
                    .boxed(),
            );
        }
    }
    write_all(writes).await?;
    Ok((next < Instant::NEVER).then(|| next.since(now).into()))
}

async fn write(
    informers: &Informers,
    namespace: String,
    account: Option<Arc<Account>>,
    status: AccountStatus,
) -> kube::Result<()> {
    let account = if let Some(account) = account {
        account
    } else {
        let mut account = Account::new(ACCOUNT, AccountSpec {});
        account.metadata.namespace = Some(namespace);
        informers.accounts.create(&account).await?
    };
    let next = Account { status: Some(status), ..(*account).clone() };
    informers.accounts.replace_status(&next).await.map(drop)
}

fn status(
    namespace: &str,
    rights: &Rights,
    ledger_state: &LedgerState,
    held: Credits,
    before: &Summary,
    now: Instant,
) -> AccountStatus {
    let (period, allowance) = (rights.period(now), rights.allowance());
    let charged = ledger_state.charged(namespace, period.from);
    let balance = allowance.map(|allowance| match (charged + held).saturating_sub(allowance) {
        Credits::ZERO => allowance.saturating_sub(charged + held).to_string(),
        debt => format!("-{debt}"),
    });
    let renewal = timestamp(period.until);
    let (reason, message) = match (rights, allowance) {
        (Rights::None, _) => ("NoAccess", "No AccessPolicy selects this namespace.".to_owned()),
        (_, None) => ("Unlimited", "The namespace may spend any amount.".to_owned()),
        (_, Some(allowance)) if charged >= allowance => {
            ("Spent", format!("The allowance is spent, and renews at {renewal}."))
        }
        (_, Some(_)) => ("InCredit", format!("The allowance renews at {renewal}.")),
    };
    let why = (reason, &*message);
    AccountStatus {
        // An Account's spec is empty, so its generation is always 1.
        summary: before.followed_by(Some(1), &[ConditionType::Ready], why, Timestamp::now()),
        policy: rights.policy().map(|policy| policy.name.clone()),
        allowance: allowance.map(Written),
        held: Written(held),
        charged: Written(charged),
        balance,
        renews_at: clock::time(period.until),
    }
}

fn policy_status(
    object: &AccessPolicy,
    policy: &ResolvedPolicy,
    namespaces: u32,
) -> AccessPolicyStatus {
    let holds = format!("The policy applies to {}.", count(namespaces as usize, "namespace"));
    let (condition, reason, message) = match &policy.limits {
        Ok(_) => (ConditionType::Ready, "InForce", holds),
        Err(fault) => (
            ConditionType::Stalled,
            fault.reason,
            format!("{}. {holds} They get no hosts.", fault.cause),
        ),
    };
    let before = object.status.clone().unwrap_or_default().summary;
    let generation = object.metadata.generation;
    let summary =
        before.followed_by(generation, &[condition], (reason, &message), Timestamp::now());
    AccessPolicyStatus { summary, namespaces }
}
