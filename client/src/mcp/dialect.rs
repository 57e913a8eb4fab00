//! What a client says about itself.

use mcpramp_model::target::{Capabilities, Capability, Revision, Server, Target};
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(super) struct Dialect {
    pub(super) revision: Revision,
    pub(super) capabilities: Capabilities,
    has_client_credentials: bool,
}

impl Dialect {
    pub(super) fn new(target: &Target, revision: Revision) -> Self {
        let has_client_credentials = matches!(&target.server, Server::Http(server) if server.oauth.is_some());
        Self { revision, capabilities: target.capabilities.clone(), has_client_credentials }
    }

    pub(super) fn at(&self, revision: Revision) -> Self {
        Self { revision, ..self.clone() }
    }

    pub(super) fn client_info() -> Value {
        json!({"name": crate::NAME, "version": crate::VERSION})
    }

    pub(super) fn declared_capabilities(&self) -> Value {
        let offers = |capability| self.capabilities.has(capability);
        let mut declared = json!({});
        for (name, is_declared) in [
            ("elicitation", offers(Capability::Elicitation) && self.revision >= Revision::Jun2025),
            ("sampling", offers(Capability::Sampling)),
            ("roots", offers(Capability::Roots)),
        ] {
            if is_declared {
                declared[name] = json!({});
            }
        }
        for (name, is_declared) in [
            ("io.modelcontextprotocol/tasks", offers(Capability::Tasks) && self.revision.is_modern()),
            ("io.modelcontextprotocol/oauth-client-credentials", self.has_client_credentials),
        ] {
            if is_declared {
                declared["extensions"][name] = json!({});
            }
        }
        declared
    }
}

#[cfg(test)]
impl Dialect {
    pub(super) fn sample(revision: Revision) -> Self {
        Self { revision, capabilities: Capabilities::default(), has_client_credentials: false }
    }
}
