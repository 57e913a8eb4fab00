//! What steps need in order to run, in a walk or under load: whom to call, and what is known so far.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::checks::Checks;
use crate::limits;
use crate::mistake::Mistake;
use crate::secrets::Secrets;
use crate::step::{Request, Step};
use crate::target::{HttpServer, Server, Target, Verdict, show_url};
use crate::template::Variable;

const LEAST_SETUP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Context {
    /// The MCP server, unless all steps are plain HTTP.
    pub target: Option<Target>,
    /// Until discovery has settled it, a walk finds out for itself.
    pub verdict: Option<Verdict>,
    /// Where plain HTTP steps go.
    pub origins: Vec<HttpServer>,
    /// Of a step that has none of its own.
    pub timeout: Duration,
    pub secrets: Secrets,
    /// The variables whose values are secret.
    pub tokens: Vec<Variable>,
    /// What `setup` captured, as JSON by slot.
    pub captured: Vec<Option<String>>,
}

impl Context {
    /// For what comes before the load. A timeout that suits a call would often not let a server start.
    pub fn setup_timeout(&self) -> Duration {
        self.timeout.clamp(LEAST_SETUP_TIMEOUT, limits::DURATION)
    }

    pub fn is_stdio(&self) -> bool {
        self.target.as_ref().is_some_and(|target| matches!(target.server, Server::Stdio(_)))
    }

    pub fn http_servers(&self) -> impl Iterator<Item = &HttpServer> {
        let mcp = self
            .target
            .iter()
            .filter_map(|target| if let Server::Http(server) = &target.server { Some(&**server) } else { None });
        mcp.chain(&self.origins)
    }

    /// Names what is tested, without any secret.
    pub fn subject(&self) -> String {
        let origins = self.origins.iter().map(|origin| show_url(&origin.url));
        let names: Vec<_> = self.target.iter().map(|target| target.server.to_string()).chain(origins).collect();
        self.secrets.redactor().redact(&names.join(", ")).into()
    }

    /// Holds for every step made here. An agent asks again, since it relies on this and has its steps from a peer.
    pub fn check<'a>(&self, steps: impl IntoIterator<Item = &'a Step>) -> Result<(), Mistake> {
        for step in steps {
            let has_its_server = match &step.request {
                Request::Mcp(_) => self.target.is_some(),
                Request::Http(http) => http.origin < self.origins.len(),
            };
            if !has_its_server {
                let remedy = "Add `server: {url: ...}` or `server: {command: ...}`, or name one on the command line.";
                return Err(
                    Mistake::new(format!("the step `{}` needs a server", step.name), remedy).pointing_at(step.position)
                );
            }
            if step.timeout.is_zero() || step.longest() > 2 * limits::DURATION {
                return Err(Mistake::new("a timeout of zero lets no call through", "Give it a time, like 30s.")
                    .pointing_at(step.position));
            }
            if step.captures.iter().any(|capture| capture.slot >= limits::CAPTURES) {
                return Err(Mistake::too_many("captures", limits::CAPTURES));
            }
            Checks::new(step)?;
        }
        Ok(())
    }
}
