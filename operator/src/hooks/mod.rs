//! What the chart's hooks run, each in a pod of its own.

pub mod trial;
pub mod withdrawal;
