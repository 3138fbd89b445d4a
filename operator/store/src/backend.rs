//! Where the store's objects are: in a directory, or in a bucket of an S3 service.

use std::{
    env,
    error::Error,
    io,
    path::{Path as FilePath, PathBuf},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use gleaner_protocol::store::S3Location;
use object_store::{
    Certificate, ClientOptions, ObjectMeta, ObjectStore, ObjectStoreExt, Result, RetryConfig,
    aws::AmazonS3Builder, local::LocalFileSystem, path::Path, prefix::PrefixStore,
};

pub const ID: &str = "ID";

/// The limit is short because callers do their own retries, and report the error in the meantime.
const RETRY_LIMIT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Backend {
    pub objects: Arc<dyn ObjectStore>,
    /// Set if the objects are files.
    pub directory: Option<PathBuf>,
    /// The directory or the `s3://` address, for messages.
    pub name: String,
}

pub struct S3Keys {
    pub id: String,
    pub secret: String,
}

impl Backend {
    /// `place` is a directory or `s3://BUCKET/PREFIX`. For S3, the endpoint and keys come from the usual `AWS_` variables.
    pub fn at(place: &FilePath) -> Result<Self> {
        let Some(rest) = place.to_str().and_then(|place| place.strip_prefix("s3://")) else {
            let files = LocalFileSystem::new_with_prefix(place)?;
            return Ok(Self {
                objects: Arc::new(files.with_fsync(true).with_automatic_cleanup(true)),
                directory: Some(place.to_owned()),
                name: place.display().to_string(),
            });
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let endpoint = env::var("AWS_ENDPOINT").ok();
        Self::in_bucket(AmazonS3Builder::from_env(), endpoint.as_deref(), bucket, prefix)
    }

    pub fn on_s3(location: &S3Location, keys: S3Keys) -> Result<Self> {
        let service = AmazonS3Builder::new()
            .with_region(&location.region)
            .with_access_key_id(keys.id)
            .with_secret_access_key(keys.secret);
        Self::in_bucket(service, location.endpoint.as_deref(), &location.bucket, &location.prefix)
    }

    fn in_bucket(
        mut service: AmazonS3Builder,
        endpoint: Option<&str>,
        bucket: &str,
        prefix: &str,
    ) -> Result<Self> {
        gleaner_protocol::tls::install_provider();
        if let Some(endpoint) = endpoint {
            service = service.with_endpoint(endpoint);
        }
        let is_plain = endpoint.is_some_and(|endpoint| endpoint.starts_with("http://"));
        // The container image has no root certificates.
        let mut options =
            ClientOptions::new().with_allow_http(is_plain).with_no_system_certificates(true);
        for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
            options = options.with_root_certificate(Certificate::from_der(root)?);
        }
        let retry = RetryConfig { retry_timeout: RETRY_LIMIT, ..RetryConfig::default() };
        let service = service.with_client_options(options).with_retry(retry);
        Ok(Self {
            objects: Arc::new(PrefixStore::new(service.with_bucket_name(bucket).build()?, prefix)),
            directory: None,
            name: format!("s3://{bucket}/{prefix}"),
        })
    }

    pub async fn read(&self, path: &Path) -> Result<Option<Bytes>> {
        match self.objects.get(path).await {
            Ok(object) => object.bytes().await.map(Some),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Returns the store's id, or None if it is missing or damaged.
    pub async fn id(&self) -> Result<Option<String>> {
        Ok(self
            .read_line(ID)
            .await?
            .filter(|id| id.len() == 32 && u128::from_str_radix(id, 16).is_ok()))
    }

    /// Reads an object that holds one line of text.
    pub async fn read_line(&self, name: &str) -> Result<Option<String>> {
        let bytes = self.read(&name.into()).await?;
        Ok(bytes.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned()))
    }

    pub async fn list(&self, folder: &Path) -> Result<Vec<ObjectMeta>> {
        self.objects.list(Some(folder)).try_collect().await
    }

    /// Removes objects, ignoring any that do not exist.
    pub async fn remove(&self, paths: Vec<Path>) -> Result<()> {
        let mut results = self.objects.delete_stream(stream::iter(paths).map(Ok).boxed());
        while let Some(result) = results.next().await {
            match result {
                Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Whether the error means that the store is full. S3 has no standard error for this, so each service uses its own.
pub fn is_full(error: &object_store::Error) -> bool {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    let mut causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    let text = error.to_string();
    causes.any(|cause| {
        cause
            .downcast_ref::<io::Error>()
            .is_some_and(|it| matches!(it.kind(), StorageFull | QuotaExceeded))
    }) || ["507 Insufficient Storage", "QuotaExceeded"].iter().any(|phrase| text.contains(phrase))
}
