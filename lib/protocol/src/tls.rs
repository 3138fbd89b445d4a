//! Mutual TLS between launchers and to the broker.
//!
//! The operator is the only certificate authority. It signs one certificate for the broker and one for each attempt. The name in
//! a certificate alone decides what its holder may do.

use std::{
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    crypto::{CryptoProvider, ring},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    server::{ParsedCertificate, WebPkiClientVerifier, danger::ClientCertVerifier},
    version::TLS13,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, TlsConnector, TlsStream};

use crate::layout::{AUTHORITY_KEY, CERTIFICATE_KEY, PRIVATE_KEY_KEY};

/// The name in the broker's certificate.
pub const BROKER_NAME: &str = "broker.gleaner.dev";

pub type Stream = TlsStream<TcpStream>;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(20);

/// A certificate, its key and its authority's certificate, each in PEM.
#[derive(Clone)]
pub struct Credentials {
    pub authority: String,
    pub certificate: String,
    pub private_key: String,
}

#[derive(Debug, thiserror::Error)]
pub enum CredentialsError {
    #[error("cannot read {0:?}: {1}")]
    Read(PathBuf, io::Error),
    #[error("the credentials are not valid PEM: {0}")]
    Pem(#[from] rustls::pki_types::pem::Error),
    #[error("the credentials cannot be used: {0}")]
    Tls(#[from] rustls::Error),
    #[error("the authority's certificate cannot be used: {0}")]
    Authority(#[from] rustls::server::VerifierBuilderError),
}

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

#[expect(deprecated, reason = "kube uses ring, and a second library would double the build")]
fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

/// Installs the default crypto provider, for libraries that build their own TLS clients. It may be called more than once.
pub fn install_provider() {
    Arc::unwrap_or_clone(provider()).install_default().ok();
}

impl Credentials {
    /// Reads the credentials from a mounted Secret.
    pub fn read(folder: &Path) -> Result<Self, CredentialsError> {
        let read = |key| {
            fs::read_to_string(folder.join(key))
                .map_err(|cause| CredentialsError::Read(folder.join(key), cause))
        };
        let [authority, certificate, private_key] =
            [AUTHORITY_KEY, CERTIFICATE_KEY, PRIVATE_KEY_KEY].map(read);
        Ok(Self { authority: authority?, certificate: certificate?, private_key: private_key? })
    }

    /// Returns a TLS client that authenticates with these credentials.
    pub fn dialer(&self) -> Result<Dialer, CredentialsError> {
        let (chain, key) = self.identity()?;
        let config =
            ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13])?;
        let config = config.with_root_certificates(roots(&self.authority)?);
        Ok(Dialer(Arc::new(config.with_client_auth_cert(chain, key)?).into()))
    }

    /// Accepts callers that hold any certificate of the same authority. Use [`holds_certificate`] to check which certificate a
    /// caller holds.
    pub fn mutual_acceptor(&self) -> Result<Acceptor, CredentialsError> {
        let roots = roots(&self.authority)?.into();
        self.acceptor(WebPkiClientVerifier::builder_with_provider(roots, provider()).build()?)
    }

    /// Accepts any caller, without a client certificate.
    pub fn open_acceptor(&self) -> Result<Acceptor, CredentialsError> {
        self.acceptor(WebPkiClientVerifier::no_client_auth())
    }

    fn acceptor(&self, callers: Arc<dyn ClientCertVerifier>) -> Result<Acceptor, CredentialsError> {
        let (chain, key) = self.identity()?;
        let config =
            ServerConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13])?;
        let config = config.with_client_cert_verifier(callers).with_single_cert(chain, key)?;
        Ok(Acceptor(Arc::new(config).into()))
    }

    fn identity(&self) -> Result<Identity, CredentialsError> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes())?;
        Ok((vec![certificate], PrivateKeyDer::from_pem_slice(self.private_key.as_bytes())?))
    }
}

fn roots(authority: &str) -> Result<RootCertStore, CredentialsError> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(authority.as_bytes())?)?;
    Ok(roots)
}

#[derive(Clone)]
pub struct Dialer(TlsConnector);

impl Dialer {
    /// Connects to `address`, which must accept within `connect_timeout` and then present a certificate for `name`.
    pub async fn dial(
        &self,
        address: SocketAddr,
        name: &str,
        connect_timeout: Duration,
    ) -> io::Result<Stream> {
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        let stream = timeout(connect_timeout, TcpStream::connect(address)).await??;
        stream.set_nodelay(true)?;
        Ok(timeout(HANDSHAKE_LIMIT, self.0.connect(name, stream)).await??.into())
    }
}

#[derive(Clone)]
pub struct Acceptor(TlsAcceptor);

impl Acceptor {
    pub async fn accept(&self, stream: TcpStream) -> io::Result<Stream> {
        stream.set_nodelay(true)?;
        self.accept_inside(stream).await
    }

    pub async fn accept_inside<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        tunnel: S,
    ) -> io::Result<TlsStream<S>> {
        Ok(timeout(HANDSHAKE_LIMIT, self.0.accept(tunnel)).await??.into())
    }
}

/// A TLS client that accepts only the broker's certificate, and presents no certificate itself.
pub struct BrokerVerifier(TlsConnector);

impl BrokerVerifier {
    /// Takes the authority's certificate, in PEM.
    pub fn new(authority: &str) -> Result<Self, CredentialsError> {
        let config =
            ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[&TLS13])?;
        Ok(Self(
            Arc::new(config.with_root_certificates(roots(authority)?).with_no_client_auth()).into(),
        ))
    }

    pub async fn connect<S: AsyncRead + AsyncWrite + Unpin>(
        &self,
        tunnel: S,
    ) -> io::Result<TlsStream<S>> {
        let name = ServerName::try_from(BROKER_NAME).map_err(io::Error::other)?;
        Ok(timeout(HANDSHAKE_LIMIT, self.0.connect(name, tunnel)).await??.into())
    }
}

/// Whether the other end has proved that it holds the certificate for `name`.
pub fn holds_certificate(stream: &Stream, name: &str) -> bool {
    let verified = || {
        let certificate = stream.get_ref().1.peer_certificates()?.first()?;
        let certificate = ParsedCertificate::try_from(certificate).ok()?;
        rustls::client::verify_server_name(&certificate, &ServerName::try_from(name).ok()?).ok()
    };
    verified().is_some()
}
