//! Reading one calendar again and again, and falling back on its last good text.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, future::OptionFuture};
use gleaner_calendar::{Timetable, Zone};
use gleaner_common::clock::now;
use gleaner_policies::{
    horizon::{DAY, horizon, until_the_horizon_moves},
    hours::Fault,
};
use gleaner_units::Span;
use tokio::{sync::watch, task::spawn_blocking, time::sleep};
use tokio_util::task::AbortOnDropHandle;
use tracing::warn;

use super::{Reading, Shared, Subject, source, store_key};

/// How soon a URL that has failed is tried again, at the latest.
const RETRY_PAUSE: Duration = Duration::from_secs(30);

pub struct Reader {
    shared: Arc<Shared>,
    subject: Subject,
    key: String,
    readings: watch::Sender<Option<Reading>>,
    good: Option<Good>,
    /// The text that the store has.
    kept: Option<Bytes>,
}

struct Good {
    text: Bytes,
    window: Span,
    timetable: Arc<Timetable>,
}

impl Reader {
    pub fn start(
        shared: &Arc<Shared>,
        subject: &Subject,
    ) -> (watch::Receiver<Option<Reading>>, AbortOnDropHandle<()>) {
        let (readings, receiver) = watch::channel(None);
        let reader = Self {
            shared: shared.clone(),
            subject: subject.clone(),
            key: store_key(&subject.policy, &subject.source),
            readings,
            good: None,
            kept: None,
        };
        (receiver, AbortOnDropHandle::new(tokio::spawn(reader.run())))
    }

    async fn run(mut self) {
        let is_local = self.subject.source.config_map.is_some();
        let mut config_maps = is_local.then(|| self.shared.informers.config_maps.ticks());
        let kept = self.shared.store.calendar(&self.key).await;
        self.kept =
            kept.inspect_err(|cause| warn!(%cause, "cannot read a kept calendar")).ok().flatten();
        loop {
            let fault = self.refresh().await.err();
            let refresh = Duration::from(self.subject.refresh_every);
            let pause = if fault.is_some() { refresh.min(RETRY_PAUSE) } else { refresh };
            let timetable = self.good.as_ref().map(|good| good.timetable.clone());
            let reading = Some(Reading { timetable, fault });
            if self.readings.send_replace(reading) != *self.readings.borrow() {
                self.shared.news.unbounded_send(()).ok();
            }

            tokio::select! {
                Some(_) = OptionFuture::from(config_maps.as_mut().map(StreamExt::next)) => {}
                () = sleep(pause), if !is_local => {}
                () = sleep(until_the_horizon_moves(now()).into()) => {}
            }
        }
    }

    async fn refresh(&mut self) -> Result<(), Fault> {
        let result = match source::fetch(&self.shared, &self.subject.source).await {
            Ok(text) => self.adopt(text).await,
            Err(fault) => Err(fault),
        };
        let last_good = self.good.as_ref().map(|good| good.text.clone()).or(self.kept.clone());
        match last_good {
            // It is read again for the days that have come into view.
            Some(text) if result.is_err() && self.adopt(text.clone()).await.is_err() => {
                self.good = None;
            }
            Some(text) if self.kept.as_ref() != Some(&text) => {
                match self.shared.store.keep_calendar(&self.key, text.clone()).await {
                    Ok(()) => self.kept = Some(text),
                    Err(cause) => warn!(%cause, "cannot keep a calendar"),
                }
            }
            _ => {}
        }
        result
    }

    async fn adopt(&mut self, text: Bytes) -> Result<(), Fault> {
        // A day more, for the moment between the horizon's move and the next reading.
        let Span { from, until } = horizon(now());
        let window = Span { from, until: until + DAY };
        if self.good.as_ref().is_some_and(|good| good.window == window && good.text == text) {
            return Ok(());
        }
        let invalid = |cause: String| Fault { reason: "CalendarInvalid", cause };
        let zone = self.subject.zone.as_deref().map(str::parse::<Zone>).transpose();
        let zone = zone.map_err(|cause| invalid(cause.to_string()))?;

        let _turn = self.shared.turn.acquire().await;
        let reading = spawn_blocking({
            let text = text.clone();
            move || Timetable::read(&text, zone.as_ref(), window).map_err(|cause| cause.to_string())
        });
        let timetable =
            reading.await.map_err(|cause| cause.to_string()).flatten().map_err(invalid)?;
        self.good = Some(Good { text, window, timetable: Arc::new(timetable) });
        Ok(())
    }
}
