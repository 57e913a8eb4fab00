//! Which servers to trust.

use std::sync::Arc;

use mcpramp_model::target::{HttpVersion, Identity, Tls};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio_rustls::TlsConnector;

use crate::fault::Fault;

pub(super) fn connector(options: &Tls, version: Option<HttpVersion>) -> Result<TlsConnector, Fault> {
    let mut config = config(options).map_err(|error| Fault {
        remedy: Some("Check that --cacert, --cert and --key are PEM files, and that the key is the certificate's."),
        ..Fault::connect(format!("cannot set up TLS: {error}"))
    })?;
    let protocols = [(HttpVersion::Two, "h2"), (HttpVersion::One, "http/1.1")].into_iter();
    let offered = protocols.filter(|(known, _)| version.is_none_or(|version| version == *known));
    config.alpn_protocols = offered.map(|(_, name)| name.into()).collect();
    Ok(TlsConnector::from(Arc::new(config)))
}

fn config(options: &Tls) -> Result<ClientConfig, Box<dyn std::error::Error>> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    // The first random bytes take some 25 ms to seed, which would otherwise be charged to the first handshake.
    provider.secure_random.fill(&mut [0]).map_err(rustls::Error::from)?;
    let trust = Arc::new(Trust::new(options, &provider)?);
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(trust);
    let Some(Identity { certificates, key }) = &options.identity else { return Ok(builder.with_no_client_auth()) };
    let chain = CertificateDer::pem_slice_iter(certificates.as_bytes()).collect::<Result<_, _>>()?;
    // The parser's own error may quote a line of the key.
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|_| "the private key cannot be read")?;
    Ok(builder.with_client_auth_cert(chain, key)?)
}

/// The system's roots and the user's; or, if the user says so, anyone.
#[derive(Debug)]
struct Trust {
    roots: Option<rustls_platform_verifier::Verifier>,
    given: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Trust {
    fn new(options: &Tls, provider: &Arc<CryptoProvider>) -> Result<Self, Box<dyn std::error::Error>> {
        let pem = options.extra_roots.as_deref().unwrap_or_default();
        let given: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>()?;
        let roots = (!options.insecure)
            .then(|| rustls_platform_verifier::Verifier::new_with_extra_roots(given.clone(), provider.clone()))
            .transpose()?;
        Ok(Self { roots, given, algorithms: provider.signature_verification_algorithms })
    }
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match &self.roots {
            None => Ok(ServerCertVerified::assertion()),
            // `openssl req -x509` marks a self-signed certificate as a CA, which path building refuses as a leaf.
            Some(_) if self.given.contains(certificate) => {
                rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            Some(roots) => roots.verify_server_cert(certificate, intermediates, name, ocsp_response, now),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        rustls::crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
