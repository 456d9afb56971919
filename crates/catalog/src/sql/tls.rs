//! TLS to database servers, with libpq's levels of checking.

use std::path::Path;
use std::sync::Arc;

use lakemoor_core::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::DatabaseUrl;
use crate::http::read_file;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TlsMode {
    Disable,
    /// Encrypts if the server can.
    Prefer,
    /// Encrypts, and takes any certificate.
    Require,
    VerifyCa,
    VerifyFull,
}

impl TlsMode {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name.replace('_', "-").as_str() {
            "disable" | "disabled" => Self::Disable,
            "allow" | "prefer" | "preferred" => Self::Prefer,
            "require" | "required" | "trust" => Self::Require,
            "verify-ca" => Self::VerifyCa,
            "verify-full" | "verify-identity" => Self::VerifyFull,
            _ => {
                return Err(Error::invalid(
                    "the location's sslmode must be disable, prefer, require, verify-ca or verify-full",
                ));
            }
        })
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let all: Option<Vec<_>> = CertificateDer::pem_slice_iter(&read_file(path)?).map(Result::ok).collect();
    all.filter(|all| !all.is_empty())
        .ok_or_else(|| Error::invalid(format!("{} holds no PEM certificate", path.display())))
}

/// Those in the named file alone, or else the system's. None if the mode checks nothing.
pub fn authorities(url: &DatabaseUrl) -> Result<Vec<CertificateDer<'static>>> {
    match &url.tls.ca_cert {
        _ if url.tls_mode < TlsMode::VerifyCa => Ok(Vec::new()),
        Some(path) => certificates(path),
        None => Ok(rustls_native_certs::load_native_certs().certs),
    }
}

pub fn client_config(url: &DatabaseUrl) -> Result<ClientConfig> {
    let invalid = |error: rustls::Error| Error::invalid(format!("cannot set up TLS: {error}"));
    let (provider, mut roots) = (Arc::new(aws_lc_rs::default_provider()), RootCertStore::empty());
    roots.add_parsable_certificates(authorities(url)?);
    let verifier = Arc::new(Verifier { mode: url.tls_mode, roots, provider: provider.clone() });
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(invalid)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let Some((certificate, key)) = &url.tls.client else { return Ok(builder.with_no_client_auth()) };
    let key = PrivateKeyDer::from_pem_slice(&read_file(key)?)
        .map_err(|_| Error::invalid(format!("{} holds no PEM key", key.display())))?;
    builder.with_client_auth_cert(certificates(certificate)?, key).map_err(invalid)
}

#[derive(Debug)]
struct Verifier {
    mode: TlsMode,
    roots: RootCertStore,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.mode >= TlsMode::VerifyCa {
            let (parsed, algorithms) =
                (ParsedCertificate::try_from(certificate)?, self.provider.signature_verification_algorithms);
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, algorithms.all)?;
            if self.mode == TlsMode::VerifyFull {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
