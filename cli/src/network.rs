//! `gleaner hosts --network`: the tree of domains and desktops, as measured.

use gleaner_protocol::{
    api,
    network::{Entry, Outline},
};
use kube::Client;

use crate::{
    broker::Broker,
    output::{self, Format, note},
};

const FIGURES: [&str; 6] = ["hosts", "latency", "bandwidth", "uplink", "uplink-latency", "note"];

pub async fn outline(broker: &Broker) -> anyhow::Result<Outline> {
    broker.get_json(&api::network_path(broker.namespace())).await
}

pub async fn print(client: Client, format: Format) -> anyhow::Result<()> {
    let Outline { is_measuring, entries, strays } = outline(&Broker::find(client).await?).await?;
    if !is_measuring {
        note("the network is not measured; the chart's network.measure turns that on");
    } else if entries.iter().any(|entry| entry.level.is_none() && entry.bandwidth.is_none()) {
        note(
            "two desktops measure their link only while both are lent, idle and without a job; a blank figure is not known yet",
        );
    }
    for path in strays {
        note(format_args!("the chart declares an uplink for {path}, but there is no such domain"));
    }
    let row = |entry: &Entry| {
        let text = |figure: &Option<String>| figure.clone().unwrap_or_default();
        let place = if format.is_table() {
            vec!["  ".repeat(entry.depth) + &entry.name]
        } else {
            vec![entry.within.clone(), entry.name.clone()]
        };
        let hosts = entry.level.as_ref().map(|_| entry.hosts.to_string());
        let figures = [
            text(&entry.level),
            text(&hosts),
            text(&entry.latency),
            text(&entry.bandwidth),
            if format.is_table() { entry.uplink_in_words() } else { text(&entry.uplink) },
            text(&entry.uplink_latency),
            entry.notes.join(" "),
        ];
        [place, figures.into()].concat()
    };
    let place: &[_] =
        if format.is_table() { &["place", "level"] } else { &["within", "name", "level"] };
    output::print(format, &entries, place.iter().chain(&FIGURES), entries.iter().map(row))
}
