//! The AccessPolicies and the desktops' prices, worked out for the coming weeks.

pub mod horizon;
pub mod hours;
pub mod rules;
