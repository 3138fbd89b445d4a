//! The parts that all pages share: the heading, the navigation tabs, and pagination.

use gleaner_crds::VirtualCluster;
use kube::api::ObjectMeta;

use crate::{Address, Scene, Viewer, address::Page, words};

pub struct Frame {
    pub title: String,
    /// Each tab, with whether it is the current tab.
    pub tabs: [(Link, bool); 5],
    pub is_paused: bool,
    pub toggle: String,
    pub clock: String,
    /// The namespace whose jobs are shown by name, or None if all jobs are.
    pub namespace: Option<String>,
}

/// A link, or plain text if `target` is None.
pub struct Link {
    pub text: String,
    pub target: Option<String>,
}

pub struct Figure {
    pub value: String,
    pub meaning: String,
}

/// The pagination controls of a long list.
pub struct Pagination {
    pub words: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Frame {
    pub fn new(scene: &Scene<'_>, address: &Address, title: &str) -> Self {
        let current = match address.page {
            Page::Room => Page::Campus,
            Page::Job => Page::Jobs,
            page => page,
        };
        let tab =
            |page| (Link::new(&format!("{page:?}"), address.to(page, "", "")), page == current);
        let offset =
            jiff::tz::Offset::from_seconds(scene.zone.offset(scene.now).try_into().unwrap_or(0));
        let time = scene.local(scene.now).strftime("%a %-d %b %T");
        let zone = offset.ok().filter(|it| it.seconds() != 0).map(|it| it.to_string());
        Self {
            title: title.to_owned(),
            tabs: [Page::Campus, Page::Plan, Page::Jobs, Page::Network, Page::Totals].map(tab),
            is_paused: address.paused,
            toggle: Address { paused: !address.paused, ..address.clone() }.link(),
            clock: format!("{time} UTC{}", zone.unwrap_or_default()),
            namespace: match scene.viewer {
                Viewer::Everybody => None,
                Viewer::Namespace(own) => Some(own.to_owned()),
            },
        }
    }
}

impl Link {
    pub fn new(text: &str, target: String) -> Self {
        Self { text: text.to_owned(), target: Some(target) }
    }

    pub fn plain(text: String) -> Self {
        Self { text, target: None }
    }

    pub fn room(address: &Address, name: &str) -> Self {
        Self::new(words::room(name), address.to(Page::Room, "", name))
    }

    pub fn job(scene: &Scene<'_>, address: &Address, namespace: &str, name: &str) -> Self {
        Self::new(&title(scene, namespace, name), address.to(Page::Job, namespace, name))
    }

    /// Links to the cluster's job. Returns plain text for a reservation, or for a job that the viewer may not see.
    pub fn cluster(scene: &Scene<'_>, address: &Address, cluster: &VirtualCluster) -> Self {
        let (namespace, name) = key(cluster);
        match (scene.viewer.sees(namespace), cluster.spec.job.is_some()) {
            (true, true) => Self::job(scene, address, namespace, name),
            (true, false) => {
                Self::plain(format!("{} (reservation)", title(scene, namespace, name)))
            }
            (false, true) => Self::plain("Another namespace's job".to_owned()),
            (false, false) => Self::plain("Another namespace's reservation".to_owned()),
        }
    }
}

fn title(scene: &Scene<'_>, namespace: &str, name: &str) -> String {
    match scene.viewer {
        Viewer::Everybody => format!("{namespace}/{name}"),
        Viewer::Namespace(_) => name.to_owned(),
    }
}

/// An object's namespace and name.
pub fn key(object: &impl kube::Resource) -> (&str, &str) {
    let ObjectMeta { namespace, name, .. } = object.meta();
    (namespace.as_deref().unwrap_or_default(), name.as_deref().unwrap_or_default())
}

impl Figure {
    pub fn new(value: String, meaning: &str) -> Self {
        Self { value, meaning: meaning.to_owned() }
    }
}

impl Pagination {
    /// Returns the requested page of `all`, or the last page if that is out of range. Also returns the controls, if there are
    /// several pages.
    pub fn of<'a, T>(all: &'a [T], size: usize, address: &Address) -> (&'a [T], Option<Self>) {
        let last = all.len().saturating_sub(1) / size;
        let part = address.part.min(last);
        let (from, until) = (part * size, all.len().min((part + 1) * size));
        let link = |part| Address { part, ..address.clone() }.link();
        let [first, end, total] = [from + 1, until, all.len()].map(words::number);
        let parts = Self {
            words: format!("{first} to {end} of {total}"),
            before: part.checked_sub(1).map(link),
            after: (part < last).then(|| link(part + 1)),
        };
        (&all[from..until], (last > 0).then_some(parts))
    }
}
