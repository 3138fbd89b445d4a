//! The campus of stand-in desktops: their topology, their objects, and the desktops at which people log in.

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::Context;
use gleaner_crds::{HostPolicy, IdleHost, names};
use gleaner_e2e::stand_in::{Desktop, Identity, Runtime, StandIns, Template};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client,
    api::{ListParams, PostParams},
};
use serde_json::{from_value, json};

const ROOM: usize = 25;
const ROOMS_TO_A_BUILDING: usize = 10;

/// The site with nine tenths of the desktops. It is full, and all the waiting jobs wait for it.
pub const MAIN: &str = "main";
/// The site with the other desktops, which stays free for the jobs that measure the time to a grant.
pub const ANNEX: &str = "annex";

pub fn in_main(size: usize) -> usize {
    size / 10 * 9
}

/// Registers `size` stand-ins, and returns when all are idle and lent.
pub async fn join(
    client: &Client,
    size: usize,
    runtime: impl Runtime + 'static,
) -> anyhow::Result<StandIns> {
    let template = copy_of_a_real_desktop(client, Arc::new(runtime)).await?;
    Api::all(client.clone()).create(&PostParams::default(), &policy()?).await?;
    StandIns::join(client, template, (0..size).map(|index| identity(index, size))).await
}

/// The desktops that the class change takes, in the order of the logins: a fifth of the campus, in random rooms of the main site.
pub fn classes(pool: &StandIns) -> Vec<Arc<Desktop>> {
    let (size, mut random) = (pool.desktops.len(), fastrand::Rng::with_seed(1));
    let mut rooms: Vec<_> = pool.desktops[..in_main(size)].chunks(ROOM).collect();
    random.shuffle(&mut rooms);
    let mut desktops: Vec<_> = rooms.into_iter().flatten().take(size / 5).cloned().collect();
    random.shuffle(&mut desktops);
    desktops
}

fn identity(index: usize, size: usize) -> Identity {
    let room = index / ROOM;
    let octet = |number| u8::try_from(number).expect("there are at most 64,000 desktops");
    Identity {
        name: format!("pc-{index:05}"),
        // The lab has no route out, so these addresses reach nothing.
        address: Ipv4Addr::new(10, 80, octet(index / 250), octet(index % 250 + 1)),
        place: [
            ("gleaner.dev/site", if index < in_main(size) { MAIN } else { ANNEX }.to_owned()),
            ("gleaner.dev/building", format!("building-{}", room / ROOMS_TO_A_BUILDING)),
            ("gleaner.dev/room", format!("room-{room}")),
            ("gleaner.dev/switch", format!("switch-{room}")),
        ],
    }
}

async fn copy_of_a_real_desktop(
    client: &Client,
    runtime: Arc<dyn Runtime>,
) -> anyhow::Result<Template> {
    let (key, value) = names::AGENT_LABEL;
    let agents = ListParams::default().labels(&format!("{key}={value}"));
    let agent = Api::<Pod>::all(client.clone()).list(&agents).await?.items.pop();
    let host = Api::<IdleHost>::all(client.clone()).get("desk-1").await?;
    Ok(Template {
        node: Api::all(client.clone()).get("desk-1").await?,
        agent: agent.context("desk-1 has no agent")?,
        status: host.status.context("desk-1 has not reported")?,
        runtime,
    })
}

/// A policy that closes for an hour each day, so that every desktop has weeks of openings. The first closing is 12 hours away.
fn policy() -> serde_json::Result<HostPolicy> {
    let clock =
        |hours| (Timestamp::now() + SignedDuration::from_hours(hours)).strftime("%R").to_string();
    let sites = json!({"key": "gleaner.dev/site", "operator": "In", "values": [MAIN, ANNEX]});
    let spec = json!({
        "mode": "Lend", "priority": 10, "hostSelector": {"matchExpressions": [sites]},
        "timeZone": "UTC", "closed": [{"from": clock(12), "to": clock(13)}],
    });
    Ok(HostPolicy::new("crowd", from_value(spec)?))
}
