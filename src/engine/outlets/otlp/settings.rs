//! What `--otlp` and the standard `OTEL_*` variables ask for.

use std::path::Path;
use std::time::Duration;

use mcpramp_model::mistake::Mistake;
use mcpramp_model::secrets::Secrets;
use mcpramp_model::target::{Header, HttpServer, Identity, Tls, Url, parse_url, show_url};
use mcpramp_model::trace::Sampling;

use crate::engine::{Error, files};

const DEFAULT_TRACES_PER_S: f64 = 10.0;
/// Whatever a sampler asks for, so that traces never crowd out the load.
const MOST_TRACES_PER_S: f64 = 1000.0;
const GRPC_PORT: u16 = 4317;

#[derive(Clone)]
pub struct Otlp {
    pub(super) metrics: Option<Collector>,
    pub(super) traces: Option<Collector>,
    pub(super) resource: Vec<(String, String)>,
    pub(super) interval: Duration,
    sampling: Sampling,
}

/// Where one signal goes.
#[derive(Clone)]
pub(super) struct Collector {
    pub(super) server: HttpServer,
    pub(super) is_grpc: bool,
    pub(super) compresses: bool,
    pub(super) timeout: Duration,
    pub(super) secrets: Secrets,
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

/// A variable that is set, with its name.
struct Variable(String, String);

impl Variables<'_> {
    fn get(&self, name: &str) -> Option<Variable> {
        let name = format!("OTEL_{name}");
        (self.0)(&name).map(|value| Variable(name, value.trim().into())).filter(|Variable(_, value)| !value.is_empty())
    }

    /// A signal's own variable comes before the one for all signals.
    fn of_exporter(&self, signal: &str, name: &str) -> Option<Variable> {
        self.get(&format!("EXPORTER_OTLP_{signal}_{name}")).or_else(|| self.get(&format!("EXPORTER_OTLP_{name}")))
    }

    fn collector(&self, signal: &str, flag: Option<&str>) -> Result<Option<Collector>, Error> {
        let is_wanted =
            |Variable(_, names): Variable| names.split(',').any(|name| name.trim().eq_ignore_ascii_case("otlp"));
        let endpoint =
            flag.map(|url| Variable("--otlp".into(), url.into())).or_else(|| self.of_exporter(signal, "ENDPOINT"));
        let Some(endpoint) = endpoint.filter(|_| self.get(&format!("{signal}_EXPORTER")).is_none_or(is_wanted)) else {
            return Ok(None);
        };
        let mut url = parse_url(&endpoint.1)
            .map_err(|mistake| endpoint.refuse(&mistake.cause, "Write it like http://localhost:4318."))?;
        let is_grpc = match self.of_exporter(signal, "PROTOCOL") {
            Some(protocol) => protocol.choose(&[("grpc", true), ("http/protobuf", false)])?,
            None => url.port() == Some(GRPC_PORT),
        };
        if !is_grpc && !endpoint.0.contains(signal) {
            add_signal_path(&mut url, signal);
        }
        let headers = self.of_exporter(signal, "HEADERS").map_or(Ok(Vec::new()), |list| {
            let header = |(name, value): &(String, String)| {
                Header::new(name, value).map_err(|mistake| Error::Usage(mistake.at(&list.0)))
            };
            list.pairs()?.iter().map(header).collect()
        })?;
        let file = |name, read: fn(&Path) -> Result<String, Error>| {
            self.of_exporter(signal, name).map(|path| read(Path::new(&path.1))).transpose()
        };
        let identity =
            file("CLIENT_CERTIFICATE", files::read_certificates)?.zip(file("CLIENT_KEY", files::read_private_key)?);
        if let (Some(alone), None) | (None, Some(alone)) =
            (self.of_exporter(signal, "CLIENT_CERTIFICATE"), self.of_exporter(signal, "CLIENT_KEY"))
        {
            return Err(alone.refuse("a client certificate and its key go together", "Set both."));
        }
        let identity = identity.map(|(certificates, key)| Identity { certificates, key });
        let (tls, mut secrets) = (
            Tls { extra_roots: file("CERTIFICATE", files::read_certificates)?, identity, insecure: false },
            Secrets::default(),
        );
        let compression = self.of_exporter(signal, "COMPRESSION");
        Ok(Some(Collector {
            server: HttpServer::new(url, headers, tls, &mut secrets).map_err(Error::Usage)?,
            is_grpc,
            compresses: compression.map_or(Ok(false), |name| name.choose(&[("gzip", true), ("none", false)]))?,
            timeout: self.of_exporter(signal, "TIMEOUT").map_or(Ok(Duration::from_secs(10)), |timeout| {
                if timeout.1 == "0" { Ok(Duration::MAX) } else { timeout.millis() }
            })?,
            secrets,
        }))
    }

    /// No instance has a parent, so the parent-based samplers are the plain ones.
    fn sampling(&self) -> Result<Sampling, Error> {
        let Some(Variable(name, sampler)) = self.get("TRACES_SAMPLER") else {
            return Ok(Sampling { share: 1.0, most_per_s: DEFAULT_TRACES_PER_S });
        };
        let plain = Variable(name, sampler.to_lowercase().replace("parentbased_", ""));
        let share = match (
            plain.choose(&[("always_on", Some(1.0)), ("always_off", Some(0.0)), ("traceidratio", None)])?,
            self.get("TRACES_SAMPLER_ARG"),
        ) {
            (None, Some(ratio)) => ratio
                .1
                .parse()
                .ok()
                .filter(|share| (0.0..=1.0).contains(share))
                .ok_or_else(|| ratio.refuse("it is not a share", "Use 0 to 1, like 0.01."))?,
            (share, _) => share.unwrap_or(1.0),
        };
        Ok(Sampling { share, most_per_s: MOST_TRACES_PER_S })
    }
}

/// People paste the URL of one signal as often as the base of both.
fn add_signal_path(url: &mut Url, signal: &str) {
    let base = url.path().trim_end_matches('/').trim_end_matches("/v1/metrics").trim_end_matches("/v1/traces");
    url.set_path(&format!("{base}/v1/{}", signal.to_lowercase()));
}

impl Variable {
    /// The value is not quoted back, since it may hold a credential.
    fn refuse(&self, cause: &str, remedy: &str) -> Error {
        Error::Usage(Mistake::new(cause, remedy).at(&self.0))
    }

    fn choose<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Error> {
        let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" or ");
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&self.1));
        chosen
            .map(|(_, choice)| *choice)
            .ok_or_else(|| self.refuse("mcpramp does not support this value", &format!("Use {}.", names())))
    }

    fn millis(&self) -> Result<Duration, Error> {
        let millis =
            self.1.parse::<u32>().ok().filter(|millis| *millis > 0).map(|millis| Duration::from_millis(millis.into()));
        millis.ok_or_else(|| self.refuse("it is not a number of milliseconds", "Write it like 5000."))
    }

    fn pairs(&self) -> Result<Vec<(String, String)>, Error> {
        let decoded = |text: &str| percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
        let pairs = self.1.split(',').filter(|pair| !pair.trim().is_empty()).map(|pair| pair.split_once('='));
        let pairs: Option<_> = pairs.map(|pair| pair.map(|(name, value)| (decoded(name), decoded(value)))).collect();
        pairs.ok_or_else(|| self.refuse("it is not a list of pairs", "Write it like name=value,other=value."))
    }
}

impl Otlp {
    /// `None` if neither the flag nor a variable names a collector, or if the variables turn both signals off.
    pub fn new(flag: Option<&str>, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>, Error> {
        let variables = Variables(&variable);
        if variables.get("SDK_DISABLED").is_some_and(|Variable(_, value)| value.eq_ignore_ascii_case("true")) {
            return Ok(None);
        }
        let (metrics, traces) = (variables.collector("METRICS", flag)?, variables.collector("TRACES", flag)?);
        if metrics.is_none() && traces.is_none() {
            return Ok(None);
        }
        if let Some(temporality) =
            variables.get("EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE").filter(|_| metrics.is_some())
        {
            temporality.choose(&[("cumulative", ())])?;
        }
        let mut resource = variables.get("RESOURCE_ATTRIBUTES").map_or(Ok(Vec::new()), |list| list.pairs())?;
        resource.extend(variables.get("SERVICE_NAME").map(|Variable(_, name)| ("service.name".into(), name)));
        let interval =
            variables.get("METRIC_EXPORT_INTERVAL").map_or(Ok(Duration::from_secs(5)), |interval| interval.millis())?;
        Ok(Some(Self { metrics, traces, resource, interval, sampling: variables.sampling()? }))
    }

    pub(in crate::engine) fn sampling(&self) -> Option<Sampling> {
        self.traces.as_ref().map(|_| self.sampling).filter(|sampling| sampling.share > 0.0)
    }
}

/// What goes where, without secrets.
impl std::fmt::Display for Otlp {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let signals = [("metrics", &self.metrics), ("traces", &self.traces)];
        let routes = signals
            .iter()
            .filter_map(|(signal, to)| Some(format!("{signal} to {}", show_url(&to.as_ref()?.server.url))));
        f.write_str(&routes.collect::<Vec<_>>().join(" and "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(flag: Option<&str>, variables: &[(&str, &str)]) -> Result<Option<Otlp>, Error> {
        Otlp::new(flag, |name| {
            variables
                .iter()
                .find(|(known, _)| name.strip_prefix("OTEL_") == Some(known))
                .map(|(_, value)| (*value).into())
        })
    }

    #[test]
    fn only_a_signals_own_endpoint_is_taken_as_it_is() {
        let routes = |flag, variables| read(flag, variables).unwrap().map(|otlp| otlp.to_string()).unwrap_or_default();
        let both = [("EXPORTER_OTLP_ENDPOINT", "http://a:1/x/"), ("EXPORTER_OTLP_TRACES_ENDPOINT", "http://b:2/y")];
        assert_eq!(routes(None, &both), "metrics to http://a:1/x/v1/metrics and traces to http://b:2/y");
        assert_eq!(
            routes(Some("http://c:3/v1/traces"), &both),
            "metrics to http://c:3/v1/metrics and traces to http://c:3/v1/traces"
        );
        assert_eq!(routes(Some("localhost:4317"), &[("TRACES_EXPORTER", "none")]), "metrics to http://localhost:4317/");
        assert_eq!(
            routes(Some("localhost:4318"), &[("SDK_DISABLED", "TRUE")]) + &routes(None, &[("TRACES_SAMPLER", "odd")]),
            ""
        );
    }

    #[test]
    fn a_bad_variable_is_named_and_not_quoted() {
        for (name, value) in [
            ("EXPORTER_OTLP_HEADERS", "Bearer hush"),
            ("EXPORTER_OTLP_PROTOCOL", "hush"),
            ("METRIC_EXPORT_INTERVAL", "0"),
        ] {
            let said = read(Some("localhost:4318"), &[(name, value)]).err().unwrap().to_string();
            assert!(said.starts_with(&format!("OTEL_{name}: ")) && !said.contains("hush"), "{said}");
        }
    }
}
