//! Chooses the page for an address.

use crate::{
    address::{Address, Page},
    campus, jobs, network, plan,
    scene::Scene,
    totals,
};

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
