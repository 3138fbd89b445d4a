//! Identifies the requested page. The address is entirely in the query string, so the dashboard works under any path.

use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Address {
    pub(crate) page: Page,
    pub(crate) namespace: String,
    /// The name of a room or a job.
    pub(crate) name: String,
    /// The page number within a long list, from 0.
    pub(crate) part: usize,
    /// Whether the plan shows a week instead of a day.
    pub(crate) week: bool,
    /// Whether automatic reloading is off.
    pub(crate) paused: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Page {
    #[default]
    Campus,
    Room,
    Plan,
    Jobs,
    Job,
    Network,
    Totals,
}

impl Address {
    /// The namespace and the name, if this is a job's page.
    pub fn job(&self) -> Option<(&str, &str)> {
        (self.page == Page::Job).then_some((&self.namespace, &self.name))
    }

    /// Whether the page shows what has been spent.
    pub fn has_totals(&self) -> bool {
        matches!(self.page, Page::Campus | Page::Totals)
    }

    pub(crate) fn to(&self, page: Page, namespace: &str, name: &str) -> String {
        let (namespace, name) = (namespace.to_owned(), name.to_owned());
        Self { page, namespace, name, paused: self.paused, ..Self::default() }.link()
    }

    pub(crate) fn link(&self) -> String {
        let encoded = |text: &str| {
            askama::filters::urlencode_strict(text).map(|it| it.to_string()).unwrap_or_default()
        };
        let fields = [
            Some(format!("?page={:?}", self.page).to_lowercase()),
            (!self.namespace.is_empty()).then(|| format!("namespace={}", encoded(&self.namespace))),
            (!self.name.is_empty()).then(|| format!("name={}", encoded(&self.name))),
            (self.part > 0).then(|| format!("part={}", self.part)),
            self.week.then(|| "week=true".to_owned()),
            self.paused.then(|| "paused=true".to_owned()),
        ];
        fields.into_iter().flatten().collect::<Vec<_>>().join("&")
    }
}
