//! Builds the outline of the network that people read.

use gleaner_protocol::network::{Entry, Outline};
use gleaner_units::Link;

use crate::{
    Attachment, Desktop, Layout,
    tree::{Domain, Tree, Uplink},
};

pub(crate) fn outline(
    tree: &Tree,
    desktops: &[Desktop],
    attached: &[(Attachment, Vec<String>)],
    layout: &Layout,
) -> Outline {
    let (mut members, mut parts) =
        (vec![Vec::new(); tree.domains.len()], vec![Vec::new(); tree.domains.len()]);
    for (index, chain) in tree.chains.iter().enumerate() {
        members[chain.last().copied().unwrap_or(0)].push(index);
    }
    for (index, domain) in tree.domains.iter().enumerate().skip(1) {
        parts[domain.parent].push(index);
    }
    let (mut entries, mut pending) = (Vec::new(), vec![(0, 0)]);
    while let Some((index, depth)) = pending.pop() {
        let domain = &tree.domains[index];
        if index > 0 {
            let within = tree.domains[domain.parent].path.clone();
            entries.push(Entry { within, depth: depth - 1, ..domain_entry(domain, layout) });
        }
        members[index].sort_by_key(|&it| desktops[it].order());
        entries.extend(members[index].iter().map(|&it| {
            let ((attachment, notes), name) = (&attached[it], desktops[it].name.clone());
            Entry {
                name,
                within: domain.path.clone(),
                depth,
                hosts: 1,
                notes: notes.clone(),
                ..link_entry(attachment.port)
            }
        }));
        parts[index].sort_by_key(|&it| &tree.domains[it].name);
        pending.extend(parts[index].iter().rev().map(|&part| (part, depth + 1)));
    }
    let is_stray = |path: &&String| tree.domains.iter().all(|domain| domain.path != **path);
    Outline {
        is_measuring: layout.is_measuring,
        entries,
        strays: layout.uplinks.keys().filter(is_stray).cloned().collect(),
    }
}

fn link_entry(link: Link) -> Entry {
    Entry {
        latency: link.latency.map(|it| it.rounded().to_string()),
        bandwidth: link.bandwidth.map(|it| it.rounded().to_string()),
        ..Entry::default()
    }
}

fn domain_entry(domain: &Domain, layout: &Layout) -> Entry {
    let Uplink { link, is_at_least, declared } = domain.uplink.unwrap_or_default();
    let Entry { latency: uplink_latency, bandwidth: uplink, .. } = link_entry(link);
    let contradicted = declared.filter(|_| declared != link.bandwidth);
    Entry {
        name: domain.name.clone(),
        level: layout.levels.get(domain.level).cloned(),
        hosts: domain.size,
        uplink_latency,
        uplink,
        is_at_least,
        notes: Vec::from_iter(
            contradicted.map(|it| format!("Its uplink is declared as {it}, but carries less.")),
        ),
        ..link_entry(domain.inside)
    }
}
