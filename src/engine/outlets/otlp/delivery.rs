//! Carries one signal to its collector, over HTTP or gRPC, and keeps count of what did not get there.

use std::error::Error;
use std::io::Write;

use mcpramp_client::{Api, Options};
use mcpramp_model::measure::{ErrorClass, Failure};
use mcpramp_model::target::{Header, HttpServer, Tls, show_url};
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceResponse;
use prost::Message;
use tonic::client::Grpc;
use tonic::codec::CompressionEncoding;
use tonic::metadata::{AsciiMetadataKey, MetadataValue};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity};

use super::settings::Collector;

/// The answers for metrics and for traces have the same fields under the same numbers.
type Receipt = ExportMetricsServiceResponse;
type Trouble = Box<dyn Error>;

pub(super) struct Delivery {
    collector: Collector,
    grpc_method: &'static str,
    link: Option<Link>,
    /// Why the latest export that failed did.
    pub(super) problem: Option<String>,
}

enum Link {
    Http(Api),
    Grpc(Grpc<Channel>),
}

async fn connect(Collector { server, is_grpc, compresses, .. }: &Collector) -> Result<Link, Trouble> {
    if !is_grpc {
        let ours = [("content-type", "application/x-protobuf")]
            .into_iter()
            .chain(compresses.then_some(("content-encoding", "gzip")));
        let ours = ours.map(|(name, value)| Header { name: name.into(), value: value.into() });
        let server = HttpServer { headers: server.headers.iter().cloned().chain(ours).collect(), ..server.clone() };
        return Ok(Link::Http(Api::new(&server, &Options::default()).await.map_err(|fault| fault.message)?));
    }
    let mut endpoint = Channel::from_shared(server.url.origin().ascii_serialization())?;
    if server.url.scheme() == "https" {
        let Tls { extra_roots, identity, .. } = &server.tls;
        let trust =
            ClientTlsConfig::new().with_native_roots().ca_certificates(extra_roots.iter().map(Certificate::from_pem));
        endpoint = endpoint.tls_config(
            identity.iter().fold(trust, |tls, ours| tls.identity(Identity::from_pem(&ours.certificates, &ours.key))),
        )?;
    }
    let grpc = Grpc::new(endpoint.connect().await?);
    Ok(Link::Grpc(if *compresses { grpc.send_compressed(CompressionEncoding::Gzip) } else { grpc }))
}

impl Delivery {
    pub(super) fn new(collector: Collector, grpc_method: &'static str) -> Self {
        Self { collector, grpc_method, link: None, problem: None }
    }

    /// Returns how many spans or data points the collector refused, or `None` if it took nothing. Nothing is sent twice.
    pub(super) async fn send(&mut self, message: impl Message + 'static) -> Option<u64> {
        let sent = tokio::time::timeout(self.collector.timeout, self.exchange(message)).await;
        let (refused, cause) = match sent
            .map(|receipt| receipt.map(|receipt| receipt.partial_success.unwrap_or_default()))
        {
            Ok(Ok(part)) => match part.rejected_data_points.unsigned_abs() {
                0 => return Some(0),
                refused => (Some(refused), format!("it refused {refused} and took the rest: {}", part.error_message)),
            },
            Ok(Err(trouble)) => (None, mcpramp_controller::root_cause(&*trouble)),
            Err(_) => (None, "it did not answer".into()),
        };
        let cause = Failure::new(ErrorClass::Other, &cause, &self.collector.secrets.redactor()).message;
        (self.link, self.problem) = (None, Some(format!("{}: {cause}", show_url(&self.collector.server.url))));
        refused
    }

    async fn exchange(&mut self, message: impl Message + 'static) -> Result<Receipt, Trouble> {
        let link = match &mut self.link {
            Some(link) => link,
            none => none.insert(connect(&self.collector).await?),
        };
        match link {
            Link::Http(api) => {
                let mut body = message.encode_to_vec();
                if self.collector.compresses {
                    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                    body = packer.write_all(&body).and_then(|()| packer.finish())?;
                }
                let reply = api.fetch(Some(&body)).await.map_err(|fault| fault.message)?;
                let is_success = (200..300).contains(&reply.status());
                if is_success {
                    Ok(Receipt::decode(reply.body()).unwrap_or_default())
                } else {
                    Err(reply.fault().message.into())
                }
            }
            Link::Grpc(grpc) => {
                let mut request = tonic::Request::new(message);
                for Header { name, value } in &self.collector.server.headers {
                    request.metadata_mut().append(name.parse::<AsciiMetadataKey>()?, MetadataValue::try_from(value)?);
                }
                grpc.ready().await?;
                Ok(grpc
                    .unary(request, self.grpc_method.parse()?, tonic_prost::ProstCodec::default())
                    .await?
                    .into_inner())
            }
        }
    }
}
