//! The network page, which lists the problems and then shows the tree.

use askama::Template;
use gleaner_protocol::network::{Entry, Outline};

use crate::{
    Address, Scene,
    frame::{Frame, Parts},
};

const ENTRIES_IN_A_PART: usize = 300;
const MOST_FINDINGS: usize = 50;

#[derive(Template)]
#[template(path = "network.html")]
struct Network<'a> {
    frame: Frame,
    outline: &'a Outline,
    findings: Vec<&'a Entry>,
    /// How many findings are not shown.
    more: usize,
    entries: &'a [Entry],
    parts: Option<Parts>,
}

pub fn page(scene: &Scene<'_>, address: &Address) -> askama::Result<String> {
    let outline = scene.network;
    let mut noted = outline.entries.iter().filter(|entry| !entry.notes.is_empty());
    let findings = noted.by_ref().take(MOST_FINDINGS).collect();
    let (entries, parts) = Parts::of(&outline.entries, ENTRIES_IN_A_PART, address);
    Network {
        frame: Frame::new(scene, address, "Network"),
        outline,
        findings,
        more: noted.count(),
        entries,
        parts,
    }
    .render()
}
