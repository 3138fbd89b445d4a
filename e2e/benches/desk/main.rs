//! Measures how Gleaner affects the person at the desk, compared with HTCondor. docs/figures.md has the method.
//!
//! Arguments choose among the parts: idle, login, memory, hang, nice and keys.

mod blocked;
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
    if env::args().nth(1).is_some_and(|word| word == witness::ARGUMENT) {
        return witness::run();
    }
    gleaner_e2e::run_sections(&[
        ("idle", idle::footprint),
        ("login", login::to_frozen),
        ("memory", login::to_freed),
        ("blocked", blocked::give_back),
        ("hang", hang::to_stopped),
        ("nice", nice::slowdown),
        ("keys", keys::to_frozen),
    ]);
}
