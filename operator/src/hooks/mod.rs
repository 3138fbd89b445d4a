//! The commands that the chart's hooks run, each in its own pod.

pub mod trial;
pub mod withdrawal;
