//! The totals page: CPU time harvested, lost and forgone, by namespace and by room, and how fast desktops were given back.

use std::cmp::Reverse;

use askama::Template;
use gleaner_telemetry::GIVE_BACK_BOUNDS;

use crate::{
    Address, Scene, Sleep, Spent, Viewer,
    census::Hour,
    frame::{Figure, Frame, Link, Pagination},
    week::Week,
    words::{count, hours, in_hours, number, percent},
};

const ROOMS_PER_PAGE: usize = 100;
const MOST_NAMESPACES: usize = 50;

#[derive(Template)]
#[template(path = "totals.html")]
struct Totals {
    frame: Frame,
    figures: Vec<Figure>,
    week: Week,
    rooms: Vec<(Link, [String; 3])>,
    parts: Option<Pagination>,
    /// None if the ledger cannot be read.
    namespaces: Option<Vec<Bar>>,
    give_backs: Vec<Bar>,
}

struct Bar {
    name: String,
    /// In percent of the longest bar.
    length: f64,
    values: Vec<String>,
}

pub fn page(scene: &Scene<'_>, address: &Address) -> askama::Result<String> {
    let mut rooms: Vec<_> = scene.census.rooms().collect();
    rooms.sort_by_key(|(_, week)| Reverse(week.free));
    let (rooms, parts) = Pagination::of(&rooms, ROOMS_PER_PAGE, address);
    let row = |&(name, week): &(&str, Hour)| {
        (Link::room(address, name), [week.free, week.working, week.forgone].map(in_hours))
    };
    Totals {
        frame: Frame::new(scene, address, "Totals"),
        figures: headlines(scene),
        week: Week::of(scene, None),
        rooms: rooms.iter().map(row).collect(),
        parts,
        namespaces: scene.spent.as_ref().map(|spent| namespaces(spent, scene.viewer)),
        give_backs: give_backs(scene.census.give_backs()),
    }
    .render()
}

pub fn headlines(scene: &Scene<'_>) -> Vec<Figure> {
    let mut figures = match &scene.spent {
        Some(spent) => harvest(&sum(spent)).into(),
        None => vec![Figure::new("?".to_owned(), "core-hours harvested: the store cannot be read")],
    };
    let forgone = scene.census.rooms().map(|(_, week)| week).sum::<Hour>().forgone;
    if forgone > 0 {
        let meaning = "core-hours that observed desktops could have lent in the last 7 days";
        figures.push(Figure::new(in_hours(forgone), meaning));
    }
    let Sleep { slept, woken } = scene.census.sleep;
    if slept > 0 {
        figures.push(Figure::new(in_hours(slept), "host-hours slept so far"));
        figures.push(Figure::new(in_hours(woken), "host-hours woken for jobs"));
    }
    let counts = scene.census.give_backs();
    let (all, mut within) = (counts.iter().sum::<u64>(), 0);
    let bound = counts.iter().position(|count| {
        within += count;
        within * 100 >= all * 99
    });
    if let Some(bound) = bound.filter(|_| all > 0) {
        let give_backs = count(all.try_into().unwrap_or(0), "give-back");
        let meaning = format!("for {}% of {give_backs}", percent(within, all));
        figures.push(Figure::new(bound_name(bound), &meaning));
    }
    figures
}

fn harvest(&Spent { cpu_hours: kept, lost_cpu_hours: lost, .. }: &Spent) -> [Figure; 2] {
    let share = (lost > 0.0).then(|| format!(", or {:.1}%", 100.0 * lost / (kept + lost)));
    let loss = format!("core-hours lost to interruptions{}", share.unwrap_or_default());
    [Figure::new(hours(kept), "core-hours harvested so far"), Figure::new(hours(lost), &loss)]
}

fn sum<'a>(all: impl IntoIterator<Item = &'a Spent>) -> Spent {
    all.into_iter().fold(Spent::default(), |sum, one| Spent {
        cpu_hours: sum.cpu_hours + one.cpu_hours,
        lost_cpu_hours: sum.lost_cpu_hours + one.lost_cpu_hours,
        ..sum
    })
}

fn namespaces(spent: &[Spent], viewer: Viewer<'_>) -> Vec<Bar> {
    let (mut named, mut others): (Vec<_>, Vec<_>) =
        spent.iter().cloned().partition(|it| viewer.sees(&it.namespace));
    named.sort_by(|a, b| b.cpu_hours.total_cmp(&a.cpu_hours));
    others.extend(named.drain(named.len().min(MOST_NAMESPACES)..));
    named.extend(
        (!others.is_empty()).then(|| Spent { namespace: "All others".into(), ..sum(&others) }),
    );
    let most = named.iter().map(|it| it.cpu_hours).fold(f64::MIN_POSITIVE, f64::max);
    let bar = |Spent { namespace, cpu_hours, lost_cpu_hours }| Bar {
        name: namespace,
        length: 100.0 * cpu_hours / most,
        values: vec![hours(cpu_hours), hours(lost_cpu_hours)],
    };
    named.into_iter().map(bar).collect()
}

/// Returns the histogram's bars, or no bars before the first give-back.
fn give_backs(counts: &[u64]) -> Vec<Bar> {
    let most = counts.iter().copied().max().unwrap_or(0);
    let bar = |(bound, &count)| Bar {
        name: bound_name(bound),
        length: u32::try_from(percent(count, most)).unwrap_or(0).into(),
        values: vec![number(count)],
    };
    counts.iter().enumerate().filter(|_| most > 0).map(bar).collect()
}

fn bound_name(index: usize) -> String {
    match GIVE_BACK_BOUNDS.get(index) {
        Some(&bound) if bound < 1.0 => format!("≤ {:.0} ms", bound * 1000.0),
        Some(bound) => format!("≤ {bound} s"),
        None => format!("> {} s", GIVE_BACK_BOUNDS[index - 1]),
    }
}
