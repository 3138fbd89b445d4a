//! The dashboard: from a [`Scene`] and an [`Address`] to a page of HTML, with no I/O or clock.
//!
//! The pages have no scripts. Askama escapes all that goes into them.

mod address;
mod campus;
mod census;
mod frame;
mod jobs;
mod network;
mod plan;
mod scene;
mod totals;
mod week;
mod words;

pub use address::Address;
use address::Page;
pub use census::{Census, Sleep};
pub use scene::{Desktop, PastAttempt, Scene, Spent, Viewer};

/// What a browser is to be told with each page.
pub const HEADERS: [(&str, &str); 4] = [
    ("content-type", "text/html; charset=utf-8"),
    ("content-security-policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:"),
    ("x-content-type-options", "nosniff"),
    ("cache-control", "no-store"),
];

/// With an error in a page's place: a screen on a wall has to outlast it.
pub const TRY_AGAIN: [(&str, &str); 1] = [("refresh", "5")];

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
