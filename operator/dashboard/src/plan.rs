//! The plan as a timeline: when rooms are closed, and when each job and reservation has its hosts.

use std::collections::BTreeMap;

use askama::Template;
use gleaner_common::clock::instant;
use gleaner_crds::{ClusterPhase, HostsWanted, Opening, VirtualCluster};
use gleaner_units::{Duration, Instant, Span};

use crate::{
    Address, Scene,
    campus::by_room,
    frame::{Frame, Link, Pagination, key},
    words::count,
};

const ROWS_PER_PAGE: usize = 100;
const MOST_SCHEDULES: usize = 12;

#[derive(Template)]
#[template(path = "plan.html")]
struct Plan {
    frame: Frame,
    is_week: bool,
    other_span: String,
    /// The labels of the time axis, each with its position in percent.
    ticks: Vec<(f64, String)>,
    closings: Vec<Row>,
    more_closings: usize,
    rows: Vec<Row>,
    parts: Option<Pagination>,
    unplanned: usize,
}

struct Row {
    link: Link,
    words: String,
    bars: Vec<Bar>,
}

struct Bar {
    class: &'static str,
    /// In percent.
    left: f64,
    width: f64,
    words: String,
}

struct Booking<'a> {
    cluster: &'a VirtualCluster,
    kind: &'static str,
    span: Span,
    hosts: usize,
}

/// Desktops that are closed at the same times.
#[derive(Default)]
struct Group<'a> {
    rooms: Vec<&'a str>,
    desktops: usize,
}

/// The timeline's axis, with the span of time that it shows.
struct TimeAxis<'a>(&'a Scene<'a>, Span);

pub fn page(scene: &Scene<'_>, address: &Address) -> askama::Result<String> {
    let length = Duration::from_hours(if address.week { 7 * 24 } else { 24 });
    let axis = TimeAxis(scene, Span { from: scene.now, until: scene.now + length });
    let mut bookings: Vec<_> =
        scene.clusters.iter().filter_map(|it| Booking::of(it, scene.now)).collect();
    bookings.sort_unstable_by_key(|it| (it.span.from, it.span.until, key(it.cluster)));
    let (shown, parts) = Pagination::of(&bookings, ROWS_PER_PAGE, address);
    let row = |Booking { cluster, kind, span, hosts }: &Booking<'_>| Row {
        link: Link::cluster(scene, address, cluster),
        words: match cluster.elastic().and(cluster.grant()) {
            Some(_) => format!("{}, held while no other work needs them", count(*hosts, "host")),
            None => format!("{}, {kind} {}", count(*hosts, "host"), axis.words(*span)),
        },
        bars: axis.bar(kind, *span).into_iter().collect(),
    };
    let is_unplanned = |cluster: &&std::sync::Arc<VirtualCluster>| {
        cluster.phase() == ClusterPhase::Pending
            && cluster.spec.job.as_ref().is_none_or(|job| job.wants == HostsWanted::Now)
            && Booking::of(cluster, scene.now).is_none()
    };
    let mut closings = closings(&axis, address);
    let more_closings = closings.drain(closings.len().min(MOST_SCHEDULES)..).count();
    Plan {
        frame: Frame::new(scene, address, "Plan"),
        is_week: address.week,
        other_span: Address { week: !address.week, ..address.clone() }.link(),
        ticks: axis.ticks(address.week),
        closings,
        more_closings,
        rows: shown.iter().map(row).collect(),
        parts,
        unplanned: scene.clusters.iter().filter(is_unplanned).count(),
    }
    .render()
}

impl<'a> Booking<'a> {
    fn of(cluster: &'a VirtualCluster, now: Instant) -> Option<Self> {
        let (status, demand) = (cluster.status.as_ref()?, &cluster.spec.demand);
        if let Some(grant) = status.grant.as_ref().filter(|it| !it.host_names.is_empty()) {
            let span = Span { from: now, until: instant(&grant.ends_at).max(now) };
            return Some(Self { cluster, kind: "held", span, hosts: grant.host_names.len() });
        }
        let (kind, start) = match status.phase {
            ClusterPhase::Reserved => ("reserved", &cluster.spec.start_at),
            ClusterPhase::Pending => ("planned", &status.estimate.planned_start),
            _ => return None,
        };
        let from = instant(start.as_ref()?).max(now);
        let hosts =
            status.estimate.wait.as_ref().map_or(demand.fewest_hosts(), |it| it.hosts as usize);
        Some(Self { cluster, kind, span: Span { from, until: from + demand.walltime.0 }, hosts })
    }
}

/// Returns a row for each group of desktops that are closed at the same times, largest group first.
fn closings(axis: &TimeAxis<'_>, address: &Address) -> Vec<Row> {
    let mut alike = BTreeMap::<_, Group<'_>>::new();
    for (room, desktops) in by_room(axis.0) {
        for desktop in desktops {
            let Group { rooms, desktops } =
                alike.entry(axis.gaps(&desktop.host.spec.open)).or_default();
            rooms.extend((rooms.last() != Some(&room)).then_some(room));
            *desktops += 1;
        }
    }
    let mut alike: Vec<_> = alike.into_iter().filter(|(gaps, _)| !gaps.is_empty()).collect();
    alike.sort_by_key(|(_, group)| std::cmp::Reverse(group.desktops));
    let row = |(gaps, Group { rooms, desktops }): (Vec<_>, Group<'_>)| {
        let spans: Vec<_> = gaps.into_iter().map(|(from, until)| Span { from, until }).collect();
        let mut link = Link::room(address, rooms[0]);
        if rooms.len() > 1 {
            link.text = format!("{} and {} more", link.text, rooms.len() - 1);
        }
        let words = format!("{}, closed {}", count(desktops, "desktop"), axis.words(spans[0]));
        Row { link, words, bars: spans.into_iter().filter_map(|it| axis.bar("shut", it)).collect() }
    };
    alike.into_iter().map(row).collect()
}

impl TimeAxis<'_> {
    /// Returns the closed periods that begin within the axis's span. The last period may have no end.
    fn gaps(&self, open: &[Opening]) -> Vec<(Instant, Instant)> {
        let (mut gaps, mut closed_from) = (Vec::new(), self.1.from);
        for Opening { from, until } in open {
            if closed_from >= self.1.until {
                break;
            }
            let gap = from.as_ref().map(|it| (closed_from, instant(it)));
            gaps.extend(gap.filter(|(from, until)| from < until));
            closed_from = until.as_ref().map_or(Instant::NEVER, instant).max(closed_from);
        }
        gaps.extend((closed_from < self.1.until).then_some((closed_from, Instant::NEVER)));
        gaps
    }

    fn place(&self, time: Instant) -> f64 {
        let Span { from, until } = self.1;
        100.0 * time.min(until).since(from).as_hours() / until.since(from).as_hours()
    }

    fn bar(&self, class: &'static str, span: Span) -> Option<Bar> {
        let left = self.place(span.from);
        let (width, words) = (self.place(span.until) - left, self.words(span));
        (span.from < self.1.until).then_some(Bar { class, left, width, words })
    }

    fn words(&self, Span { from, until }: Span) -> String {
        let [start, end] = [from, until].map(|time| self.0.format_time(time));
        match (from > self.1.from, until < Instant::NEVER) {
            (true, true) => format!("from {start} to {end}"),
            (true, false) => format!("from {start}"),
            (false, true) => format!("until {end}"),
            (false, false) => "until further notice".to_owned(),
        }
    }

    fn ticks(&self, is_week: bool) -> Vec<(f64, String)> {
        let step = Duration::from_mins(15);
        let times = std::iter::successors(Some(self.1.from.next(step)), |&time| Some(time + step));
        let tick = |time| {
            let local = self.0.local(time);
            let is_round = local.minute() == 0 && local.hour() % if is_week { 24 } else { 4 } == 0;
            let label = local.strftime(if local.hour() == 0 { "%a" } else { "%R" });
            is_round.then(|| (self.place(time), label.to_string()))
        };
        times.take_while(|&time| time < self.1.until).filter_map(tick).collect()
    }
}
