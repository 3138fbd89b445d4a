//! Tests that need a real desktop: its agent, logind, kubelet, cgroups or images. `e2e/test lab` runs them.

#![cfg(test)]

mod exclusive;
mod shared;
#[path = "../common/stored_work.rs"]
mod stored_work;
