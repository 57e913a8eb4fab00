//! Mutual TLS between a controller and its agents. A certificate names a role and no host, so one set serves any address.

use std::sync::Arc;

use mcpramp_model::mistake::Mistake;
use rustls::client::danger::HandshakeSignatureValid;
use rustls::client::verify_server_name;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, DistinguishedName, RootCertStore,
    ServerConfig, SignatureScheme,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Agent,
    Controller,
}

/// The PEM texts of one role's folder.
pub struct Credentials {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        if self == Self::Agent { "agent" } else { "controller" }
    }

    /// What a certificate must have among its DNS names.
    pub fn dns_name(self) -> &'static str {
        if self == Self::Agent { "agent.mcpramp.internal" } else { "controller.mcpramp.internal" }
    }

    pub fn server_name(self) -> ServerName<'static> {
        self.dns_name().try_into().expect("both are DNS names")
    }

    fn check(self, certificate: &CertificateDer<'_>) -> Result<(), rustls::Error> {
        verify_server_name(&ParsedCertificate::try_from(certificate)?, &self.server_name())
    }

    fn other(self) -> Self {
        if self == Self::Agent { Self::Controller } else { Self::Agent }
    }
}

fn unusable(file: &str, cause: impl std::fmt::Display) -> Mistake {
    Mistake::new(format!("{file} cannot be used: {cause}"), "Give a folder as `mcpramp certs` makes them.")
}

type Parts = (RootCertStore, Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

impl Credentials {
    fn parse(&self, role: Role) -> Result<Parts, Mistake> {
        let read = |file, pem: &str| {
            CertificateDer::pem_slice_iter(pem.as_bytes())
                .collect::<Result<Vec<_>, _>>()
                .map_err(|error| unusable(file, error))
        };
        let (chain, mut roots) = (read("tls.crt", &self.certificate)?, RootCertStore::empty());
        read("ca.crt", &self.ca)?
            .into_iter()
            .try_for_each(|root| roots.add(root))
            .map_err(|error| unusable("ca.crt", error))?;
        // The parser's own error may quote a line of the key.
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())
            .map_err(|_| unusable("tls.key", "it is not a key in PEM"))?;
        let has = |role: Role| chain.first().is_some_and(|own| role.check(own).is_ok());
        let (ours, theirs) = (role.as_str(), role.other().as_str());
        match (has(role), has(role.other())) {
            (true, false) => Ok((roots, chain, key)),
            (true, true) => {
                Err(Mistake::new("tls.crt has the names of both roles", "Issue one certificate for each role."))
            }
            (false, true) => Err(Mistake::new(
                format!("tls.crt has the wrong role: it is for the {theirs}"),
                format!("Give the folder named {ours}."),
            )),
            (false, false) => {
                Err(Mistake::new("tls.crt names no role", format!("Issue it for the DNS name {}.", role.dns_name())))
            }
        }
    }

    pub fn for_agent(&self) -> Result<Arc<ServerConfig>, Mistake> {
        let ((roots, chain, key), provider) =
            (self.parse(Role::Agent)?, Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build();
        let verifier = Arc::new(OnlyControllers(verifier.map_err(|error| unusable("ca.crt", error))?));
        let builder = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[&rustls::version::TLS13]);
        let mut config = builder
            .and_then(|builder| builder.with_client_cert_verifier(verifier).with_single_cert(chain, key))
            .map_err(|error| unusable("tls.key", error))?;
        // A resumed session would not have its certificate checked again.
        (config.alpn_protocols, config.send_tls13_tickets) = (vec![b"h2".into()], 0);
        Ok(config.into())
    }

    pub fn for_controller(&self) -> Result<Arc<ClientConfig>, Mistake> {
        let ((roots, chain, key), provider) =
            (self.parse(Role::Controller)?, rustls::crypto::aws_lc_rs::default_provider());
        let builder =
            ClientConfig::builder_with_provider(provider.into()).with_protocol_versions(&[&rustls::version::TLS13]);
        let mut config = builder
            .and_then(|builder| builder.with_root_certificates(roots).with_client_auth_cert(chain, key))
            .map_err(|error| unusable("tls.key", error))?;
        config.alpn_protocols = vec![b"h2".into()];
        Ok(config.into())
    }
}

/// Many issuers give every certificate both usages, so it is the name that keeps an agent's from directing load.
#[derive(Debug)]
struct OnlyControllers(Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for OnlyControllers {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        let verified = self.0.verify_client_cert(own, chain, now)?;
        let is_controller = Role::Controller.check(own).is_ok() && Role::Agent.check(own).is_err();
        if is_controller { Ok(verified) } else { Err(CertificateError::InvalidPurpose.into()) }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, own, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, own, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}

/// Says whose certificate was wrong, and how, if that is why a handshake of `we` failed.
pub fn explain(error: &std::io::Error, we: Role) -> Option<Mistake> {
    use AlertDescription::*;
    // The alert that a side would send for a fault names it well enough, and is all that the other side learns.
    let (whose, alert) = match error.get_ref()?.downcast_ref()? {
        rustls::Error::InvalidCertificate(fault) => (we.other(), fault.clone().into()),
        rustls::Error::NoCertificatesPresented => (we.other(), CertificateRequired),
        rustls::Error::AlertReceived(alert) => (we, *alert),
        rustls::Error::InvalidMessage(_) if we == Role::Controller => {
            return Some(Mistake::new("it does not speak TLS", "Start the agent with --fleet-tls too."));
        }
        _ => return None,
    };
    let (owner, judge) = (whose.as_str(), whose.other().as_str());
    let usage = if whose == Role::Agent { "server auth" } else { "client auth" };
    let (fault, remedy): (String, _) = match alert {
        CertificateRequired => ("is missing".into(), format!("Give the {owner} --fleet-tls.")),
        UnknownCA | DecryptError => {
            (format!("is from another CA than the {judge}'s ca.crt"), "Use both folders of one set.".into())
        }
        CertificateExpired => (
            "has expired, or is not valid yet".into(),
            format!("Check the {judge}'s clock, or make a new set with `mcpramp certs`."),
        ),
        BadCertificate | UnsupportedCertificate | CertificateUnknown => (
            "has the wrong role".into(),
            format!("It needs the DNS name {} and the usage {usage}, and must not be a CA's.", whose.dns_name()),
        ),
        _ => return None,
    };
    Some(Mistake::new(format!("the {owner}'s certificate {fault}"), remedy))
}
