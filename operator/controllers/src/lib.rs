//! The controllers of jobs, grants, desktops, calendars and accounts.

pub mod accounts;
pub mod allocation;
pub mod calendars;
pub mod config_maps;
pub mod desktops;
pub mod janitor;
pub mod job;
pub mod object_limit;
