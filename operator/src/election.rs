//! Leader election on a Lease.
//!
//! Every write names the resource version that it replaces, so two candidates cannot both win.
//! A lease expires when it has not changed for a while by the candidate's own clock, so clocks need not agree.
//! `kube-lease-manager` does neither.

use std::time::Duration;

use anyhow::{Context, bail};
use gleaner_common::settings::Settings;
use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use kube::{Api, Client, ResourceExt, api::PostParams};
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

const NAME: &str = "gleaner-operator";
/// How long a lease must stay unchanged before another candidate may take it.
const LEASE_SECONDS: u8 = 15;
/// How long a leader continues without a renewal. This is shorter than the lease, so the leader exits before a successor starts.
const RENEW_LIMIT: Duration = Duration::from_secs(10);
const RENEW_PAUSE: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

pub struct Election {
    leases: Api<Lease>,
    /// The pod's name, so that a restarted container leads again at once.
    identity: String,
}

impl Election {
    pub fn new(client: &Client, settings: &Settings) -> Self {
        let leases = Api::namespaced(client.clone(), &settings.namespace);
        Self { leases, identity: settings.pod.clone() }
    }

    pub async fn win(&self) {
        let mut seen = (None, Instant::now());
        loop {
            match self.try_to_acquire(&mut seen).await {
                Ok(true) => return,
                Ok(false) => {}
                Err(cause) => warn!(%cause, "cannot stand for election"),
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    /// `seen` is the lease's last resource version, and the time at which that version was first seen.
    async fn try_to_acquire(&self, seen: &mut (Option<String>, Instant)) -> kube::Result<bool> {
        let Some(lease) = self.leases.get_opt(NAME).await? else {
            let metadata = ObjectMeta { name: Some(NAME.to_owned()), ..ObjectMeta::default() };
            let lease = held_by(metadata, Some(&self.identity));
            return self.leases.create(&PostParams::default(), &lease).await.map(|_| true);
        };
        if seen.0 != lease.resource_version() {
            if seen.0.is_none() {
                info!(holder = holder(&lease), "standing for election");
            }
            *seen = (lease.resource_version(), Instant::now());
        }
        let expired = seen.1.elapsed().as_secs() >= LEASE_SECONDS.into();
        let is_free = expired || holder(&lease).is_none_or(|holder| holder == self.identity);
        if is_free {
            self.write(lease, Some(&self.identity)).await?;
        }
        Ok(is_free)
    }

    /// Renews the lease, and returns only when the leadership is lost.
    pub async fn hold(&self) -> anyhow::Result<()> {
        let mut renewed = Instant::now();
        loop {
            sleep(RENEW_PAUSE).await;
            let asked = Instant::now();
            let renewal = timeout_at(renewed + RENEW_LIMIT, self.transfer_to(Some(&self.identity)));
            match renewal.await.context("the lease was not renewed in time")? {
                Ok(true) => renewed = asked,
                Ok(false) => bail!("another operator holds the lease"),
                Err(cause) if renewed.elapsed() < RENEW_LIMIT => warn!(%cause, "cannot renew"),
                Err(cause) => return Err(cause).context("the lease was not renewed in time"),
            }
        }
    }

    /// Lets a successor lead at once.
    pub async fn resign(&self) -> anyhow::Result<()> {
        self.transfer_to(None).await.map(drop).context("cannot give up the lease")
    }

    /// Writes `next` as the holder if this operator still holds the lease, and returns whether it did.
    async fn transfer_to(&self, next: Option<&str>) -> kube::Result<bool> {
        let lease = self.leases.get(NAME).await?;
        let is_mine = holder(&lease) == Some(&self.identity);
        if is_mine {
            self.write(lease, next).await?;
        }
        Ok(is_mine)
    }

    async fn write(&self, lease: Lease, holder: Option<&str>) -> kube::Result<()> {
        let lease = held_by(lease.metadata, holder);
        self.leases.replace(NAME, &PostParams::default(), &lease).await.map(drop)
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref()
}

fn held_by(metadata: ObjectMeta, holder: Option<&str>) -> Lease {
    let spec = LeaseSpec {
        holder_identity: holder.map(str::to_owned),
        lease_duration_seconds: Some(LEASE_SECONDS.into()),
        renew_time: Some(MicroTime(Timestamp::now())),
        ..LeaseSpec::default()
    };
    Lease { metadata, spec: Some(spec) }
}
