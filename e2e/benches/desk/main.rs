//! What the person at the desk feels, beside HTCondor. docs/figures.md has the method.
//!
//! Arguments choose among the parts: idle, login, memory, hang, nice and keys.

mod hang;
mod idle;
mod keys;
mod login;
mod machine;
mod nice;
mod table;
mod witness;

use std::env;

fn main() {
    let chosen: Vec<_> = env::args().skip(1).filter(|word| word != "--bench").collect();
    if chosen == [witness::ARGUMENT] {
        return witness::run();
    }
    let parts: [(&str, fn()); 6] = [
        ("idle", idle::footprint),
        ("login", login::to_frozen),
        ("memory", login::to_freed),
        ("hang", hang::to_stopped),
        ("nice", nice::slowdown),
        ("keys", keys::to_frozen),
    ];
    for word in &chosen {
        assert!(parts.iter().any(|(name, _)| name == word), "there is no part {word:?}");
    }
    for (name, part) in parts {
        if chosen.is_empty() || chosen.iter().any(|word| word == name) {
            part();
        }
    }
}
