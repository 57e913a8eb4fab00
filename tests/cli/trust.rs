//! Who may direct an agent, and what each side is told when the other's certificate will not do.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rcgen::ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tonic_health::pb::health_client::HealthClient;
use tonic_health::pb::{HealthCheckRequest, health_check_response::ServingStatus};

use crate::support::{Bench, NUMBERED};

const AGENT: &str = "agent.mcpramp.internal";
const CONTROLLER: &str = "controller.mcpramp.internal";

fn agent(bench: &Bench, flags: &str) -> String {
    format!("--agent {}", bench.keep(bench.start(&format!("agent --listen 127.0.0.1:0 {flags}"))))
}

#[test]
fn a_set_is_made_once_with_private_keys_and_lets_only_its_controller_in() {
    let bench = Bench::new();
    ["ours", "theirs"].into_iter().for_each(|set| _ = bench.cli(&format!("certs {set}")).exited(0));
    let key = bench.read("ours/agent/tls.key");
    fs::remove_dir_all(bench.path("theirs/agent")).unwrap();
    ["ours", "theirs"]
        .into_iter()
        .for_each(|set| assert!(bench.cli(&format!("certs {set}")).exited(4).contains("never overwritten")));
    assert!(bench.read("ours/agent/tls.key") == key && !bench.path("theirs/agent").exists());
    assert_eq!(fs::metadata(bench.path("ours/controller/tls.key")).unwrap().permissions().mode() & 0o777, 0o600);

    bench.spawn("sh", "-c 'cp -r theirs/controller trusting && cp ours/controller/ca.crt trusting'").finish().exited(0);
    let (url, secure, plain) = (bench.http_server(""), agent(&bench, "--fleet-tls ours/agent"), agent(&bench, ""));
    for (flags, code, said) in [
        (secure.clone(), 3, "the controller has no certificate"),
        (format!("{secure} --fleet-tls theirs/controller"), 3, "the agent's certificate is from another CA"),
        (format!("{secure} --fleet-tls trusting"), 3, "the controller's certificate is from another CA"),
        (format!("{secure} --fleet-tls ours/agent"), 4, "wrong role"),
        (format!("{secure} --fleet-tls ours"), 4, "the whole set"),
        (format!("{plain} --fleet-tls ours/controller"), 3, "does not speak TLS"),
    ] {
        let stderr = bench.cli(&format!("run {url} {NUMBERED} -n 5 {flags}")).exited(code);
        assert!(stderr.contains(said), "{flags}: {stderr}");
    }
    assert!(bench.logged("echo").is_empty());
    assert_eq!(
        bench.load(&format!("{url} {NUMBERED} -n 5 {secure} --fleet-tls ours/controller"), 0).instances.succeeded,
        5
    );
}

#[test]
fn another_issuers_certificates_work_unless_they_have_expired_or_have_the_wrong_usage() {
    let (bench, mut params) = (Bench::new(), CertificateParams::default());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let root = CertifiedIssuer::self_signed(params.clone(), KeyPair::generate().unwrap()).unwrap();
    params.distinguished_name.push(rcgen::DnType::CommonName, "intermediate");
    let issuer = CertifiedIssuer::signed_by(params, KeyPair::generate().unwrap(), &root).unwrap();
    let issue = |folder: &str, name: &str, usages: &[ExtendedKeyUsagePurpose], until: i32| {
        let (mut params, key) = (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
        (params.extended_key_usages, params.not_after) = (usages.into(), rcgen::date_time_ymd(until, 1, 1));
        fs::create_dir(bench.path(folder)).unwrap();
        let chain = params.signed_by(&key, &issuer).unwrap().pem() + &issuer.pem();
        for (file, pem) in [("ca.crt", root.pem()), ("tls.crt", chain), ("tls.key", key.serialize_pem())] {
            bench.write(&format!("{folder}/{file}"), pem.replace('\n', "\r\n"));
        }
        format!("--fleet-tls {folder}")
    };
    let (both, url) = (&[ServerAuth, ClientAuth], bench.http_server(""));
    let (sound, controller) = (agent(&bench, &issue("a", AGENT, both, 3000)), issue("c", CONTROLLER, both, 3000));
    for (flags, said) in [
        (format!("{sound} {}", issue("old-c", CONTROLLER, both, 2020)), "the controller's certificate has expired"),
        (
            format!("{sound} {}", issue("odd-c", CONTROLLER, &[ServerAuth], 3000)),
            "the controller's certificate has the wrong role",
        ),
        (
            format!("{} {controller}", agent(&bench, &issue("old-a", AGENT, both, 2020))),
            "the agent's certificate has expired",
        ),
        (
            format!("{} {controller}", agent(&bench, &issue("odd-a", AGENT, &[ClientAuth], 3000))),
            "the agent's certificate has the wrong role",
        ),
    ] {
        let stderr = bench.cli(&format!("run {url} {NUMBERED} -n 5 {flags}")).exited(3);
        assert!(stderr.contains(said), "{flags}: {stderr}");
    }
    assert_eq!(bench.load(&format!("{url} {NUMBERED} -n 5 {sound} {controller}"), 0).instances.succeeded, 5);

    // Our own controller will not try an agent's certificate, so another client has to.
    let address = sound.trim_start_matches("--agent ");
    let client = |folder| {
        format!(
            "s_client -quiet -connect {address} -alpn h2 -CAfile a/ca.crt -cert {folder}/tls.crt -cert_chain {folder}/tls.crt -key {folder}/tls.key"
        )
    };
    assert!(bench.spawn("openssl", &client("a")).finish().stderr.contains("alert unsupported certificate"));
}

#[test]
fn a_separate_agent_starts_programs_only_if_it_was_told_to() {
    let bench = Bench::new();
    bench.cli("certs set").exited(0);
    bench.cli("agent --listen 127.0.0.1:0 --allow-spawn").exited(4);
    let run = |flags| {
        format!("{NUMBERED} -n 5 --fleet-tls set/controller {} -- {}", agent(&bench, flags), bench.stdio_server(""))
    };
    assert!(bench.start_load(&run("--fleet-tls set/agent")).finish().exited(3).contains("--allow-spawn"));
    assert!(!bench.path("calls.log").exists());
    assert_eq!(bench.load(&run("--fleet-tls set/agent --allow-spawn"), 0).instances.succeeded, 5);
}

#[tokio::test]
async fn a_probe_without_a_certificate_gets_the_health_service() {
    let bench = Bench::new();
    bench.cli("certs set").exited(0);
    for flags in ["", "--fleet-tls set/agent"] {
        let endpoint = tonic::transport::Endpoint::new(agent(&bench, flags).replace("--agent ", "http://")).unwrap();
        let answer = HealthClient::new(endpoint.connect().await.unwrap()).check(HealthCheckRequest::default()).await;
        assert_eq!(answer.unwrap().into_inner().status(), ServingStatus::Serving);
    }
}
