//! Where the store's objects are: in a directory, or in a bucket of an S3 service.

use std::{env, error::Error, io, path::Path, sync::Arc, time::Duration};

use object_store::{
    Certificate, ClientOptions, ObjectStore, Result, RetryConfig, aws::AmazonS3Builder,
    local::LocalFileSystem, prefix::PrefixStore,
};

/// Callers try again for themselves, and say meanwhile what is wrong.
const RETRY_LIMIT: Duration = Duration::from_secs(10);

/// `place` is a directory or `s3://BUCKET/PREFIX`, whose service and keys the usual `AWS_` variables name.
pub fn connect(place: &Path) -> Result<Arc<dyn ObjectStore>> {
    let Some(rest) = place.to_str().and_then(|place| place.strip_prefix("s3://")) else {
        let files = LocalFileSystem::new_with_prefix(place)?;
        return Ok(Arc::new(files.with_fsync(true).with_automatic_cleanup(true)));
    };
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    // It fails only if it has been done.
    Arc::unwrap_or_clone(gleaner_protocol::tls::provider()).install_default().ok();
    let is_plain = env::var("AWS_ENDPOINT").is_ok_and(|endpoint| endpoint.starts_with("http://"));
    // The image has no certificates of its own.
    let mut options =
        ClientOptions::new().with_allow_http(is_plain).with_no_system_certificates(true);
    for root in webpki_root_certs::TLS_SERVER_ROOT_CERTS {
        options = options.with_root_certificate(Certificate::from_der(root)?);
    }
    let retry = RetryConfig { retry_timeout: RETRY_LIMIT, ..RetryConfig::default() };
    let service = AmazonS3Builder::from_env().with_client_options(options).with_retry(retry);
    Ok(Arc::new(PrefixStore::new(service.with_bucket_name(bucket).build()?, prefix)))
}

/// S3 has no word for this, so each service has its own.
pub fn is_full(error: &object_store::Error) -> bool {
    use io::ErrorKind::{QuotaExceeded, StorageFull};
    let mut causes = std::iter::successors(Some(error as &dyn Error), |&error| error.source());
    let text = error.to_string();
    causes.any(|cause| {
        cause
            .downcast_ref::<io::Error>()
            .is_some_and(|it| matches!(it.kind(), StorageFull | QuotaExceeded))
    }) || ["507 Insufficient Storage", "QuotaExceeded"].iter().any(|words| text.contains(words))
}
