//! The files that could not be kept, summed up for a message.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

/// How many of the files the message names.
const MOST_NAMED: usize = 3;
/// A longer name is shown with its middle cut out.
const LONGEST_SHOWN: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LeftOut {
    count: usize,
    /// The first names, each with its cause.
    named: Vec<(String, String)>,
}

impl LeftOut {
    pub fn add(&mut self, name: impl Display, cause: impl Display) {
        self.count += 1;
        if self.named.len() < MOST_NAMED {
            self.named.push((shortened(&name.to_string()), cause.to_string()));
        }
    }

    pub fn extend(&mut self, other: &Self) {
        self.count += other.count;
        self.named.extend(other.named.iter().cloned());
        self.named.truncate(MOST_NAMED);
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }
}

fn shortened(name: &str) -> String {
    if name.len() <= LONGEST_SHOWN {
        return name.to_owned();
    }
    let start = &name[..name.floor_char_boundary(LONGEST_SHOWN / 2)];
    format!("{start}…{}", &name[name.ceil_char_boundary(name.len() - LONGEST_SHOWN / 2)..])
}

/// Reads like `"a", "b", "c" and 2 more were left out: the cause of the first`.
impl Display for LeftOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.named.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        f.write_str(&names.join(", "))?;
        if self.count > names.len() {
            write!(f, " and {} more", self.count - names.len())?;
        }
        let cause = self.named.first().map_or("", |(_, cause)| cause);
        write!(f, " {} left out: {cause}", if self.count == 1 { "was" } else { "were" })
    }
}
