//! The network page, which lists the problems and then shows the tree.

use askama::Template;
use gleaner_protocol::network::{Entry, Outline};

use crate::{
    Address, Scene,
    frame::{Frame, Pagination},
};

const ENTRIES_PER_PAGE: usize = 300;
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
    parts: Option<Pagination>,
}

pub fn page(scene: &Scene<'_>, address: &Address) -> askama::Result<String> {
    let outline = scene.network;
    let mut noted = outline.entries.iter().filter(|entry| !entry.notes.is_empty());
    let findings = noted.by_ref().take(MOST_FINDINGS).collect();
    let (entries, parts) = Pagination::of(&outline.entries, ENTRIES_PER_PAGE, address);
    let frame = Frame::new(scene, address, "Network");
    Network { frame, outline, findings, more: noted.count(), entries, parts }.render()
}
