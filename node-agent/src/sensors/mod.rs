//! The sensors with which the agent observes the desktop. Only the load is polled; the other sensors wait for events.

mod battery;
mod clock;
mod input;
mod load;
mod logind;
mod motion;
mod sensor;
mod uevents;

use std::{pin::pin, sync::Arc};

use futures::StreamExt;
use gleaner_crds::Load;
pub use load::Gauges;
pub use logind::{Leaving, Logins, Session};
pub use sensor::{Sensed, SensorError};
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use self::sensor::{RETRY_PAUSE, follow};
use crate::{cgroup::Cgroup, settings::Settings, systemd, uptime::Uptime};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Readings {
    pub logins: Logins,
    /// Whether keyboards and mice are read at all.
    pub reads_input: bool,
    /// When a keyboard or mouse was last touched.
    pub active_at: Option<Uptime>,
    /// When the desktop last woke from sleep, according to the clocks.
    pub woke_at: Option<Uptime>,
    pub on_battery: bool,
    pub load: Load,
}

/// Publishes the readings whenever they may have changed, once every sensor has reported.
///
/// `active_at` is the time of any activity that is already known. `new_sessions` is notified of a session shortly before the
/// readings show whether the session is a person's.
pub async fn run(
    settings: Settings,
    root: Cgroup,
    gauges: watch::Receiver<Gauges>,
    active_at: Option<Uptime>,
    new_sessions: Arc<Notify>,
    readings: watch::Sender<Option<Sensed<Readings>>>,
) {
    while let Err(cause) = systemd::move_to_own_scope().await {
        let message = format!("Cannot get a scope from systemd: {cause:#}");
        readings.send_replace(Some(Err(SensorError { reason: "SystemdUnavailable", message })));
        sleep(RETRY_PAUSE).await;
    }

    let reads_input = settings.input.is_some();
    let mut logind = pin!(follow::<logind::Logind>(new_sessions));
    let mut input = pin!(follow::<input::Devices>(settings.input));
    let mut clock = pin!(follow::<clock::Clock>(()));
    let mut supplies = pin!(follow::<battery::Supplies>(settings.sys.join("class/power_supply")));
    let mut meter = pin!(follow::<load::Meter>((root, gauges)));
    let first =
        tokio::join!(logind.next(), input.next(), clock.next(), supplies.next(), meter.next());
    let (Some(mut logins), Some(mut touched), Some(mut woke), Some(mut battery), Some(mut load)) =
        first
    else {
        return;
    };
    loop {
        let gather = || {
            Ok(Readings {
                logins: logins.clone()?,
                reads_input,
                active_at: touched.clone()?.max(active_at),
                woke_at: woke.clone()?,
                on_battery: battery.clone()?,
                load: load.clone()?,
            })
        };
        readings.send_replace(Some(gather()));
        tokio::select! {
            Some(next) = logind.next() => logins = next,
            Some(next) = input.next() => touched = next,
            Some(next) = clock.next() => woke = next,
            Some(next) = supplies.next() => battery = next,
            Some(next) = meter.next() => load = next,
        }
    }
}
