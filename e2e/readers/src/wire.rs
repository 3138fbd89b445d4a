//! What launchers, agents, the broker and the command line send each other.

use std::path::Component;

use futures::FutureExt;
use gleaner_files::{Entry, Name, Parcel, Tree, parcels};
use gleaner_protocol::{
    broker, files, probe, shell, tasks,
    wire::{self, Codec},
};
use gleaner_sweep::RunRecord;
use serde::{Serialize, de::DeserializeOwned};
use tokio_util::codec::Decoder;

use crate::{Read, any_of};

pub fn message(bytes: &[u8]) -> Read {
    let kinds = [
        round_trip::<broker::FromBroker>,
        round_trip::<broker::FromLauncher>,
        round_trip::<files::Reply>,
        round_trip::<files::Request>,
        round_trip::<shell::Answer>,
        round_trip::<shell::Call>,
        round_trip::<tasks::FromWorker>,
        round_trip::<tasks::ToWorker>,
    ];
    any_of(&kinds, bytes)
}

fn round_trip<T: Serialize + DeserializeOwned>(bytes: &[u8]) -> Read {
    let (mut codec, mut stream) = (Codec::<T, ()>::up_to(files::LARGEST_MESSAGE), bytes.into());
    let encode = |message: T| wire::encode(&message).expect("what was read can be passed on");
    while let Some(message) = codec.decode_eof(&mut stream)? {
        let written = encode(message);
        assert_eq!(wire::decode(&written).map(encode).ok(), Some(written));
    }
    Ok(())
}

pub fn pack(bytes: &[u8]) -> Read {
    for parcel in parcels::<RunRecord>(bytes) {
        let Parcel(_, _, bundle) = parcel?;
        bundle.is_whole().then_some(()).ok_or("it is not whole")?;
        for (name, file) in bundle.0.files() {
            assert_eq!(bundle.read(name).len() as u64, file.size);
        }
    }
    Ok(())
}

/// An agent that answers a probe may send only an echo of the peer's bytes, and the data of at most one bandwidth test.
pub fn probe(bytes: &[u8]) -> Read {
    let mut sent = Vec::new();
    let mut visit = tokio::io::join(bytes, &mut sent);
    let answer = tokio::task::unconstrained(probe::answer(&mut visit, "desk", || true));
    let answered = answer.now_or_never().expect("nothing here waits");
    let words = sent.len() % usize::try_from(probe::MOST_BYTES)?;
    assert!(sent.len() as u64 <= probe::MOST_BYTES + probe::SESSION_BYTES);
    assert!(sent.is_empty() || bytes.starts_with(&[b"\x04desk", &sent[..words]].concat()));
    answered?;
    (!sent.is_empty()).then_some(()).ok_or("it is for another desktop".into())
}

/// No name or link in a tree that passes its check may lead outside the tree.
pub fn tree(bytes: &[u8]) -> Read {
    let tree: Tree = wire::decode(bytes)?;
    tree.check()?;
    for (name, entry) in tree.iter() {
        assert!(name.as_path().components().all(|part| matches!(part, Component::Normal(_))));
        assert!(name.folders().all(|folder| tree.get(&folder).is_none_or(Entry::is_folder)));
        if let Entry::Link { target } = entry {
            let ups = target.split(|&byte| byte == b'/').filter(|part| part == b"..").count();
            assert!(ups <= name.folders().count() && !target.starts_with(b"/"));
        }
    }
    let (top, inner) = (Name::default(), Name::new("inner").expect("it is a plain name"));
    assert_eq!(tree.copied(&top, &inner)?.copied(&inner, &top), Ok(tree));
    Ok(())
}
