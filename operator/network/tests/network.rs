//! Tests of the network model, on campuses whose true wiring is known.

#![cfg(test)]

use std::collections::BTreeMap;

use gleaner_network::{Attachment, Desktop, Layout, MOST_PEERS, Model, Reading, peers};
use gleaner_protocol::network::Entry;
use gleaner_units::{Bandwidth, Latency};

/// Each desktop's true room and port, and each room's uplink in Mbit/s and microseconds.
struct Campus {
    wiring: Vec<(usize, u64)>,
    uplinks: Vec<(u64, u64)>,
    desktops: Vec<Desktop>,
    layout: Layout,
}

/// Rooms of these sizes, with no labels, ports of 940M, and uplinks of 200M and 1 ms.
fn campus(sizes: &[usize]) -> Campus {
    let wiring: Vec<_> =
        sizes.iter().enumerate().flat_map(|(room, &size)| vec![(room, 940); size]).collect();
    let desktop = |index: usize| Desktop {
        name: format!("desk-{index}"),
        labels: vec![None; 3],
        address: Some(
            [10, 1, u8::try_from(index / 250).unwrap(), u8::try_from(index % 250).unwrap()].into(),
        ),
        subnet: Some("10.1.0.0/16".to_owned()),
        ..Desktop::default()
    };
    let levels = ["building", "room", "switch"].map(str::to_owned).into();
    Campus {
        desktops: (0..wiring.len()).map(desktop).collect(),
        wiring,
        uplinks: vec![(200, 1000); sizes.len()],
        layout: Layout { levels, room: 1, uplinks: BTreeMap::new(), is_measuring: true },
    }
}

impl Campus {
    fn labelled(mut self) -> Self {
        for (desktop, &(room, _)) in self.desktops.iter_mut().zip(&self.wiring) {
            desktop.labels = vec![Some("main".to_owned()), Some(format!("r{room}")), None];
        }
        self
    }

    /// Each reading is up to a twentieth too slow, and up to 100 microseconds too late.
    fn measure(&mut self) -> &mut Self {
        let mut noise = fastrand::Rng::with_seed(1);
        for (index, peers) in peers(&self.desktops).into_iter().enumerate() {
            let reading = |peer: usize| {
                let [(room, port), (other, its_port)] = [self.wiring[index], self.wiring[peer]];
                let crossed =
                    [room, other].map(|it| self.uplinks[it]).into_iter().filter(|_| room != other);
                let (megabits, micros) = crossed.fold((port.min(its_port), 150), |path, uplink| {
                    (path.0.min(uplink.0), path.1 + uplink.1)
                });
                Reading {
                    peer: format!("desk-{peer}"),
                    latency: Latency::from_micros(micros + noise.u64(..100)),
                    bandwidth: Some(
                        Bandwidth::from_megabits(megabits).percent(noise.u64(95..=100)),
                    ),
                }
            };
            self.desktops[index].readings = peers.into_iter().map(reading).collect();
        }
        self
    }

    fn model(&self) -> Model {
        Model::of(&self.desktops, &self.layout)
    }
}

fn rooms(model: &Model) -> Vec<(&str, usize)> {
    let rooms = model.outline.entries.iter().filter(|entry| entry.level.as_deref() == Some("room"));
    rooms.map(|entry| (&*entry.name, entry.hosts)).collect()
}

fn entry<'a>(model: &'a Model, name: &str) -> &'a Entry {
    model.outline.entries.iter().find(|entry| entry.name == name).unwrap()
}

fn notes(model: &Model) -> Vec<String> {
    let of = |entry: &Entry| {
        entry.notes.iter().map(|note| format!("{}: {note}", entry.name)).collect::<Vec<_>>()
    };
    model.outline.entries.iter().flat_map(of).collect()
}

#[test]
fn each_desktop_has_a_few_peers_that_have_it_and_a_newcomer_changes_only_theirs() {
    for mut campus in [campus(&[25; 400]), campus(&[25; 400]).labelled(), campus(&[2])] {
        let before = peers(&campus.desktops);
        for (index, own) in before.iter().enumerate() {
            assert!((1..=MOST_PEERS).contains(&own.len()) && !own.contains(&index));
            assert!(own.iter().all(|&peer| before[peer].contains(&index)));
        }
        campus.desktops.push(Desktop { name: "desk-77777".into(), ..campus.desktops[1].clone() });
        let changed = before.iter().zip(peers(&campus.desktops)).filter(|(old, new)| *old != new);
        assert!(changed.count() <= MOST_PEERS);
    }
}

#[test]
fn rooms_are_recovered_from_either_a_narrow_uplink_or_a_slow_one() {
    for uplink in [(200, 0), (1000, 1000), (200, 1000)] {
        let mut campus = campus(&[12, 30, 2]);
        campus.uplinks.fill(uplink);
        let model = campus.measure().model();
        assert_eq!(
            rooms(&model),
            [("near-desk-0", 12), ("near-desk-12", 30), ("near-desk-42", 2)],
            "{uplink:?}"
        );
        assert_eq!(entry(&model, "near-desk-0").within, "10.1.0.0/16");
        let seen = model.attachments["desk-12"].uplinks[1].unwrap().bandwidth.unwrap();
        let real = Bandwidth::from_megabits(uplink.0.min(940));
        assert!((real.percent(95)..=real).contains(&seen));
        assert_eq!(entry(&model, "near-desk-12").is_at_least, uplink.0 > 940);
        assert_eq!(notes(&model), [""; 0]);
    }
}

#[test]
fn a_slow_port_is_named_and_stays_in_its_room() {
    let mut campus = campus(&[8, 8]);
    campus.wiring[3].1 = 94;
    let model = campus.measure().model();
    assert_eq!(rooms(&model), [("near-desk-0", 8), ("near-desk-8", 8)]);
    assert!(
        matches!(&notes(&model)[..], [note] if note.starts_with("desk-3: Slow port: 9")),
        "{:?}",
        notes(&model)
    );
    assert!(model.attachments["desk-3"].is_slow);
}

#[test]
fn a_slow_port_does_not_narrow_the_uplink_of_a_small_switch_or_of_its_neighbour() {
    let mut campus = campus(&[4, 2]).labelled();
    campus.wiring[1].1 = 94;
    for (index, desktop) in campus.desktops.iter_mut().enumerate() {
        desktop.labels[2] = Some(format!("s{}", index / 2));
    }
    let model = campus.measure().model();
    assert!(entry(&model, "s0").is_at_least && entry(&model, "s1").is_at_least);
    assert!(
        model.attachments["desk-0"].uplinks[2].unwrap().bandwidth
            > Some(Bandwidth::from_megabits(800))
    );
}

#[test]
fn a_card_that_has_fallen_back_is_named_with_no_measuring() {
    let mut campus = campus(&[4]).labelled();
    campus.layout.is_measuring = false;
    for (index, desktop) in campus.desktops.iter_mut().enumerate() {
        desktop.link_speed = Some(Bandwidth::from_megabits(if index == 2 { 100 } else { 1000 }));
    }
    assert_eq!(notes(&campus.model()), ["desk-2: Slow port: 100M, while its neighbours have 1G."]);
}

#[test]
fn a_wrong_label_is_named_and_does_not_widen_the_uplink() {
    let mut campus = campus(&[6, 6]).labelled();
    campus.wiring[5].0 = 1;
    let model = campus.measure().model();
    assert!(
        matches!(&notes(&model)[..], [note] if note.starts_with("desk-5: Label contradicted")),
        "{:?}",
        notes(&model)
    );
    assert!(["190M", "200M"].contains(&&*entry(&model, "r0").uplink_in_words()));
    assert!(model.attachments["desk-5"].port.latency > Some(Latency::from_micros(2000)));
}

#[test]
fn a_declared_uplink_counts_unless_less_is_measured() {
    let mut campus = campus(&[6, 6, 6]).labelled();
    campus.uplinks = vec![(10_000, 0), (10_000, 0), (100, 0)];
    let declared = ["main/r0", "main/r2", "main/typo"];
    campus.layout.uplinks =
        declared.map(|path| (path.to_owned(), Bandwidth::from_megabits(10_000))).into();
    assert_eq!(entry(&campus.model(), "r2").uplink_in_words(), "10G");
    let model = campus.measure().model();
    assert_eq!(entry(&model, "r0").uplink_in_words(), "10G");
    assert!(entry(&model, "r1").is_at_least);
    assert_eq!(notes(&model), ["r2: Its uplink is declared as 10G, but carries less."]);
    assert_eq!(model.outline.strays, ["main/typo"]);
}

#[test]
fn two_far_rooms_are_farther_from_each_other_than_from_the_rest() {
    let mut campus = campus(&[10; 4]).labelled();
    campus.uplinks = vec![(1000, 0), (1000, 0), (1000, 2000), (1000, 2000)];
    let model = campus.measure().model();
    let micros =
        |name: &str| model.attachments[name].uplinks[1].unwrap().latency.unwrap().as_micros();
    assert!(
        micros("desk-0") < 400 && micros("desk-39") > 4000,
        "{} {}",
        micros("desk-0"),
        micros("desk-39")
    );
}

#[test]
fn what_cannot_be_true_is_ignored_and_named() {
    let mut campus = campus(&[6]);
    campus.measure();
    campus.desktops[0].readings[0].bandwidth = Some(Bandwidth::from_megabits(9_000_000));
    campus.desktops[0].readings[1].latency = Latency::from_micros(0);
    campus.desktops[1].subnet = Some("192.168.0.0/24".to_owned());
    campus.desktops[2].subnet = Some("<nonsense>".to_owned());
    campus.desktops[3].readings.clear();
    let model = campus.model();
    assert_eq!(notes(&model).iter().filter(|note| note.contains("Ignored")).count(), 3);
    assert!(model.attachments["desk-0"].port.bandwidth <= Some(Bandwidth::from_megabits(940)));
    assert_eq!(model.attachments["desk-3"].port.bandwidth, None);
}

#[test]
fn a_desktop_whose_only_roommate_denies_it_is_judged_by_its_way_to_the_others() {
    let mut campus = campus(&[8, 2]);
    campus.measure().desktops[9].readings.clear();
    let port = campus.model().attachments["desk-8"].port;
    assert!(
        port.bandwidth <= Some(Bandwidth::from_megabits(200))
            && port.latency > Some(Latency::from_micros(2000))
    );
}

#[test]
fn a_liar_moves_no_other_desktop() {
    let mut dice = fastrand::Rng::with_seed(2);
    for round in 0..300 {
        let mut campus = campus(&[8, 8, 8]);
        if round % 2 == 0 {
            campus = campus.labelled();
        }
        let truth = campus.measure().model();
        // The lying desktop is never a room's first, because the room is named after its first desktop.
        let liar = dice.usize(..3) * 8 + dice.usize(1..8);
        let lie = |peer| Reading {
            peer: format!("desk-{peer}"),
            latency: Latency::from_micros(10_u64.pow(dice.u32(..7))),
            bandwidth: Some(Bandwidth::from_megabits(10_u64.pow(dice.u32(..6)))),
        };
        campus.desktops[liar].readings = (0..24).map(lie).collect();
        campus.desktops[liar].subnet =
            dice.choice(["10.1.0.0/16", "10.0.0.0/8"]).map(str::to_owned);
        campus.desktops[liar].link_speed =
            Some(Bandwidth::from_megabits(10_u64.pow(dice.u32(..6))));
        for (name, own) in
            campus.model().attachments.iter().filter(|(name, _)| **name != format!("desk-{liar}"))
        {
            let Attachment { place, port, is_slow, uplinks, .. } = &truth.attachments[name];
            assert_eq!(
                (&own.place, own.port, own.is_slow),
                (place, *port, *is_slow),
                "{name} in round {round}"
            );
            let [seen, real] = [&own.uplinks, uplinks].map(|it| it[1].unwrap().bandwidth.unwrap());
            assert!(
                (real.percent(95)..=real.percent(105)).contains(&seen),
                "{name} in round {round}"
            );
        }
    }
}
