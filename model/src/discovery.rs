//! What the first walk learns about a server.

use crate::measure::Failure;
use crate::scenario::Scenario;
use crate::step::{List, Step};
use crate::tool::Tool;
use crate::walk::{Leg, Opening, Transcript, Walk};

#[derive(Clone, Debug)]
pub struct Discovery {
    pub opening: Opening,
    pub tools: Vec<Tool>,
    /// The pages of `tools/list`, with the tools moved out of them.
    pub pages: Vec<Leg>,
}

impl Discovery {
    pub fn walk(scenario: &Scenario) -> Walk {
        let (Scenario { target, secrets, .. }, timeout) = (scenario, scenario.setup_timeout());
        Walk {
            target: target.clone(),
            secrets: secrets.clone(),
            timeout,
            steps: vec![Step::list(List::Tools, timeout)],
        }
    }

    pub fn from_transcript(transcript: Transcript) -> Result<Self, Failure> {
        let (mut tools, mut pages) = (Vec::new(), Vec::new());
        for step in transcript.steps {
            step.failure.map_or(Ok(()), Err)?;
            pages.extend(step.legs);
        }
        for listed in pages.iter_mut().filter_map(|page| page.result.get_mut("tools")?.as_array_mut()) {
            tools.extend(listed.drain(..).filter_map(Tool::new));
        }
        Ok(Self { opening: transcript.opening, tools, pages })
    }
}
