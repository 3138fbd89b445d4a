//! The supply side of the plan: the hosts, their classes, and their free time.

mod capacity;
mod classes;
mod hazards;
mod occupancy;
mod profile;
mod scope;
mod search_bounds;
mod timeline;

pub(crate) use capacity::Capacity;
pub(crate) use classes::{ClassId, Classes, Share, Shares, UplinkId, depth_of, kilobits, total};
pub(crate) use hazards::count_as_f64;
pub(crate) use occupancy::WAKE_STEP;
pub(crate) use profile::{Cursor, signed};
pub(crate) use scope::{Scope, ScopeId};
pub(crate) use search_bounds::Shape;
pub(crate) use timeline::{Booking, Claim, Loads, Timeline};
