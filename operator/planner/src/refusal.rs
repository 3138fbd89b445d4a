//! Why a request has no option, as data for the edge to put into words.

use gleaner_units::Quantity;

use crate::{
    Level, Request,
    pool::{Class, Pool},
};

/// The first of a request's demands that the pool cannot meet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// Fewer hosts are lent than it needs.
    TooFewLent { lent: usize },
    /// Too few of those are among those that it selects.
    TooFewSelected { selected: usize },
    /// Too few of those have enough of one resource.
    LacksResource { resource: String, asked: Quantity, having: usize, most: Quantity },
    /// Each resource is to be had, but too few hosts have all of them.
    LacksResources { having: usize },
    /// Enough hosts would do, but too few of any one architecture.
    MixedArchitectures { largest: usize },
    /// No one domain of the level holds enough suitable hosts.
    NoDomain { level: Level, largest: usize },
    /// Enough suitable hosts are never open together for long enough.
    NoWindow,
}

impl Refusal {
    pub(crate) fn explain(pool: &Pool<'_>, request: &Request) -> Self {
        let census = |test: &dyn Fn(&Class<'_>) -> bool| {
            let sizes = pool.classes.iter().map(|class| if test(class) { class.size } else { 0 });
            pool.topology.census(sizes.collect())
        };
        let is_lent = |class: &Class<'_>| !class.windows().is_empty();
        let is_selected = |class: &Class<'_>| is_lent(class) && class.is_in(request.selection);

        let lent = census(&is_lent).largest(None);
        if lent < request.hosts {
            return Self::TooFewLent { lent };
        }
        let selected = census(&is_selected).largest(None);
        if selected < request.hosts {
            return Self::TooFewSelected { selected };
        }
        for (resource, &asked) in &request.resources {
            let amount = |class: &Class<'_>| {
                let amounts = class.windows().iter().map(|window| window.amount_of(resource));
                amounts.max().filter(|_| is_selected(class))
            };
            let having = census(&|class| amount(class) >= Some(asked)).largest(None);
            if having < request.hosts {
                let most = pool.classes.iter().filter_map(amount).max().unwrap_or_default();
                return Self::LacksResource { resource: resource.clone(), asked, having, most };
            }
        }
        let is_suitable = |class: &Class<'_>| {
            is_selected(class) && class.windows().iter().any(|w| w.has(&request.resources))
        };
        let having = census(&is_suitable).largest(None);
        let of_one_architecture = |within| {
            let largest = |&architecture: &&str| {
                census(&|class| is_suitable(class) && class.offer.architecture == architecture)
                    .largest(within)
            };
            pool.architectures.iter().map(largest).max().unwrap_or(0)
        };
        match (of_one_architecture(None), request.within, of_one_architecture(request.within)) {
            _ if having < request.hosts => Self::LacksResources { having },
            (largest, ..) if largest < request.hosts => Self::MixedArchitectures { largest },
            (_, Some(level), largest) if largest < request.hosts => {
                Self::NoDomain { level, largest }
            }
            _ => Self::NoWindow,
        }
    }
}
