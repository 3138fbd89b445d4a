//! The tree as people read it.

use gleaner_units::Link;
use serde::{Deserialize, Serialize};

use crate::{
    Attachment, Desktop, Layout,
    tree::{Domain, Tree, Uplink},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outline {
    pub is_measuring: bool,
    /// Each domain is followed by its own desktops, and then by the domains in it.
    pub entries: Vec<Entry>,
    /// The paths of the uplinks that are declared for no domain.
    pub strays: Vec<String>,
}

/// A domain or a desktop. What is not known is None.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    /// The path of the domain that it is in.
    pub within: String,
    pub depth: usize,
    /// None, of a desktop.
    pub level: Option<String>,
    pub hosts: usize,
    /// Between a domain's parts, or of a desktop's port.
    pub latency: Option<String>,
    pub bandwidth: Option<String>,
    pub uplink_latency: Option<String>,
    pub uplink: Option<String>,
    /// Whether the uplink is only known to be no narrower.
    pub is_at_least: bool,
    /// What an administrator should look into.
    pub notes: Vec<String>,
}

impl Outline {
    pub(crate) fn of(
        tree: &Tree,
        desktops: &[Desktop],
        attached: &[(Attachment, Vec<String>)],
        layout: &Layout,
    ) -> Self {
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
                entries.push(Entry {
                    within,
                    depth: depth - 1,
                    ..Entry::of_domain(domain, layout)
                });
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
                    ..Entry::with(attachment.port)
                }
            }));
            parts[index].sort_by_key(|&it| &tree.domains[it].name);
            pending.extend(parts[index].iter().rev().map(|&part| (part, depth + 1)));
        }
        let is_stray = |path: &&String| tree.domains.iter().all(|domain| domain.path != **path);
        Self {
            is_measuring: layout.is_measuring,
            entries,
            strays: layout.uplinks.keys().filter(is_stray).cloned().collect(),
        }
    }
}

impl Entry {
    /// Such as `≥940M`.
    pub fn uplink_in_words(&self) -> String {
        let sign = if self.is_at_least { "≥" } else { "" };
        self.uplink.as_ref().map(|uplink| format!("{sign}{uplink}")).unwrap_or_default()
    }

    fn with(link: Link) -> Self {
        Self {
            latency: link.latency.map(|it| it.rounded().to_string()),
            bandwidth: link.bandwidth.map(|it| it.rounded().to_string()),
            ..Self::default()
        }
    }

    fn of_domain(domain: &Domain, layout: &Layout) -> Self {
        let Uplink { link, is_at_least, declared } = domain.uplink.unwrap_or_default();
        let Self { latency: uplink_latency, bandwidth: uplink, .. } = Self::with(link);
        let contradicted = declared.filter(|_| declared != link.bandwidth);
        Self {
            name: domain.name.clone(),
            level: layout.levels.get(domain.level).cloned(),
            hosts: domain.size,
            uplink_latency,
            uplink,
            is_at_least,
            notes: Vec::from_iter(
                contradicted.map(|it| format!("Its uplink is declared as {it}, but carries less.")),
            ),
            ..Self::with(domain.inside)
        }
    }
}
