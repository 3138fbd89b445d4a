//! Connects to the cluster as kubectl does.

use std::{fmt::Debug, path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use kube::{
    Api, Client, Config, Resource,
    config::{KubeConfigOptions, Kubeconfig},
    core::NamespaceResourceScope,
};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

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

/// How long to wait for the API server. Including start-up, an unreachable cluster is reported within 5 s.
pub const API_TIMEOUT: Duration = Duration::from_secs(4);

impl Connection {
    pub async fn connect(&self) -> anyhow::Result<Client> {
        self.connect_for(None).await
    }

    /// Like [`Self::connect`], for a manifest that may name its own namespace.
    pub async fn connect_for(&self, manifest_namespace: Option<&str>) -> anyhow::Result<Client> {
        let (client, kinds) = self.discover(manifest_namespace).await?;
        ensure!(
            !kinds.is_empty(),
            "Gleaner is not installed in this cluster; is it the right context?"
        );
        Ok(client)
    }

    /// Returns the namespace from `-n`, or else from the manifest. Fails if the two differ.
    pub fn namespace<'a>(
        &'a self,
        manifest_namespace: Option<&'a str>,
    ) -> anyhow::Result<Option<&'a str>> {
        match (self.namespace.as_deref(), manifest_namespace) {
            (Some(asked), Some(own)) if asked != own => {
                bail!("the manifest is for the namespace {own}, but -n says {asked}")
            }
            (asked, own) => Ok(asked.or(own)),
        }
    }

    /// Checks that the cluster responds. Returns a client, and the names of the Gleaner resources that the cluster serves.
    pub async fn discover(
        &self,
        manifest_namespace: Option<&str>,
    ) -> anyhow::Result<(Client, Vec<String>)> {
        let config = self.config(manifest_namespace).await?;
        let server = config.cluster_url.to_string();
        let client = Client::try_from(config).context("no cluster: cannot use the kubeconfig")?;
        let silent = || format!("no cluster answers at {server}");
        let answer = timeout(API_TIMEOUT, client.list_api_group_resources("gleaner.dev/v1")).await;
        let kinds = match answer
            .map_err(|_| anyhow!("timed out after {API_TIMEOUT:?}"))
            .with_context(silent)?
        {
            Ok(list) => list.resources.into_iter().map(|kind| kind.name).collect(),
            Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
            Err(error @ kube::Error::Api(_)) => return Err(describe_error(error)),
            Err(error) => bail!("{}: {}", silent(), anyhow::Error::from(error).root_cause()),
        };
        Ok((client, kinds))
    }

    async fn config(&self, manifest_namespace: Option<&str>) -> anyhow::Result<Config> {
        let namespace = self.namespace(manifest_namespace)?;
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let loading = async {
            anyhow::Ok(match (&self.kubeconfig, &self.context) {
                (Some(file), _) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
                }
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => match Config::infer().await {
                    Ok(config) => config,
                    // The error from `infer` also mentions in-cluster credentials, which would only confuse.
                    Err(_) => Config::from_kubeconfig(&options).await?,
                },
            })
        };
        // These errors already include their causes in their messages, so drop the chain.
        let loaded = loading.await.map_err(|error| anyhow!("{error}"));
        let mut config = loaded.context("no cluster: cannot use the kubeconfig")?;
        if let Some(namespace) = namespace {
            let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            let is_valid = !namespace.is_empty() && namespace.chars().all(is_plain);
            ensure!(is_valid, "{namespace:?} is not a valid namespace name");
            namespace.clone_into(&mut config.default_namespace);
        }
        // By default, the client would retry silently for minutes.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        // Even a quiet watch or terminal receives something once a minute.
        config.read_timeout = Some(Duration::from_secs(90));
        Ok(config)
    }
}

/// Turns a kube error into the API server's own message, or into the root cause of a failed connection.
pub fn describe_error(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.code == 401 => {
            anyhow!(
                "no rights: the cluster does not accept your credentials, which may have expired"
            )
        }
        kube::Error::Api(status)
            if status.is_forbidden() && status.message.contains(" cannot ") =>
        {
            anyhow!("no rights: {}", status.message)
        }
        // An admission policy's message comes after the names of the policy and its binding.
        kube::Error::Api(status) => {
            let message = status.message.split_once("denied request: ");
            anyhow!("{}", message.map_or(&*status.message, |it| it.1))
        }
        other => anyhow!("cannot reach the cluster: {}", anyhow::Error::from(other).root_cause()),
    }
}

/// Returns the object with this name in the user's namespace, if there is one.
pub async fn get_opt<K>(client: &Client, name: &str) -> anyhow::Result<Option<K>>
where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned,
{
    Api::default_namespaced(client.clone()).get_opt(name).await.map_err(describe_error)
}
