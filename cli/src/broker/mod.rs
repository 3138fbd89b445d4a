//! The client of the operator's API. Each call carries a token that proves the caller's access to a namespace.

mod error;
mod tunnel;

use std::time::{Duration, Instant};

use anyhow::Context;
use bytes::Bytes;
pub use error::Error;
use gleaner_crds::{HarvestJob, names::BROKER_ANNOTATION};
use gleaner_protocol::api;
use http::{Method, Request, Response, StatusCode};
use k8s_openapi::{
    api::{
        authentication::v1::{TokenRequest, TokenRequestSpec},
        core::v1::ServiceAccount,
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Api, Client, CustomResourceExt, ResourceExt, api::PostParams, client::Body};
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;

use self::{error::refusal, tunnel::Tunnels};
use crate::connection::describe_error;

/// The shortest token lifetime that the API server allows.
const TOKEN_SECONDS: u16 = 600;

pub struct Broker {
    client: Client,
    tunnels: Tunnels,
    /// The namespace that the token is for.
    namespace: String,
    /// Gleaner's own namespace.
    system_namespace: String,
    token: Mutex<Option<(String, Instant)>>,
}

impl Broker {
    /// Finds the operator's Service. The chart names it in an annotation on the HarvestJob CRD, which every user may read.
    pub async fn find(client: Client) -> anyhow::Result<Self> {
        let definitions = Api::<CustomResourceDefinition>::all(client.clone());
        let definition =
            definitions.get_metadata_opt(HarvestJob::crd_name()).await.map_err(describe_error)?;
        let place =
            definition.as_ref().and_then(|found| found.annotations().get(BROKER_ANNOTATION));
        let (namespace, service) = place
            .and_then(|place| place.split_once('/'))
            .context("Gleaner is not installed in this cluster, though its CRDs are")?;
        let tunnels = Tunnels::new(client.clone(), namespace, service);
        let system_namespace = namespace.to_owned();
        let namespace = client.default_namespace().to_owned();
        Ok(Self { client, tunnels, namespace, system_namespace, token: Mutex::default() })
    }

    /// Switches to a token for Gleaner's own namespace, which only an administrator can get.
    pub fn into_admin(self) -> Self {
        Self { namespace: self.system_namespace.clone(), token: Mutex::default(), ..self }
    }

    /// Returns Gleaner's own namespace.
    pub fn system_namespace(&self) -> &str {
        &self.system_namespace
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub async fn get(&self, path: &str) -> Result<Response<Bytes>, Error> {
        self.call(Method::GET, path, Body::empty()).await
    }

    pub async fn get_json<T: DeserializeOwned>(&self, path: &str) -> anyhow::Result<T> {
        Ok(serde_json::from_slice(self.get(path).await?.body())?)
    }

    pub async fn post(&self, path: &str, body: Bytes) -> Result<Response<Bytes>, Error> {
        self.call(Method::POST, path, body.into()).await
    }

    async fn call(&self, method: Method, path: &str, body: Body) -> Result<Response<Bytes>, Error> {
        let request =
            Request::builder().method(method).uri(path).header(http::header::HOST, "gleaner");
        let request = request.header(api::TOKEN_HEADER, self.token().await?).body(body);
        let request = request.map_err(|error| Error::Refused(error.into()))?;
        let response = self.tunnels.send(request).await?;
        if response.status() == StatusCode::OK {
            Ok(response)
        } else {
            Err(refusal(response.status(), response.body()))
        }
    }

    /// Returns the token that proves the caller's access to the namespace. The token is renewed at half of its lifetime.
    async fn token(&self) -> Result<String, Error> {
        let mut cached = self.token.lock().await;
        let half_life = Duration::from_secs(u64::from(TOKEN_SECONDS / 2));
        if let Some((token, _)) = cached.as_ref().filter(|(_, made)| made.elapsed() < half_life) {
            return Ok(token.clone());
        }
        let spec = TokenRequestSpec {
            audiences: vec![api::AUDIENCE.to_owned()],
            expiration_seconds: Some(TOKEN_SECONDS.into()),
            bound_object_ref: None,
        };
        let accounts = Api::<ServiceAccount>::namespaced(self.client.clone(), &self.namespace);
        let (params, request) =
            (PostParams::default(), TokenRequest { spec, ..Default::default() });
        match accounts.create_token_request(api::SERVICE_ACCOUNT, &params, &request).await {
            Ok(granted) => {
                let token = granted.status.map(|status| status.token).unwrap_or_default();
                Ok(cached.insert((token, Instant::now())).0.clone())
            }
            Err(error @ kube::Error::Api(_)) => {
                let need =
                    format!("this command needs the role edit in the namespace {}", self.namespace);
                Err(Error::Refused(describe_error(error).context(need)))
            }
            Err(error) => Err(error.into()),
        }
    }
}
