//! The dashboard, which renders a [`Scene`] and an [`Address`] as a page of HTML. Rendering uses no I/O or clock.
//!
//! The pages have no scripts. Askama escapes all values in them.

mod address;
mod campus;
mod census;
mod frame;
mod jobs;
mod network;
mod plan;
mod scene;
pub mod service;
mod totals;
mod week;
mod words;

pub use address::Address;
use address::Page;
pub use census::{Census, Sleep};
pub use scene::{Desktop, Scene, Spent, Viewer};

pub fn render(scene: &Scene<'_>, address: &Address) -> Result<String, askama::Error> {
    match address.page {
        Page::Campus => campus::overview(scene, address),
        Page::Room => campus::room(scene, address),
        Page::Plan => plan::page(scene, address),
        Page::Jobs => jobs::list(scene, address),
        Page::Job => jobs::one(scene, address),
        Page::Network => network::page(scene, address),
        Page::Totals => totals::page(scene, address),
    }
}
