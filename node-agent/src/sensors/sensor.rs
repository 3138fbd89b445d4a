//! What all sensors have in common, and how their readings are followed.

use std::time::Duration;

use futures::{Stream, stream};
use tokio::time::sleep;

pub const RETRY_PAUSE: Duration = Duration::from_secs(2);

/// Why a sensor has no reading. The error is reported as the state Unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SensorError {
    pub reason: &'static str,
    pub message: String,
}

pub type Sensed<T> = Result<T, SensorError>;

pub trait Sensor: Sized {
    /// The reason under which an error is reported, and the words that follow "Cannot" in the message.
    const FAILURE: (&'static str, &'static str);
    type Setting;
    type Reading;

    /// Subscribes to changes, so that none is missed before the first reading.
    async fn open(setting: &Self::Setting) -> anyhow::Result<Self>;
    async fn read(&mut self) -> anyhow::Result<Self::Reading>;
    /// Returns when the reading may have changed.
    async fn change(&mut self) -> anyhow::Result<()>;
}

/// Yields a reading at once, and another at each change. A sensor that fails is reopened.
pub fn follow<S: Sensor>(setting: S::Setting) -> impl Stream<Item = Sensed<S::Reading>> {
    stream::unfold((setting, None::<S>, false), async |(setting, sensor, has_failed)| {
        if has_failed {
            sleep(RETRY_PAUSE).await;
        }
        let reading = async {
            let mut sensor = match sensor {
                Some(mut sensor) => sensor.change().await.map(|()| sensor)?,
                None => S::open(&setting).await?,
            };
            sensor.read().await.map(|reading| (reading, sensor))
        };
        Some(match reading.await {
            Ok((reading, sensor)) => (Ok(reading), (setting, Some(sensor), false)),
            Err(cause) => {
                let (reason, task) = S::FAILURE;
                let message = format!("Cannot {task}: {cause:#}");
                (Err(SensorError { reason, message }), (setting, None, true))
            }
        })
    })
}
