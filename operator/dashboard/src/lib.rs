//! The dashboard, which renders a [`Scene`] and an [`Address`] as a page of HTML. Rendering uses no I/O or clock.
//!
//! The pages have no scripts. Askama escapes all values in them.

mod address;
mod campus;
mod census;
mod desktop;
mod frame;
mod jobs;
mod network;
mod plan;
mod render;
mod scene;
pub mod service;
mod totals;
mod week;
mod words;

pub use address::Address;
pub use census::{Census, Sleep};
pub use desktop::Desktop;
pub use render::render;
pub use scene::{Scene, Spent, Viewer};
