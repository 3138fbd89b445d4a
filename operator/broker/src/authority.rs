//! The certificate authority, whose key the operator makes once and keeps in a Secret.

use anyhow::Context;
use gleaner_common::settings::Settings;
use gleaner_protocol::{
    AttemptId, probe,
    tls::{BROKER_NAME, Credentials},
};
use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Api, Client, api::PostParams};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair,
};

const SECRET: &str = "gleaner-authority";
const METRICS_SECRET: &str = "gleaner-metrics";
const KEY: &str = "ca.key";

/// Issues certificates that do not expire, since desktops' clocks cannot be trusted. An attempt's certificate becomes useless
/// when the attempt ends, because nobody accepts its name any more.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub async fn load(client: &Client, settings: &Settings) -> anyhow::Result<Self> {
        let new = || Ok(vec![(KEY, new_key()?.serialize_pem())]);
        let loading = async {
            let secret = get_or_create(client, settings, SECRET, new).await?;
            let key = secret.data.and_then(|mut data| data.remove(KEY));
            let key = key.with_context(|| format!("it holds no {KEY}"))?;
            anyhow::Ok(Self::with_key(KeyPair::from_pem(str::from_utf8(&key.0)?)?)?)
        };
        loading.await.with_context(|| format!("cannot use the Secret {SECRET}"))
    }

    /// Creates the authority's certificate from its key. Trust depends only on the name and the key, so no certificate is stored.
    fn with_key(key: KeyPair) -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "Gleaner");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        CertifiedIssuer::self_signed(params, key).map(Self)
    }

    pub fn certificate(&self) -> String {
        self.0.pem()
    }

    pub fn broker_credentials(&self) -> Result<Credentials, rcgen::Error> {
        self.issue(BROKER_NAME)
    }

    pub fn attempt_credentials(&self, attempt: &AttemptId) -> Result<Credentials, rcgen::Error> {
        self.issue(&attempt.certificate_name())
    }

    fn issue(&self, name: &str) -> Result<Credentials, rcgen::Error> {
        let key = new_key()?;
        let mut params = CertificateParams::new([name.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages =
            vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        Ok(Credentials {
            authority: self.0.pem(),
            certificate: params.signed_by(&key, &self.0)?.pem(),
            private_key: key.serialize_pem(),
        })
    }
}

/// Whether an operator of this installation has ever started.
pub async fn exists(client: &Client, settings: &Settings) -> kube::Result<bool> {
    let secrets = Api::<Secret>::namespaced(client.clone(), &settings.namespace);
    Ok(secrets.get_metadata_opt(SECRET).await?.is_some())
}

/// Creates the token that gives access to the agents' metrics, if there is none yet.
pub async fn provide_metrics_token(client: &Client, settings: &Settings) -> anyhow::Result<()> {
    let new = || Ok(vec![("token", blake3::hash(&new_key()?.serialize_der()).to_string())]);
    let secret = get_or_create(client, settings, METRICS_SECRET, new).await;
    secret.map(drop).with_context(|| format!("cannot make the Secret {METRICS_SECRET}"))
}

/// Generates a P-256 key. A handshake on rcgen's default curve costs many times as much, and a new operator has a handshake with
/// every launcher.
fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// Creates the certificate with which the agents authenticate each other, if there is none yet. A separate authority signs it,
/// and that authority's key is discarded. So neither the broker nor a launcher accepts the certificate.
pub async fn provide_for_agents(client: &Client, settings: &Settings) -> anyhow::Result<()> {
    let new = || {
        let issued = Authority::with_key(new_key()?)?.issue(probe::AGENT_NAME)?;
        let files = [issued.authority, issued.certificate, issued.private_key];
        Ok(probe::FILES.into_iter().zip(files).collect())
    };
    let secret = get_or_create(client, settings, probe::SECRET, new).await;
    secret.map(drop).with_context(|| format!("cannot make the Secret {}", probe::SECRET))
}

/// Returns one of the installation's Secrets. If it does not exist, it is created with the data from `new`.
async fn get_or_create(
    client: &Client,
    settings: &Settings,
    name: &str,
    new: impl FnOnce() -> Result<Vec<(&'static str, String)>, rcgen::Error>,
) -> anyhow::Result<Secret> {
    let secrets = Api::<Secret>::namespaced(client.clone(), &settings.namespace);
    if let Some(secret) = secrets.get_opt(name).await? {
        return Ok(secret);
    }
    let secret = Secret {
        metadata: ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() },
        string_data: Some(new()?.into_iter().map(|(key, text)| (key.to_owned(), text)).collect()),
        // Kubelets do not have to watch an immutable Secret. The authority's key is mounted nowhere, and a restore replaces it.
        immutable: (name != SECRET).then_some(true),
        ..Secret::default()
    };
    Ok(secrets.create(&PostParams::default(), &secret).await?)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use gleaner_protocol::tls::holds_certificate;
    use tokio::net::TcpListener;

    use super::*;

    fn authority(key: &KeyPair) -> Authority {
        Authority::with_key(KeyPair::from_pem(&key.serialize_pem()).unwrap()).unwrap()
    }

    /// Whether `caller` trusts `callee` to be `a`, and `callee` trusts `caller` to be `a`.
    async fn both_are_a(caller: &Credentials, callee: &Credentials) -> bool {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (dialer, acceptor) = (caller.dialer().unwrap(), callee.mutual_acceptor().unwrap());
        let (called, accepted) = tokio::join!(
            dialer.dial(listener.local_addr().unwrap(), "a", Duration::from_secs(10)),
            async { acceptor.accept(listener.accept().await.unwrap().0).await },
        );
        called.is_ok() && accepted.is_ok_and(|stream| holds_certificate(&stream, "a"))
    }

    #[tokio::test]
    async fn credentials_outlast_a_restart_and_prove_only_their_own_name() {
        let key = KeyPair::generate().unwrap();
        let (before, after) = (authority(&key), authority(&key));
        let (a, b) = (before.issue("a").unwrap(), before.issue("b").unwrap());
        assert!(both_are_a(&a, &after.issue("a").unwrap()).await);
        assert!(!both_are_a(&b, &a).await);
        assert!(!both_are_a(&a, &b).await);

        let stranger = authority(&KeyPair::generate().unwrap()).issue("a").unwrap();
        let forged = Credentials { authority: a.authority.clone(), ..stranger };
        assert!(!both_are_a(&forged, &a).await);
    }
}
