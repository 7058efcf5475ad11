//! TLS for both ends, from PEM files.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// A server's certificate chain and private key.
pub struct Identity(TlsAcceptor);

impl Identity {
    /// Reads both from PEM files, and checks that they belong together.
    pub fn load(chain: &Path, key: &Path) -> Result<Self, String> {
        let certificates = read_certificates(chain)?;
        let pem =
            std::fs::read(key).map_err(|why| format!("cannot read {}: {why}", key.display()))?;
        // The parser's own message may quote a line of the key.
        let secret = PrivateKeyDer::from_pem_slice(&pem)
            .map_err(|_| format!("{} holds no unencrypted private key in PEM", key.display()))?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| {
                builder.with_no_client_auth().with_single_cert(certificates, secret)
            })
            .map_err(|why| {
                format!("cannot use {} with {}: {why}", key.display(), chain.display())
            })?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok(Self(Arc::new(config).into()))
    }

    pub(super) fn acceptor(&self) -> &TlsAcceptor {
        &self.0
    }
}

/// A client that trusts the certificates in `authorities`, or else the web's public authorities.
pub(crate) fn connector(authorities: Option<&Path>) -> Result<TlsConnector, String> {
    let mut roots = RootCertStore::empty();
    match authorities {
        Some(path) => {
            for certificate in read_certificates(path)? {
                roots.add(certificate).map_err(|why| format!("{}: {why}", path.display()))?;
            }
        }
        None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
    }
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(|why| why.to_string())?;
    Ok(Arc::new(builder.with_root_certificates(roots).with_no_client_auth()).into())
}

fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "the one with post-quantum key exchange is a large C library")]
    Arc::new(rustls::crypto::ring::default_provider())
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let pem =
        std::fs::read(path).map_err(|why| format!("cannot read {}: {why}", path.display()))?;
    (CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>().ok())
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| format!("{} holds no certificate in PEM", path.display()))
}
