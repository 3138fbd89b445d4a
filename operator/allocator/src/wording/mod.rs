//! Turns the allocator's decisions into reasons and messages. No other module of this crate writes sentences.

pub mod decision;
pub mod hosts;
pub mod obstacle;
