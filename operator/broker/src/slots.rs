//! How many ranks or tasks a job runs on each host.

use gleaner_crds::HarvestJobSpec;
use gleaner_units::Resources;

pub fn slots(spec: &HarvestJobSpec) -> u32 {
    let asked = spec.demand.checked_resources().unwrap_or_default();
    spec.slots_per_host.unwrap_or(whole_cpus(&asked).try_into().unwrap_or(1))
}

pub fn whole_cpus(resources: &Resources) -> u64 {
    resources.get("cpu").map_or(1, |cpu| cpu.whole().max(1))
}
