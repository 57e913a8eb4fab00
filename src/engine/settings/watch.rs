//! Settings that say how the target itself is watched.

use std::time::Duration;

use mcpramp_model::context::Context;
use mcpramp_model::quantity::parse_duration;
use mcpramp_model::target::{HttpServer, parse_url};
use mcpramp_model::template::{Scope, Text};

use super::HttpSettings;
use crate::engine::Error;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Watching the target")]
pub struct WatchSettings {
    /// Read the target's memory and CPU from its Prometheus endpoint; a stdio server needs none
    #[arg(long, value_name = "URL")]
    pub target_metrics: Option<Text>,
    /// Go on watching for this long after the load, to see whether memory is given back
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    pub cooldown: Option<Duration>,
}

impl WatchSettings {
    /// Headers may hold credentials, so the endpoint gets the target's only if it has the target's origin.
    pub(super) fn metrics_server(
        &self,
        http: &HttpSettings,
        context: &Context,
        scope: &mut Scope,
    ) -> Result<Option<HttpServer>, Error> {
        let Some(text) = &self.target_metrics else { return Ok(None) };
        let url = scope.expand(text).and_then(|url| parse_url(&url));
        let url = url.map_err(|mistake| Error::Usage(mistake.at("--target-metrics").pointing_at(text.position)))?;
        let mut server = HttpServer { version: None, ..http.origin(url, false, scope)? };
        if let Some(target) = context
            .http_servers()
            .find(|target| target.url.origin() == server.url.origin() && server.headers.is_empty())
        {
            (server.headers, server.version) = (target.headers.clone(), target.version);
        }
        Ok(Some(server))
    }
}
