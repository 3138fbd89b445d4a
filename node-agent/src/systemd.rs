//! The agent's requests to the desktop's systemd: a scope of its own, inhibitor locks, and suspending.

use std::{process, time::Duration};

use anyhow::{Context, bail};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tracing::warn;
use zbus::{
    Connection, Proxy,
    zvariant::{OwnedFd, OwnedObjectPath, OwnedValue, Type, Value},
};

pub const ANSWER_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_RETRY_PAUSE: Duration = Duration::from_mins(10);
pub const SCOPE_PREFIX: &str = "gleaner-agent-";

pub const LOGIND: &str = "org.freedesktop.login1";
pub const LOGIND_PATH: &str = "/org/freedesktop/login1";
pub const LOGIND_MANAGER: &str = "org.freedesktop.login1.Manager";
const SYSTEMD: &str = "org.freedesktop.systemd1";

/// Moves the agent to a systemd scope of its own, which is removed when the agent exits.
///
/// Among the pods the agent would share their lowered weight, and a busy owner would keep it waiting for seconds. The scope also
/// permits reading input devices and opening `/dev/fuse`, which would otherwise need a privileged container.
pub async fn move_to_own_scope() -> anyhow::Result<()> {
    timeout(ANSWER_LIMIT, enter_scope()).await.context("systemd did not answer")?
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
        // At the top of the tree and with more weight than a session, the agent gets a core as soon as it wakes.
        ("Slice", "-.slice".into()),
        ("CPUWeight", 1000_u64.into()),
        ("MemorySwapMax", 0_u64.into()),
        ("DevicePolicy", "closed".into()),
        ("DeviceAllow", vec![("char-input", "r"), ("/dev/fuse", "rw")].into()),
    ];
    let auxiliaries: &[(&str, Vec<(&str, Value<'_>)>)] = &[];
    match manager.call_method("StartTransientUnit", &(&name, "fail", properties, auxiliaries)).await
    {
        // An earlier attempt succeeded, but its reply came too late.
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

/// The arguments of logind's `Inhibit`: what, who, why and mode.
type Inhibitor = (&'static str, &'static str, &'static str, &'static str);

pub const NO_SLEEP: Inhibitor = (
    "sleep",
    "Gleaner",
    "A job is running, or this desktop must stay awake to wake others",
    "block",
);
/// Makes logind delay a sleep or shutdown until the jobs have been vacated.
pub const DELAY_FOR_VACATE: Inhibitor =
    ("sleep:shutdown", "Gleaner", "A job must be stopped first", "delay");

/// Makes logind delay a sleep until the status says Asleep, so that the cluster does not consider the desktop lost.
pub const DELAY_FOR_REPORT: Inhibitor =
    ("sleep", "Gleaner", "The cluster must be notified first", "delay");

pub async fn suspend() {
    let may_ask_a_person = false;
    if let Err(cause) = call_logind::<()>("Suspend", &may_ask_a_person).await {
        warn!(%cause, "cannot suspend the desktop");
    }
}

/// Holds an inhibitor for as long as it is `wanted`, and no longer.
pub async fn inhibit(inhibitor: Inhibitor, mut wanted: watch::Receiver<bool>) {
    while wanted.wait_for(|&wanted| wanted).await.is_ok() {
        let holding = async {
            let _held = acquire_with_retries(inhibitor).await;
            std::future::pending::<()>().await;
        };
        tokio::select! {
            () = holding => {}
            is_open = async { wanted.wait_for(|&wanted| !wanted).await.is_ok() } => if !is_open { return },
        }
    }
}

async fn acquire_with_retries(inhibitor: Inhibitor) -> OwnedFd {
    let mut pause = Duration::from_secs(1);
    loop {
        match call_logind("Inhibit", &inhibitor).await {
            Ok(held) => return held,
            Err(cause) => warn!(%cause, "cannot inhibit {}", inhibitor.0),
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_RETRY_PAUSE.min(2 * pause);
    }
}

async fn call_logind<Reply: DeserializeOwned + Type>(
    method: &str,
    arguments: &(impl Serialize + Type),
) -> anyhow::Result<Reply> {
    let calling = async {
        let bus = Connection::system().await?;
        Proxy::new(&bus, LOGIND, LOGIND_PATH, LOGIND_MANAGER).await?.call(method, arguments).await
    };
    Ok(timeout(ANSWER_LIMIT, calling).await??)
}

/// Reads a D-Bus property directly. A proxy would subscribe to the property and cache it.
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
