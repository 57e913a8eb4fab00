//! The certificates by which a controller and its agents know each other: making a set, and reading one role's folder.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use mcpramp_model::mistake::Mistake;
pub use mcpramp_proto::trust::{Credentials, Role};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

use super::{Error, files};

/// Lets a machine whose clock is behind use a set at once.
const BACKDATING: Duration = Duration::from_secs(24 * 3600);
const ROLES: [Role; 2] = [Role::Agent, Role::Controller];

/// Reads a folder, and makes one side's TLS configuration of it.
pub fn read<T>(folder: &Path, configure: fn(&Credentials) -> Result<T, Mistake>) -> Result<T, Error> {
    let blame = |mistake: Mistake| Error::Usage(mistake.at(format!("--fleet-tls {}", folder.display())));
    if ROLES.iter().all(|role| folder.join(role.as_str()).is_dir()) {
        return Err(blame(Mistake::new(
            "this is the whole set",
            "Give the folder in it for this side: agent or controller.",
        )));
    }
    let [ca, certificate] = ["ca.crt", "tls.crt"].map(|name| files::read_certificates(&folder.join(name)));
    configure(&Credentials {
        ca: ca?,
        certificate: certificate?,
        key: files::read_private_key(&folder.join("tls.key"))?,
    })
    .map_err(blame)
}

/// The CA's key is never written, so nobody can add to the set.
fn issue(lifetime: Duration) -> Result<[Credentials; 2], rcgen::Error> {
    let params = |subject: &str, names: &[&str]| {
        let mut params = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        params.distinguished_name.push(DnType::CommonName, format!("mcpramp {subject}"));
        (params.not_before, params.not_after) =
            ((SystemTime::now() - BACKDATING).into(), (SystemTime::now() + lifetime).into());
        Ok::<_, rcgen::Error>(params)
    };
    let mut authority = params("fleet CA", &[])?;
    (authority.is_ca, authority.key_usages) =
        (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let [agent, controller] = ROLES.map(|role| {
        let (mut own, key) = (params(role.as_str(), &[role.dns_name()])?, KeyPair::generate()?);
        let usage =
            if role == Role::Agent { ExtendedKeyUsagePurpose::ServerAuth } else { ExtendedKeyUsagePurpose::ClientAuth };
        (own.key_usages, own.extended_key_usages) = (vec![KeyUsagePurpose::DigitalSignature], vec![usage]);
        own.use_authority_key_identifier_extension = true;
        Ok(Credentials {
            ca: authority.pem(),
            certificate: own.signed_by(&key, &authority)?.pem(),
            key: key.serialize_pem(),
        })
    });
    Ok([agent?, controller?])
}

/// Writes a folder for each role, unless a file of either is already there.
pub fn make(folder: &Path, lifetime: Duration) -> Result<(), Error> {
    if folder.is_file() {
        return Err(Error::Usage(Mistake::new("it is a file", "Name a folder.").at(folder.display())));
    }
    let set = issue(lifetime).map_err(|error| Error::system("cannot make certificates", error))?;
    let files = ROLES.iter().zip(&set).flat_map(|(role, Credentials { ca, certificate, key })| {
        [("ca.crt", ca, 0o644), ("tls.crt", certificate, 0o644), ("tls.key", key, 0o600)]
            .map(|(name, pem, mode)| (folder.join(role.as_str()), name, pem, mode))
    });
    if let Some(taken) =
        files.clone().map(|(folder, name, ..)| folder.join(name)).find(|path| path.symlink_metadata().is_ok())
    {
        return Err(Error::Usage(
            Mistake::new("it is already there, and is never overwritten", "Choose another folder.").at(taken.display()),
        ));
    }
    files.into_iter().try_for_each(|(folder, name, pem, mode)| {
        let (made, path) = (fs::create_dir_all(&folder), folder.join(name));
        let file = made.and_then(|()| OpenOptions::new().write(true).create_new(true).mode(mode).open(&path));
        file.and_then(|mut file| file.write_all(pem.as_bytes())).map_err(|error| Error::unwritten(&path, error))
    })
}
