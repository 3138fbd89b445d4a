//! The values in a manifest, and its YAML.

use std::{
    error::Error,
    fmt::{Debug, Display},
    path::Component,
    str::FromStr,
};

use gleaner_crds::yaml;
use gleaner_files::{Digest, Name, Patterns};
use gleaner_protocol::api::Cursor;
use gleaner_sweep::{Axis, Grid};
use gleaner_units::{Bandwidth, Credits, Duration, HardwareAddress, Latency, Percent, Quantity};

use crate::{Read, any_of};

pub fn unit(bytes: &[u8]) -> Read {
    let kinds = [
        round_trip::<Bandwidth>,
        round_trip::<Credits>,
        round_trip::<Cursor>,
        round_trip::<Digest>,
        round_trip::<Duration>,
        round_trip::<HardwareAddress>,
        round_trip::<Latency>,
        round_trip::<Percent>,
        round_trip::<Quantity>,
    ];
    any_of(&kinds, bytes)
}

fn round_trip<T: FromStr<Err: Error + 'static> + Display + PartialEq + Debug>(
    bytes: &[u8],
) -> Read {
    let text = str::from_utf8(bytes)?;
    let value: T = text.parse()?;
    assert_eq!(value.to_string().parse().ok(), Some(value), "{text:?}");
    Ok(())
}

/// The input has a pattern on its first line, and then a path.
pub fn path(bytes: &[u8]) -> Read {
    let (pattern, path) = str::from_utf8(bytes)?.split_once('\n').ok_or("it has one line")?;
    let name = Name::new(path)?;
    assert!(name.as_path().components().all(|part| matches!(part, Component::Normal(_))));
    assert!(!name.to_string().contains(char::is_control));
    Patterns::new(&[pattern])?
        .matches(&name)
        .then_some(())
        .ok_or_else(|| "it does not match".into())
}

/// The input has `from`, `to` and `step`, one on each line.
pub fn range(bytes: &[u8]) -> Read {
    let numbers: [_; 3] = str::from_utf8(bytes)?
        .lines()
        .collect::<Vec<_>>()
        .try_into()
        .or(Err("it has not three lines"))?;
    let grid = Grid::new(vec![Axis::range("A", numbers)?])?;
    let number = |text: &str| text.trim().parse::<f64>().expect("it is a number");
    let [first, last] = [0, grid.size() - 1].map(|task| number(&grid.values(task)[0]));
    assert!(number(numbers[0]) <= first && first <= last && last <= number(numbers[1]));
    Ok(())
}

pub fn yaml(bytes: &[u8]) -> Read {
    for document in yaml::documents(str::from_utf8(bytes)?)? {
        let written = yaml::to_string(&document).expect("what was read can be written");
        assert_eq!(yaml::documents(&written).ok(), Some(vec![document]), "{written}");
    }
    Ok(())
}
