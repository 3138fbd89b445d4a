//! The stored charges, and their sums for `gleaner usage`.

use std::collections::BTreeMap;

use gleaner_protocol::api::{Usage, UsageBy, UsageQuery};
use gleaner_units::{Credits, Duration};
use serde::{Deserialize, Serialize};

/// One job's usage of one room in one month. That usage may be split over several entries.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    month: String,
    pub namespace: String,
    job: String,
    room: String,
    pub cpu_seconds: u64,
    pub lost_cpu_seconds: u64,
    pub credits: Credits,
}

impl Entry {
    /// Returns the entry for this job, room and month, adding it if there is none.
    /// `key` is the entry's namespace, job, room and month.
    pub fn find_or_add<'a>(entries: &'a mut Vec<Self>, key: [&str; 4]) -> &'a mut Self {
        let matches = |it: &Self| [&it.namespace, &it.job, &it.room, &it.month] == key;
        let place = entries.iter().rposition(matches).unwrap_or_else(|| {
            let [namespace, job, room, month] = key.map(str::to_owned);
            entries.push(Self { month, namespace, job, room, ..Self::default() });
            entries.len() - 1
        });
        &mut entries[place]
    }
}

#[derive(Clone)]
pub struct Report<'a> {
    /// The namespace to report on, or None for all namespaces.
    namespace: Option<&'a str>,
    query: &'a UsageQuery,
    sums: BTreeMap<String, Entry>,
}

impl<'a> Report<'a> {
    pub fn new(namespace: &'a str, query: &'a UsageQuery) -> Self {
        Self { namespace: (!query.all).then_some(namespace), query, sums: BTreeMap::new() }
    }

    pub fn add(&mut self, entries: Vec<Entry>) {
        for Entry { month, namespace, job, room, cpu_seconds, lost_cpu_seconds, credits } in entries
        {
            if self.namespace.is_some_and(|own| own != namespace)
                || self.query.month.as_ref().is_some_and(|asked| *asked != month)
            {
                continue;
            }
            let name = match self.query.by {
                UsageBy::Namespace => namespace,
                UsageBy::Job if self.query.all => format!("{namespace}/{job}"),
                UsageBy::Job => job,
                UsageBy::Room => room,
                UsageBy::Month => month,
            };
            let sum = self.sums.entry(name).or_default();
            sum.cpu_seconds += cpu_seconds;
            sum.lost_cpu_seconds += lost_cpu_seconds;
            sum.credits += credits;
        }
    }

    pub fn finish(self) -> Vec<Usage> {
        let hours = |seconds| (Duration::from_secs(seconds).as_hours() * 1000.0).round() / 1000.0;
        let row = |(name, sum): (String, Entry)| Usage {
            name,
            cpu_hours: hours(sum.cpu_seconds),
            lost_cpu_hours: hours(sum.lost_cpu_seconds),
            credits: sum.credits.as_number(),
        };
        self.sums.into_iter().map(row).collect()
    }
}
