//! The cluster in the planner's terms, and the planner's decisions in the cluster's.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use gleaner_crds::{Card, Grant, VirtualCluster};
use gleaner_planner::{
    Decision, Holding, HostId, Offer, Refusal, Request, SelectionId, Situation, Span, Speed, Window,
};
use gleaner_units::Instant;
use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;

use super::{
    lending::{Lending, Loan, Withheld},
    standing::{Answer, Ask, next_serial},
    wish::Wish,
};
use crate::{clock::time, settings::LevelLabel, words::count};

pub struct Snapshot<'a> {
    pub situation: Situation,
    levels: &'a [LevelLabel],
    /// The desktop of each offer.
    nodes: Vec<(Arc<Node>, Card)>,
    ids: HashMap<String, HostId>,
    selections: BTreeMap<Wish<'a>, SelectionId>,
    withheld: BTreeMap<Withheld, usize>,
}

impl<'a> Snapshot<'a> {
    pub fn new(
        now: Instant,
        levels: &'a [LevelLabel],
        desktops: impl Iterator<Item = (Arc<Node>, Lending)>,
    ) -> Self {
        let (mut offers, mut nodes, mut withheld) = (Vec::new(), Vec::new(), BTreeMap::new());
        for (node, lending) in desktops {
            match lending {
                Err(why) => *withheld.entry(why).or_default() += 1,
                Ok(Loan { capacity, until, card }) => {
                    let place = levels.iter().map(|level| node.labels().get(&level.label).cloned());
                    offers.push(Offer {
                        place: place.collect(),
                        architecture: card.architecture.clone(),
                        speed: card.gflops.map(Speed::from_gflops).unwrap_or_default(),
                        windows: vec![Window { span: Span { from: now, until }, capacity }],
                    });
                    nodes.push((node, card));
                }
            }
        }
        let ids =
            nodes.iter().enumerate().map(|(id, (node, _))| (node.name_any(), HostId(id))).collect();
        let (selections, holdings, requests) = Default::default();
        let situation = Situation { now, offers, selections, holdings, requests };
        Self { situation, levels, nodes, ids, selections: BTreeMap::new(), withheld }
    }

    pub fn hold(&mut self, host: &str, until: Instant) {
        self.situation.holdings.extend(self.ids.get(host).map(|&host| Holding { host, until }));
    }

    pub fn ask(&mut self, Ask { hosts, resources, duration, wish, within }: Ask<'a>) {
        let selection = *self.selections.entry(wish).or_insert_with(|| {
            let matching = (0..self.nodes.len())
                .filter(|&id| wish.admits(&self.nodes[id].0, &self.nodes[id].1));
            self.situation.selections.push(matching.map(HostId).collect());
            SelectionId(self.situation.selections.len() - 1)
        });
        self.situation.requests.push(Request { hosts, resources, duration, selection, within });
    }

    pub fn answer(&self, cluster: &VirtualCluster, decision: Decision) -> Answer {
        let needs = count(cluster.spec.demand.hosts as usize, "host");
        let (reason, message) = match decision {
            Decision::Grant { hosts, until } => {
                return Answer::Granted(Grant {
                    serial: next_serial(cluster),
                    host_names: hosts.iter().map(|host| self.nodes[host.0].0.name_any()).collect(),
                    ends_at: time(until),
                });
            }
            // It says nothing that shifts, since every shift would be a write for every waiting job.
            Decision::Wait { .. } => ("Queued", format!("Waiting its turn for {needs}.")),
            Decision::Refuse(refusal) => {
                let (reason, lack) =
                    self.explain(refusal, Wish::of(&cluster.spec.demand.placement));
                (reason, format!("Needs {needs}{lack}.{}", self.not_lent()))
            }
        };
        Answer::Waiting { reason, message }
    }

    fn explain(&self, refusal: Refusal, wish: Wish<'_>) -> (&'static str, String) {
        let lent = |number| match number {
            0 => "no lent desktop".to_owned(),
            _ => format!("only {}", count(number, "lent desktop")),
        };
        let has = |number| if number > 1 { "have" } else { "has" };
        match refusal {
            Refusal::TooFewLent { lent: 0 } => ("NoDesktopLent", ", but no desktop is lent".into()),
            Refusal::TooFewLent { lent } => {
                ("PoolTooSmall", format!(", but the pool lends only {}", count(lent, "desktop")))
            }
            Refusal::TooFewSelected { selected } => {
                ("TooFewMatch", format!(", but its {} {}", wish.words(), lent(selected)))
            }
            Refusal::LacksResource { resource, asked, having, most } => {
                let most =
                    if having == 0 { format!("; the most is {most}") } else { String::new() };
                let lack = format!("{} {} that{most}", lent(having), has(having));
                ("LacksResources", format!(" with {resource}: {asked}, but {lack}"))
            }
            Refusal::LacksResources { having } => {
                let lack = format!("{} {} all of its resources", lent(having), has(having));
                ("LacksResources", format!(", but {lack}"))
            }
            Refusal::MixedArchitectures { largest } => {
                let lack = format!("at most {largest} that would do share an architecture");
                ("MixedArchitectures", format!(", but {lack}"))
            }
            Refusal::NoDomain { level, largest } => {
                let LevelLabel { name, label } = &self.levels[level.0];
                let lack = match largest {
                    0 => format!("no suitable desktop has the label {label}"),
                    _ => format!("no {name} has more than {largest} that would do"),
                };
                ("NoDomainFits", format!(" within one {name}, but {lack}"))
            }
            Refusal::NoWindow => {
                ("NoWindow", ", but too few stay open for its walltime and its start".into())
            }
        }
    }

    fn not_lent(&self) -> String {
        let groups = self.withheld.iter().map(|(why, number)| format!("{number} {}", why.words()));
        match groups.collect::<Vec<_>>().join(", ") {
            groups if groups.is_empty() => groups,
            groups => format!(" Not lent: {groups}."),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::allocator::standing::Standing;

    /// The answer to `spec` where desktops a and b are lent in rooms of their names, and c is in use.
    fn answer(spec: &Value) -> Answer {
        let levels = ["room=room".parse().unwrap(), "switch=switch".parse().unwrap()];
        let lent = |gflops, feature: &str| {
            let card = Card {
                gflops: Some(gflops),
                cpu_features: vec![feature.into()],
                ..Card::default()
            };
            let capacity = [("cpu".to_owned(), "4".parse().unwrap())].into();
            Ok(Loan { capacity, until: Instant::from_unix(7200), card })
        };
        let desktops =
            [("a", lent(10.0, "avx")), ("b", lent(20.0, "sse4_2")), ("c", Err(Withheld::InUse))];
        let node = |name| from_value(json!({"metadata": {"name": name, "labels": {"room": name}}}));
        let desktops = desktops.map(|(name, lending)| (Arc::new(node(name).unwrap()), lending));
        let now = Instant::from_unix(0);

        let cluster = VirtualCluster::new("x", from_value(spec.clone()).unwrap());
        let mut snapshot = Snapshot::new(now, &levels, desktops.into_iter());
        let Standing::Asks(ask) = Standing::of(&cluster, &levels, now) else { panic!("{spec}") };
        snapshot.ask(ask);
        snapshot.answer(&cluster, gleaner_planner::plan(&snapshot.situation).remove(0))
    }

    fn in_room(room: &str) -> Value {
        json!({"placement": {"hostSelector": {"matchLabels": {"room": room}}}})
    }

    #[test]
    fn a_grant_names_the_selected_host_and_its_end() {
        let grant = Grant {
            serial: 1,
            host_names: vec!["b".into()],
            ends_at: time(Instant::from_unix(3600)),
        };
        let wishes = [json!({"minGflops": 20}), json!({"cpuFeatures": ["SSE4.2"]})];
        for spec in wishes.map(|wish| json!({"placement": wish})).into_iter().chain([in_room("b")])
        {
            assert_eq!(answer(&spec), Answer::Granted(grant.clone()));
        }
    }

    #[test]
    fn a_refusal_says_what_is_missing() {
        let cases = [
            (json!({"hosts": 3}), "3 hosts, but the pool lends only 2 desktops"),
            (
                json!({"walltime": "3h"}),
                "1 host, but too few stay open for its walltime and its start",
            ),
            (
                json!({"placement": {"minGflops": 10.5, "cpuFeatures": ["avx"]}}),
                "1 host, but its cpuFeatures and minGflops match no lent desktop",
            ),
            (in_room("c"), "1 host, but its hostSelector matches no lent desktop"),
            (
                json!({"resources": {"cpu": 8}}),
                "1 host with cpu: 8, but no lent desktop has that; the most is 4",
            ),
            (
                json!({"hosts": 2, "placement": {"within": "room"}}),
                "2 hosts within one room, but no room has more than 1 that would do",
            ),
            (
                json!({"placement": {"within": "switch"}}),
                "1 host within one switch, but no suitable desktop has the label switch",
            ),
        ];
        for (spec, needs) in cases {
            let Answer::Waiting { message, .. } = answer(&spec) else { panic!("{spec}") };
            assert_eq!(message, format!("Needs {needs}. Not lent: 1 in use."));
        }
    }
}
