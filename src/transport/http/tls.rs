//! TLS settings for both directions.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

pub use tokio_rustls::TlsAcceptor as Acceptor;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::CryptoProvider;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject as _};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, ServerConfig};

/// Variables with which users give their other tools a private authority. `SSL_CERT_FILE` and
/// `SSL_CERT_DIR` replace the platform's roots; these add to them.
const EXTRA_ROOT_VARIABLES: [&str; 3] =
    ["NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];
const HTTP_1: &[u8] = b"http/1.1";

#[derive(Debug, thiserror::Error)]
pub enum TlsError {
    #[error("cannot read a PEM {what} from {}: {cause}", path.display())]
    Unreadable { what: &'static str, path: PathBuf, cause: pem::Error },
    #[error("the TLS certificate and key cannot be used together: {0}")]
    Unusable(#[from] rustls::Error),
}

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but aws-lc adds minutes to each build"
)]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

/// A listener's side of TLS, from a PEM certificate chain and its key.
pub fn acceptor(chain: &Path, key: &Path) -> Result<Acceptor, TlsError> {
    let certificates = read_pem("certificate", chain, |text| {
        let found = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>()?;
        if found.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(found) }
    })?;
    let key = read_pem("private key", key, PrivateKeyDer::from_pem_slice)?;
    let builder =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let mut config = builder.with_no_client_auth().with_single_cert(certificates, key)?;
    config.alpn_protocols = vec![HTTP_1.to_vec()];
    Ok(Arc::new(config).into())
}

fn read_pem<T>(
    what: &'static str,
    path: &Path,
    parse: impl FnOnce(&[u8]) -> Result<T, pem::Error>,
) -> Result<T, TlsError> {
    let parsed = std::fs::read(path)
        .map_err(pem::Error::Io)
        .and_then(|text| parse(crate::frame::trim(&text)));
    parsed.map_err(|cause| TlsError::Unreadable { what, path: path.to_owned(), cause })
}

/// The client's side. Reading the roots takes milliseconds, so it waits for the first `https` URL.
pub(super) static CONNECTOR: LazyLock<Result<TlsConnector, rustls::Error>> = LazyLock::new(|| {
    let extra = EXTRA_ROOT_VARIABLES
        .into_iter()
        .filter_map(std::env::var_os)
        .filter(|file| !file.is_empty());
    let extra =
        extra.map(|file| rustls_native_certs::load_certs_from_paths(Some(Path::new(&file)), None));
    let mut roots = RootCertStore::empty();
    for found in extra.chain([rustls_native_certs::load_native_certs()]) {
        found
            .errors
            .iter()
            .for_each(|error| tracing::warn!(%error, "some root certificates could not be read"));
        roots.add_parsable_certificates(found.certs);
    }
    let builder =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let mut config = builder.with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![HTTP_1.to_vec()];
    Ok(Arc::new(config).into())
});
