//! Reads one calendar periodically, and falls back on its last good text after a failure.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, channel::mpsc, future::OptionFuture};
use gleaner_calendar::{Timetable, Zone};
use gleaner_common::clock::now;
use gleaner_crds::CalendarSource;
use gleaner_informers::informers::Informers;
use gleaner_policies::{
    horizon::{DAY, horizon, until_the_horizon_moves},
    hours::ScheduleError,
};
use gleaner_store::Store;
use gleaner_units::Span;
use tokio::{
    sync::{Semaphore, watch},
    task::spawn_blocking,
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::source::{self, store_key};

/// The longest wait before a URL that has failed is tried again.
const RETRY_PAUSE: Duration = Duration::from_secs(30);

/// The current state of one calendar.
#[derive(Clone, Debug, PartialEq)]
pub struct Reading {
    /// The last version that was read successfully.
    pub timetable: Option<Arc<Timetable>>,
    /// The error of the latest read, if it failed.
    pub fault: Option<ScheduleError>,
}

/// Everything that a reading depends on. A change to any field starts a new reader.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct ReaderConfig {
    /// The UID of the calendar's policy.
    pub policy: String,
    pub source: CalendarSource,
    pub zone: Option<String>,
    pub refresh_every: gleaner_units::Duration,
}

/// What the readers share.
pub struct Shared {
    pub informers: Arc<Informers>,
    pub store: Store,
    pub namespace: String,
    /// Lets one calendar be parsed at a time, because a large calendar takes a core and much memory.
    pub parsing: Semaphore,
    pub changes: mpsc::UnboundedSender<()>,
}

pub struct Reader {
    shared: Arc<Shared>,
    config: ReaderConfig,
    key: String,
    readings: watch::Sender<Option<Reading>>,
    good: Option<ParsedCalendar>,
    /// The copy of the calendar that is in the store.
    stored_text: Option<Bytes>,
}

struct ParsedCalendar {
    text: Bytes,
    window: Span,
    timetable: Arc<Timetable>,
}

impl Reader {
    pub fn start(
        shared: &Arc<Shared>,
        config: &ReaderConfig,
    ) -> (watch::Receiver<Option<Reading>>, AbortOnDropHandle<()>) {
        let (readings, receiver) = watch::channel(None);
        let reader = Self {
            shared: shared.clone(),
            config: config.clone(),
            key: store_key(&config.policy, &config.source),
            readings,
            good: None,
            stored_text: None,
        };
        (receiver, AbortOnDropHandle::new(tokio::spawn(reader.run())))
    }

    async fn run(mut self) {
        let is_local = self.config.source.config_map.is_some();
        let mut config_maps = is_local.then(|| self.shared.informers.config_maps.ticks());
        let stored_text = self.shared.store.calendar(&self.key).await;
        self.stored_text = stored_text
            .inspect_err(|cause| warn!(%cause, "cannot read a calendar from the store"))
            .ok()
            .flatten();
        loop {
            let fault = self.refresh().await.err();
            let refresh = Duration::from(self.config.refresh_every);
            let pause = if fault.is_some() { refresh.min(RETRY_PAUSE) } else { refresh };
            let timetable = self.good.as_ref().map(|good| good.timetable.clone());
            let reading = Some(Reading { timetable, fault });
            if self.readings.send_replace(reading) != *self.readings.borrow() {
                self.shared.changes.unbounded_send(()).ok();
            }

            tokio::select! {
                Some(_) = OptionFuture::from(config_maps.as_mut().map(StreamExt::next)) => {}
                () = sleep(pause), if !is_local => {}
                () = sleep(until_the_horizon_moves(now()).into()) => {}
            }
        }
    }

    async fn refresh(&mut self) -> Result<(), ScheduleError> {
        let Shared { informers, namespace, .. } = &*self.shared;
        let result = match source::fetch(informers, namespace, &self.config.source).await {
            Ok(text) => self.parse_text(text).await,
            Err(fault) => Err(fault),
        };
        let last_good =
            self.good.as_ref().map(|good| good.text.clone()).or(self.stored_text.clone());
        match last_good {
            // After a failure, the last good text is parsed again, because the horizon may have moved.
            Some(text) if result.is_err() && self.parse_text(text.clone()).await.is_err() => {
                self.good = None;
            }
            Some(text) if self.stored_text.as_ref() != Some(&text) => {
                match self.shared.store.put_calendar(&self.key, text.clone()).await {
                    Ok(()) => self.stored_text = Some(text),
                    Err(cause) => warn!(%cause, "cannot store a calendar"),
                }
            }
            _ => {}
        }
        result
    }

    async fn parse_text(&mut self, text: Bytes) -> Result<(), ScheduleError> {
        // The extra day covers the time between the horizon's move and the next reading.
        let Span { from, until } = horizon(now());
        let window = Span { from, until: until + DAY };
        if self.good.as_ref().is_some_and(|good| good.window == window && good.text == text) {
            return Ok(());
        }
        let invalid = |cause: String| ScheduleError { reason: "CalendarInvalid", cause };
        let zone = self.config.zone.as_deref().map(str::parse::<Zone>).transpose();
        let zone = zone.map_err(|cause| invalid(cause.to_string()))?;

        let _permit = self.shared.parsing.acquire().await;
        let reading = spawn_blocking({
            let text = text.clone();
            move || Timetable::read(&text, zone.as_ref(), window).map_err(|cause| cause.to_string())
        });
        let timetable =
            reading.await.map_err(|cause| cause.to_string()).flatten().map_err(invalid)?;
        self.good = Some(ParsedCalendar { text, window, timetable: Arc::new(timetable) });
        Ok(())
    }
}
