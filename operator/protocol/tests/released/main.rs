//! Launchers and command lines outlive an upgrade of the operator, so every message that a release has sent is kept,
//! as it was on the wire. `make released` adds today's.

#![cfg(test)]

mod messages;

use std::{env, fs, path::Path};

use bytes::BytesMut;
use ciborium::Value;
use gleaner_protocol::{
    VERSION, broker, check_version, files, shell, tasks,
    wire::{self, Codec},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio_util::codec::{Decoder, Encoder};

fn codec<In, Out>() -> Codec<In, Out> {
    Codec::up_to(files::LARGEST_MESSAGE)
}

fn recorded<T: DeserializeOwned>(path: &Path) -> Vec<T> {
    let mut bytes = BytesMut::from(&fs::read(path).unwrap_or_default()[..]);
    let next = || codec::<T, ()>().decode_eof(&mut bytes).transpose();
    std::iter::from_fn(next).collect::<Result<_, _>>().expect("a released message is read no more")
}

fn as_sent(message: &impl Serialize) -> Value {
    wire::decode(&wire::encode(message).unwrap()).unwrap()
}

/// An old peer passes over fields that it does not know, and needs all that it does.
fn has_all_of(new: &Value, old: &Value) -> bool {
    match (new, old) {
        (Value::Map(new), Value::Map(old)) => old
            .iter()
            .all(|(key, old)| new.iter().any(|(own, new)| own == key && has_all_of(new, old))),
        (Value::Array(new), Value::Array(old)) => {
            new.len() == old.len() && new.iter().zip(old).all(|(new, old)| has_all_of(new, old))
        }
        _ => new == old,
    }
}

fn hold<T: Serialize + DeserializeOwned>(name: &str, today: &[T]) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released");
    let path = |version: u32| folder.join(format!("{version}/{name}.cbor"));
    let known = recorded::<Value>(&path(VERSION));
    let news: Vec<_> = today.iter().map(as_sent).filter(|it| !known.contains(it)).collect();
    if env::var_os("RECORD_RELEASED").is_some() {
        let mut bytes = BytesMut::new();
        known.iter().chain(&news).for_each(|it| codec::<(), _>().encode(it, &mut bytes).unwrap());
        fs::write(path(VERSION), bytes).unwrap();
    } else {
        assert!(news.is_empty(), "run `make released` to record {news:?}");
    }
    for path in (1..=VERSION).filter(|&version| check_version(version).is_ok()).map(path) {
        for (old, read) in recorded::<Value>(&path).iter().zip(recorded::<T>(&path)) {
            assert!(has_all_of(&as_sent(&read), old), "{name} has lost a part of {old:?}");
        }
    }
}

#[test]
fn every_released_message_is_read_and_sent_as_it_was() {
    hold("from-launcher", &messages::from_launcher());
    hold("from-broker", &messages::from_broker());
    hold("request", &messages::requests());
    hold("reply", &messages::replies());
    hold("call", &messages::calls());
    hold("answer", &messages::answers());
    hold("from-worker", &messages::from_worker());
    hold("to-worker", &messages::to_worker());
}

/// Serde lists the variants when it refuses another.
fn has_every_variant<T: DeserializeOwned>(messages: &impl Serialize) {
    let refusal = wire::decode::<T>(&wire::encode(&"?").unwrap()).err().unwrap().to_string();
    let variants: Vec<_> = refusal.split('`').skip(3).step_by(2).collect();
    assert!(variants.len() > 1, "{refusal}");
    let sent = format!("{:?}", as_sent(messages));
    for variant in variants {
        assert!(sent.contains(&format!("Text({variant:?})")), "no message has {variant}");
    }
}

#[test]
fn there_is_a_message_of_every_kind() {
    let (stages, orders) = (messages::from_launcher(), messages::from_broker());
    has_every_variant::<broker::FromLauncher>(&stages);
    has_every_variant::<broker::Stage>(&stages);
    has_every_variant::<broker::Setback>(&stages);
    has_every_variant::<broker::Outcome>(&stages);
    has_every_variant::<broker::FromBroker>(&orders);
    has_every_variant::<broker::Order>(&orders);
    has_every_variant::<files::Request>(&messages::requests());
    has_every_variant::<files::UserRequest>(&messages::requests());
    has_every_variant::<files::HostRequest>(&messages::requests());
    has_every_variant::<files::Reply>(&messages::replies());
    has_every_variant::<files::ItemKind>(&messages::replies());
    has_every_variant::<shell::Call>(&messages::calls());
    has_every_variant::<shell::Keep>(&messages::calls());
    has_every_variant::<shell::CaptureStep>(&messages::calls());
    has_every_variant::<shell::Answer>(&messages::answers());
    has_every_variant::<tasks::FromWorker>(&messages::from_worker());
    has_every_variant::<tasks::Failure>(&messages::from_worker());
    has_every_variant::<tasks::ToWorker>(&messages::to_worker());
}
