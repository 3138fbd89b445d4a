//! Reaching the cluster as kubectl does.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, ensure};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct Connection {
    /// The namespace, by default the context's
    #[arg(short, long, global = true)]
    namespace: Option<String>,
    /// The kubeconfig context, by default the current one
    #[arg(long, global = true)]
    context: Option<String>,
    /// The kubeconfig file, by default $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl Connection {
    pub async fn connect(&self) -> anyhow::Result<Client> {
        self.connect_for(None).await
    }

    /// For a manifest that may name a namespace of its own.
    pub async fn connect_for(&self, own: Option<&str>) -> anyhow::Result<Client> {
        if let Some((asked, own)) = self.namespace.as_deref().zip(own) {
            ensure!(asked == own, "the manifest is for the namespace {own}, and -n names {asked}");
        }
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let loading = async {
            anyhow::Ok(match (&self.kubeconfig, &self.context) {
                (Some(file), _) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
                }
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => Config::infer().await?,
            })
        };
        // These errors repeat their causes in their own words.
        let loaded = loading.await.map_err(|error| anyhow!("{error}"));
        let mut config = loaded.context("cannot use the kubeconfig")?;
        if let Some(namespace) = self.namespace.as_deref().or(own) {
            namespace.clone_into(&mut config.default_namespace);
        }
        // Left to itself, the client would retry in silence for minutes.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        config.read_timeout = Some(Duration::from_mins(1));
        Ok(config.try_into()?)
    }
}

/// The API server's own sentence, or the root of what kept it from answering.
pub fn plainly(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => anyhow!("{}", status.message),
        other => anyhow!("cannot reach the cluster: {}", anyhow::Error::from(other).root_cause()),
    }
}
