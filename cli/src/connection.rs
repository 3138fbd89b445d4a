//! Reaching the cluster as kubectl does.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};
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

/// With what comes before it, a cluster that is not there is given up within 5 s.
pub const PATIENCE: Duration = Duration::from_secs(4);

impl Connection {
    pub async fn connect(&self) -> anyhow::Result<Client> {
        self.connect_for(None).await
    }

    /// For a manifest that may name a namespace of its own.
    pub async fn connect_for(&self, own: Option<&str>) -> anyhow::Result<Client> {
        let (client, kinds) = self.survey(own).await?;
        ensure!(
            !kinds.is_empty(),
            "Gleaner is not installed in this cluster; is it the right context?"
        );
        Ok(client)
    }

    /// The one that `-n` names, or else a manifest's own.
    pub fn namespace<'a>(&'a self, own: Option<&'a str>) -> anyhow::Result<Option<&'a str>> {
        if let Some((asked, own)) = self.namespace.as_deref().zip(own) {
            ensure!(asked == own, "the manifest is for the namespace {own}, and -n names {asked}");
        }
        Ok(self.namespace.as_deref().or(own))
    }

    /// Sees that the cluster answers. Also gives the plurals of those of Gleaner's kinds that it has.
    pub async fn survey(&self, own: Option<&str>) -> anyhow::Result<(Client, Vec<String>)> {
        let config = self.config(own).await?;
        let server = config.cluster_url.to_string();
        let client = Client::try_from(config).context("no cluster: cannot use the kubeconfig")?;
        let silent = || format!("no cluster answers at {server}");
        let answer = timeout(PATIENCE, client.list_api_group_resources("gleaner.dev/v1")).await;
        let kinds = match answer
            .map_err(|_| anyhow!("nothing came in {PATIENCE:?}"))
            .with_context(silent)?
        {
            Ok(list) => list.resources.into_iter().map(|kind| kind.name).collect(),
            Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
            Err(error @ kube::Error::Api(_)) => return Err(plainly(error)),
            Err(error) => bail!("{}: {}", silent(), anyhow::Error::from(error).root_cause()),
        };
        Ok((client, kinds))
    }

    async fn config(&self, own: Option<&str>) -> anyhow::Result<Config> {
        let namespace = self.namespace(own)?;
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let loading = async {
            anyhow::Ok(match (&self.kubeconfig, &self.context) {
                (Some(file), _) => {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?
                }
                (None, Some(_)) => Config::from_kubeconfig(&options).await?,
                (None, None) => match Config::infer().await {
                    Ok(config) => config,
                    // Its words about a pod's own credentials would only confuse.
                    Err(_) => Config::from_kubeconfig(&options).await?,
                },
            })
        };
        // These errors repeat their causes in their own words.
        let loaded = loading.await.map_err(|error| anyhow!("{error}"));
        let mut config = loaded.context("no cluster: cannot use the kubeconfig")?;
        if let Some(namespace) = namespace {
            let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            ensure!(
                !namespace.is_empty() && namespace.chars().all(is_plain),
                "{namespace:?} is not a namespace's name"
            );
            namespace.clone_into(&mut config.default_namespace);
        }
        // Left to itself, the client would retry in silence for minutes.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        // A quiet watch or terminal has a sign of life once a minute.
        config.read_timeout = Some(Duration::from_secs(90));
        Ok(config)
    }
}

/// The API server's own sentence, or the root of what kept it from answering.
pub fn plainly(error: kube::Error) -> anyhow::Error {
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
        // An admission policy's own words follow its name and its binding's.
        kube::Error::Api(status) => {
            anyhow!(
                "{}",
                status.message.split_once("denied request: ").map_or(&*status.message, |it| it.1)
            )
        }
        other => anyhow!("cannot reach the cluster: {}", anyhow::Error::from(other).root_cause()),
    }
}
