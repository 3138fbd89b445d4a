//! `gleaner simulate`: what a campus would yield. It needs no cluster.

use std::{
    fs::File,
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::{ValueEnum, builder::RangedU64ValueParser};
use gleaner_calendar::{SIZE_LIMIT, Timetable, Zone};
use gleaner_simulator::{
    self as simulator, Campus, DateOrder, LOGINS_LIMIT, Logins, Settings, Workload,
};
use gleaner_units::{Duration, Percent};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    input,
    output::{self, Format, note},
};

const HOUR: u64 = 3600;
/// A shorter run shows no progress.
const PROGRESS_DELAY: std::time::Duration = std::time::Duration::from_secs(2);

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("pool").required(true))]
pub struct Options {
    /// The jobs, in the Standard Workload Format, plain or gzipped
    #[arg(long, value_name = "SWF")]
    workload: PathBuf,
    /// Use this many dedicated hosts, which nobody logs in to
    #[arg(long, value_name = "N", group = "pool", value_parser = RangedU64ValueParser::<usize>::new().range(1..=1_000_000))]
    hosts: Option<usize>,
    /// The desktops and their logins, with the columns host, room, login and logout
    #[arg(long, value_name = "CSV", group = "pool")]
    sessions: Option<PathBuf>,
    /// An iCalendar file whose events close their rooms
    #[arg(long, value_name = "ICS")]
    timetable: Option<PathBuf>,
    /// Use one queue with this backfill rule, instead of limiting each user's promised work
    #[arg(long, value_name = "RULE")]
    backfill: Option<Backfill>,
    /// The host-hours of each user's waiting work that get promised starts, like the chart's queue.promisedHostHours
    #[arg(long, value_name = "N", conflicts_with = "backfill", default_value_t = Settings::default().promised_work.as_secs() / HOUR)]
    promised_host_hours: u64,
    /// Turn on fair share, and give a user of the workload a weight other than 1. Can be repeated
    #[arg(long = "weight", value_name = "USER=WEIGHT", conflicts_with = "backfill", value_parser = weight)]
    weights: Vec<(i64, f64)>,
    /// Whether to plan jobs with a forecast learned from the logins so far
    #[arg(long, value_name = "SWITCH", default_value = "on")]
    forecast: Switch,
    /// The chance of interruption that every job accepts, like the chart's queue.maxRisk. Ignored with --forecast off
    #[arg(long, value_name = "PERCENT", default_value_t = Settings::default().max_risk)]
    max_risk: Percent,
    /// How long after a logout a desktop is lent
    #[arg(long, value_name = "DURATION", default_value_t = Settings::default().idle_after)]
    idle_after: Duration,
    /// How long before an event of the timetable a desktop is handed back
    #[arg(long, value_name = "DURATION", default_value = "15m")]
    hand_back: Duration,
    /// The campus's time zone, also used for times without a zone in the logins and the timetable; by default UTC
    #[arg(long)]
    zone: Option<Zone>,
    /// How to read a date such as 03/02/2026, if no other date in the logins shows the order
    #[arg(long, value_name = "ORDER")]
    dates: Option<Dates>,
    /// Write every attempt of every job to this file
    #[arg(long, value_name = "CSV")]
    attempts: Option<PathBuf>,
    /// Write a report with charts to this file
    #[arg(long, value_name = "HTML")]
    report: Option<PathBuf>,
    /// The output format
    #[arg(short, long, value_name = "FORMAT", default_value = "json")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Backfill {
    /// Jobs start strictly in order
    None,
    /// Only the oldest job is promised a start
    Easy,
    /// Every job is promised a start
    Conservative,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Switch {
    On,
    Off,
}

#[derive(Clone, Copy, ValueEnum)]
enum Dates {
    DayFirst,
    MonthFirst,
}

fn weight(text: &str) -> Result<(i64, f64), &'static str> {
    let parse = |(user, weight): (&str, &str)| Some((user.parse().ok()?, weight.parse().ok()?));
    let parsed =
        text.split_once('=').and_then(parse).filter(|(_, weight)| (0.001..=1e6).contains(weight));
    parsed.ok_or("expected a user's number and a weight from 0.001 to 1000000, such as 7=2")
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let name = options.workload.display();
    let workload =
        Workload::read(input::open(&options.workload)?).with_context(|| name.to_string())?;
    let campus = options.campus(&workload)?;
    options.check_outputs()?;

    let bar = ProgressBar::new(0)
        .with_style(ProgressStyle::with_template("{wide_bar} {pos} of {len} jobs")?);
    let mut tenths = 0;
    let outcome = simulator::replay(workload, campus, &options.settings(), |finished, jobs| {
        if bar.elapsed() < PROGRESS_DELAY {
            return;
        }
        bar.set_length(jobs as u64);
        bar.set_position(finished as u64);
        if bar.is_hidden() && std::mem::replace(&mut tenths, finished * 10 / jobs) != tenths {
            note(format_args!("{finished} of {jobs} jobs have finished"));
        }
    });
    bar.finish_and_clear();

    let (unusable, too_large) = (outcome.workload.unusable, outcome.too_large);
    let hosts = outcome.desktops.len();
    let has_jobs = !outcome.workload.jobs.is_empty();
    ensure!(has_jobs, "every job of {name} needs more hosts than the pool's {hosts}");
    if unusable + too_large > 0 {
        note(format_args!(
            "jobs left out: {unusable} with no run time, size or submission; {too_large} too large for the pool"
        ));
    }
    write(options.attempts.as_deref(), |file| outcome.write_attempts(file))?;
    write(options.report.as_deref(), |file| outcome.write_report(&options.described(), file))?;

    let figures = outcome.figures();
    let names = [
        "jobs",
        "meanWait",
        "maxWait",
        "meanTurnaround",
        "meanBoundedSlowdown",
        "wastedPercent",
        "interruptions",
    ];
    let values = serde_json::to_value(figures)?;
    let rows = names.map(|name| [name.to_owned(), values[name].to_string()]);
    output::print(options.output, &figures, ["figure", "value"], rows)
}

impl Options {
    fn campus(&self, workload: &Workload) -> anyhow::Result<Campus> {
        let zone = self.zone.as_ref();
        let mut campus = match &self.sessions {
            None => Campus::unattended(self.hosts.unwrap_or_default()),
            Some(file) => {
                let order = self.dates.map(|dates| match dates {
                    Dates::DayFirst => DateOrder::DayFirst,
                    Dates::MonthFirst => DateOrder::MonthFirst,
                });
                let logins = Logins::read(&input::read(file, LOGINS_LIMIT)?, zone, order);
                let Logins { desktops } = logins.with_context(|| file.display().to_string())?;
                let mut sessions = desktops.iter().flat_map(|desktop| &desktop.sessions);
                let (first, last) = (workload.jobs.first(), workload.jobs.last());
                let is_before = sessions.clone().all(|session| {
                    last.is_some_and(|job| job.submitted + job.walltime < session.from)
                });
                if is_before
                    || sessions
                        .all(|session| first.is_some_and(|job| session.until < job.submitted))
                {
                    note(
                        "the logins and the jobs cover different periods; see the workload's UnixStartTime",
                    );
                }
                Campus::new(desktops)
            }
        };
        if let Some(file) = &self.timetable {
            let timetable =
                Timetable::read(&input::read(file, SIZE_LIMIT)?, zone, Campus::term(workload));
            let unnamed = campus
                .close(&timetable.with_context(|| file.display().to_string())?, self.hand_back);
            if !unnamed.is_empty() {
                note(format_args!(
                    "no event's LOCATION in {} matches the rooms {unnamed:?}; if no LOCATION matches any room, every event closes every room",
                    file.display()
                ));
            }
        }
        Ok(campus)
    }

    /// Checks that the output files can be written and overwrite no other named file. This comes first, as the run may be long.
    fn check_outputs(&self) -> anyhow::Result<()> {
        let inputs = [Some(&self.workload), self.sessions.as_ref(), self.timetable.as_ref()];
        let mut taken: Vec<_> =
            inputs.into_iter().flatten().filter_map(|file| file.canonicalize().ok()).collect();
        for file in [&self.attempts, &self.report].into_iter().flatten() {
            let shown = file.display();
            let opened = File::options().append(true).create(true).open(file);
            let path = opened
                .and_then(|_| file.canonicalize())
                .with_context(|| format!("cannot write {shown}"))?;
            ensure!(!taken.contains(&path), "{shown} is named twice, and would be overwritten");
            taken.push(path);
        }
        Ok(())
    }

    fn settings(&self) -> Settings {
        let backfill = self.backfill.map(|rule| match rule {
            Backfill::None => simulator::Backfill::None,
            Backfill::Easy => simulator::Backfill::Easy,
            Backfill::Conservative => simulator::Backfill::Conservative,
        });
        let promised_work = Duration::from_secs(self.promised_host_hours.saturating_mul(HOUR));
        let max_risk = if self.forecast == Switch::On { self.max_risk } else { Percent::ALL };
        let zone = self.zone.clone().unwrap_or(Zone::UTC);
        let weights = self.weights.iter().copied().collect();
        Settings { backfill, promised_work, weights, idle_after: self.idle_after, max_risk, zone }
    }

    fn described(&self) -> Vec<(&'static str, String)> {
        let name = |file: &PathBuf| file.file_name().unwrap_or_default().display().to_string();
        let forecast = match self.forecast {
            Switch::On => format!("on, accepting a risk of {}", self.max_risk),
            Switch::Off => "off".to_owned(),
        };
        let rule =
            self.backfill.and_then(|rule| Some(rule.to_possible_value()?.get_name().to_owned()));
        let rule = rule.unwrap_or_else(|| {
            format!("{} host-hours promised to each user", self.promised_host_hours)
        });
        let hand_back = self.timetable.as_ref().map(|_| self.hand_back.to_string());
        let settings = [
            ("Workload", Some(name(&self.workload))),
            ("Logins", self.sessions.as_ref().map(name)),
            ("Lent after a logout", self.sessions.as_ref().map(|_| self.idle_after.to_string())),
            ("Timetable", self.timetable.as_ref().map(name)),
            ("Handed back before a class", hand_back),
            ("Backfill", Some(rule)),
            ("Forecast", self.sessions.as_ref().map(|_| forecast)),
        ];
        settings.into_iter().filter_map(|(setting, value)| Some((setting, value?))).collect()
    }
}

fn write(
    file: Option<&Path>,
    content: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
) -> anyhow::Result<()> {
    let Some(file) = file else { return Ok(()) };
    let writing = File::create(file)
        .map(BufWriter::new)
        .and_then(|mut out| content(&mut out).and_then(|()| out.flush()));
    writing.with_context(|| format!("cannot write {}", file.display()))
}
