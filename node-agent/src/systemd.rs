//! What the agent asks of the desktop's systemd: a place of its own, no sleep under a job, and sleep when it is told to.

use std::{process, time::Duration};

use anyhow::{Context, bail};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tracing::warn;
use zbus::{
    Connection, Proxy,
    zvariant::{OwnedFd, OwnedObjectPath, OwnedValue, Value},
};

pub const ANSWER_LIMIT: Duration = Duration::from_secs(10);
pub const SCOPE_PREFIX: &str = "gleaner-agent-";

pub const LOGIND: &str = "org.freedesktop.login1";
pub const LOGIND_PATH: &str = "/org/freedesktop/login1";
pub const LOGIND_MANAGER: &str = "org.freedesktop.login1.Manager";
const SYSTEMD: &str = "org.freedesktop.systemd1";

/// Moves the agent to a scope of its own, which goes when the agent does.
///
/// Among the pods it would share their lowered weight, and a busy owner would
/// keep it waiting for seconds. The scope may also read input devices, which
/// only a privileged container could.
pub async fn move_to_own_scope() -> anyhow::Result<()> {
    timeout(ANSWER_LIMIT, enter_scope()).await.context("it gave no answer")?
}

async fn enter_scope() -> anyhow::Result<()> {
    let bus = Connection::system().await?;
    let manager = "org.freedesktop.systemd1.Manager";
    let manager = Proxy::new(&bus, SYSTEMD, "/org/freedesktop/systemd1", manager).await?;
    let name = format!("{SCOPE_PREFIX}{}.scope", process::id());
    let properties = vec![
        ("Description", Value::from("Gleaner's agent")),
        ("PIDs", vec![process::id()].into()),
        ("CollectMode", "inactive-or-failed".into()),
        // At the top of the tree and above the session, it gets a core the moment that it wakes.
        ("Slice", "-.slice".into()),
        ("CPUWeight", 1000_u64.into()),
        ("MemorySwapMax", 0_u64.into()),
        ("DevicePolicy", "closed".into()),
        ("DeviceAllow", vec![("char-input", "r")].into()),
    ];
    let auxiliaries: &[(&str, Vec<(&str, Value<'_>)>)] = &[];
    match manager.call_method("StartTransientUnit", &(&name, "fail", properties, auxiliaries)).await
    {
        // An earlier try was answered too late.
        Err(error) if is_error(&error, "UnitExists") => {}
        started => drop(started?),
    }

    let unit: OwnedObjectPath = manager.call("GetUnit", &name).await?;
    loop {
        let state = property(&bus, SYSTEMD, &unit, "org.freedesktop.systemd1.Unit", "ActiveState");
        match String::try_from(state.await?)?.as_str() {
            "active" => return Ok(()),
            "failed" => bail!("{name} has failed"),
            _ => sleep(Duration::from_millis(10)).await,
        }
    }
}

/// What logind is to inhibit, who asks, why, and how.
type Inhibitor = (&'static str, &'static str, &'static str, &'static str);

pub const NO_SLEEP: Inhibitor =
    ("sleep", "Gleaner", "A job is running, or its neighbours sleep", "block");
/// Has logind wait the moment that it takes to vacate.
pub const NOTICE: Inhibitor = ("sleep:shutdown", "Gleaner", "A job has to leave first", "delay");

/// Has logind wait until the cluster knows that the desktop is asleep, and not lost.
pub const GOODNIGHT: Inhibitor = ("sleep", "Gleaner", "The cluster has to be told first", "delay");

pub async fn suspend() {
    let asking = async {
        let bus = Connection::system().await?;
        let may_ask_a_person = false;
        Proxy::new(&bus, LOGIND, LOGIND_PATH, LOGIND_MANAGER)
            .await?
            .call::<_, _, ()>("Suspend", &may_ask_a_person)
            .await
    };
    let asked = async { anyhow::Ok(timeout(ANSWER_LIMIT, asking).await??) };
    asked.await.inspect_err(|cause| warn!(%cause, "cannot go to sleep")).ok();
}

/// Holds an inhibitor for as long as it is `wanted`, and no longer.
pub async fn inhibit(inhibitor: Inhibitor, mut wanted: watch::Receiver<bool>) {
    while wanted.wait_for(|&wanted| wanted).await.is_ok() {
        let taking = async { anyhow::Ok(timeout(ANSWER_LIMIT, take(inhibitor)).await??) };
        let _held =
            taking.await.inspect_err(|cause| warn!(%cause, "cannot inhibit {}", inhibitor.0));
        if wanted.wait_for(|&wanted| !wanted).await.is_err() {
            return;
        }
    }
}

async fn take(inhibitor: Inhibitor) -> zbus::Result<OwnedFd> {
    let bus = Connection::system().await?;
    Proxy::new(&bus, LOGIND, LOGIND_PATH, LOGIND_MANAGER).await?.call("Inhibit", &inhibitor).await
}

/// Asks afresh, where a proxy would subscribe and keep a copy.
pub async fn property(
    bus: &Connection,
    service: &str,
    path: &str,
    interface: &str,
    name: &str,
) -> zbus::Result<OwnedValue> {
    let (properties, wanted) = ("org.freedesktop.DBus.Properties", (interface, name));
    bus.call_method(Some(service), path, Some(properties), "Get", &wanted)
        .await?
        .body()
        .deserialize()
}

pub fn is_error(error: &zbus::Error, kind: &str) -> bool {
    matches!(error, zbus::Error::MethodError(name, ..) if name.rsplit('.').next() == Some(kind))
}
