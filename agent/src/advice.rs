//! Why a run could not begin, and what to do about it.

use std::io;
use std::time::Duration;

use mcpramp_client::Fault;
use mcpramp_model::measure::{ErrorClass, Failure};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::quantity::show_duration;
use mcpramp_model::secrets::{Redactor, Secrets};
use mcpramp_model::target::{Server, Target};

const RAISE_LIMITS: &str = "Raise this machine's limits (ulimit -n), lower the load, or add agents.";

pub(crate) async fn within<T>(limit: Duration, attempt: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let late = |_| Fault::new(ErrorClass::Timeout, format!("no answer within {}", show_duration(limit)));
    tokio::time::timeout(limit, attempt).await.map_err(late)?
}

pub(crate) fn on_own_failure(attempt: &str, error: &io::Error) -> Mistake {
    Mistake::new(format!("{attempt}: {error}"), RAISE_LIMITS)
}

pub(crate) fn on_too_few_sockets(needed: u64, room: u64) -> Mistake {
    let cause =
        format!("the load needs {needed} connections at once, but the generator has descriptors and ports for {room}");
    Mistake::new(cause, RAISE_LIMITS)
}

pub(crate) fn on_lapse() -> Mistake {
    Mistake::new("its lease lapsed, so it stopped its load", "Check the network, and that neither side was paused.")
}

pub(crate) fn on_fault(fault: &Fault, target: &Target, redactor: &Redactor) -> Mistake {
    explain(fault, &target.server.to_string(), remedy(fault, Some(target)), redactor)
}

pub(crate) fn on_origin_fault(fault: &Fault, origin: &str, redactor: &Redactor) -> Mistake {
    explain(fault, origin, remedy(fault, None), redactor)
}

fn remedy(fault: &Fault, target: Option<&Target>) -> &'static str {
    let says = |words: &str| fault.message.contains(words);
    match (target.map(|target| &target.server), fault.class, fault.status()) {
        _ if let Some(remedy) = fault.remedy => remedy,
        (_, ErrorClass::Generator, _) => RAISE_LIMITS,
        (Some(Server::Stdio(_)), ErrorClass::Timeout, _) => {
            "Check that it speaks MCP on stdin and stdout. If it is only slow to start, raise --timeout."
        }
        (Some(Server::Stdio(_)), ErrorClass::Connect, _) => {
            "Check that the command runs by hand. It gets only a few environment variables; pass more with --env."
        }
        (_, ErrorClass::Timeout, _) => "Check the address and any firewall, or raise --timeout.",
        (_, ErrorClass::Connect, _) if says("received fatal alert") => {
            "If the server asks for a client certificate, give one that it trusts with --cert and --key."
        }
        (_, ErrorClass::Connect, _) if says("certificate") => {
            "Trust the server's CA with --cacert FILE, or skip the check with --insecure."
        }
        (_, ErrorClass::Connect, _) if says("TLS") => "If the server speaks plain HTTP, start the URL with http://.",
        (_, ErrorClass::Connect, _) => "Check that the server is running, and the URL's scheme, host and port.",
        (_, _, Some(300..=399)) => "A redirect to another origin is not followed. If you trust it, use that URL.",
        (_, _, Some(401 | 403)) => "Pass credentials that it accepts, like -H 'Authorization: Bearer ${env.TOKEN}'.",
        (_, _, Some(400)) if says("certificate") => "Give a client certificate that it trusts with --cert and --key.",
        (_, _, Some(406)) => "Leave out any -H 'Accept: ...', and check that no gateway changes that header.",
        (_, _, Some(413)) => "Raise the limit on requests in the server or its gateway.",
        (_, _, Some(421)) => {
            "Add this name to the server's allowed hosts, or send one that it knows with -H 'Host: NAME:PORT'."
        }
        (_, _, Some(404 | 405)) => "Check the URL's path; most MCP servers are at /mcp.",
        (_, _, Some(429 | 501..)) => "Try again when the server is ready.",
        _ if target.is_some_and(|target| target.revision.is_some()) => {
            "Leave out --protocol to use a revision that the server speaks."
        }
        _ => "Check that this is an MCP server, and its log.",
    }
}

fn explain(fault: &Fault, server: &str, remedy: &str, redactor: &Redactor) -> Mistake {
    let mut quoted = Secrets::default();
    quoted.add_quoted_in(&fault.message);
    let message =
        Failure::new(fault.class, &quoted.redactor().redact(&redactor.redact(&fault.message)), redactor).message;
    let code =
        if matches!(fault.class, ErrorClass::JsonRpc(_)) { format!(" ({})", fault.class) } else { String::new() };
    Mistake::new(format!("{}: {message}{code}", redactor.redact(server)), remedy)
}
