//! Renders a run as one self-contained HTML page.

#![expect(clippy::cast_precision_loss, reason = "a page shows only a few digits")]

mod bands;
mod bars;
mod calibration;
mod pool;
mod usage;
mod weeks;
mod words;

use std::io::{self, Write};

use askama::Template;

pub use self::bands::RiskBand;
use self::{
    bars::Bars,
    calibration::Calibration,
    pool::Pool,
    usage::{State, Usage},
    weeks::Weeks,
    words::{count, hours, length, moment, shortened},
};
use crate::Outcome;

const MOST_SETTINGS: usize = 50;

#[derive(Template)]
#[template(path = "report.html")]
struct Page {
    summary: String,
    headlines: Vec<Headline>,
    pool: Pool,
    charts: Vec<Bars>,
    calibration: Option<Calibration>,
    weeks: Option<Weeks>,
    settings: Vec<(String, String)>,
    too_large: String,
    unusable: String,
}

struct Headline {
    value: String,
    label: &'static str,
    detail: String,
}

impl Outcome {
    /// `settings` are shown as they are given, each a name and a value.
    pub fn write_report(
        &self,
        settings: &[(&str, String)],
        mut output: impl Write,
    ) -> io::Result<()> {
        let usage = Usage::of(self);
        let charts = [Some(Bars::waits(self)), Some(Bars::waste(self)), Bars::rooms(self)];
        let settings = settings.iter().take(MOST_SETTINGS);
        let page = Page {
            summary: format!(
                "A simulation from {} to {} UTC. Desktops in the pool: {}.",
                moment(usage.window.from, "%-d %B %Y, %H:%M"),
                moment(usage.window.until, "%-d %B %Y, %H:%M"),
                count(self.desktops.len() as f64),
            ),
            headlines: self.headlines(&usage),
            pool: Pool::draw(&usage, self.desktops.len()),
            charts: charts.into_iter().flatten().collect(),
            calibration: Calibration::draw(self),
            weeks: Weeks::draw(self),
            settings: settings
                .map(|(name, value)| (shortened(name, 60), shortened(value, 300)))
                .collect(),
            too_large: count(self.too_large as f64),
            unusable: count(self.workload.unusable as f64),
        };
        output.write_all(page.render().map_err(io::Error::other)?.as_bytes())?;
        output.flush()
    }

    fn headlines(&self, usage: &Usage) -> Vec<Headline> {
        let figures = self.figures();
        let headline = |value, label, detail| Headline { value, label, detail };
        vec![
            headline(
                hours(usage.total(State::Useful)),
                "host-hours yielded",
                format!("{:.1}% of the pool's time", usage.percent(State::Useful)),
            ),
            headline(
                count(figures.jobs as f64),
                "jobs finished",
                format!("interruptions: {}", count(figures.interruptions as f64)),
            ),
            headline(
                length(figures.mean_wait),
                "mean wait",
                format!("longest: {}", length(figures.max_wait as f64)),
            ),
            headline(
                length(figures.mean_turnaround),
                "mean turnaround",
                format!("bounded slowdown: {:.2}", figures.mean_bounded_slowdown),
            ),
            headline(
                format!("{:.2}%", figures.wasted_percent),
                "of work wasted",
                format!("{} host-hours", hours(usage.total(State::Wasted))),
            ),
        ]
    }
}
