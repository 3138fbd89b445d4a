//! This process's connection to the API server, as the cluster's administrator.

use std::sync::LazyLock;

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use tokio::runtime::{Builder, Runtime};

use crate::cluster_path;

/// Runs a future to its end. The tasks that it spawns go on in the background.
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("it has threads")
    });
    RUNTIME.block_on(future)
}

/// The client of the cluster under test. It never reads `KUBECONFIG`, which may name a real cluster.
pub(crate) fn client() -> Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        block_on(connect()).unwrap_or_else(|cause| panic!("the lab is not up: {cause:#}"))
    });
    CLIENT.clone()
}

async fn connect() -> anyhow::Result<Client> {
    let file = Kubeconfig::read_from(cluster_path("admin/kubeconfig"))?;
    let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
    config.proxy_url = None;
    Ok(config.try_into()?)
}
