//! A load test in a few lines of Rust.

use std::path::Path;
use std::time::Duration;

use mcpramp_model::quantity::Rate;
use mcpramp_report::Report;

use crate::engine::outlets::Outlets;
use crate::engine::settings::Settings;
use crate::engine::{self, Error};

/// What the flags of `mcpramp run` say, with the same defaults. It prints nothing, and keeps no history.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use std::time::Duration;
/// let report = mcpramp::LoadTest::url(&mcpramp::demo_server::start()?)
///     .tool("search_articles", serde_json::json!({"query": "printer ${n}"}))
///     .rate(10)
///     .duration(Duration::from_secs(1))
///     .fail_on("p95<20s")?
///     .run()
///     .await?;
/// assert_eq!(report.outcome(), mcpramp::report::Outcome::Passed, "{report}");
/// assert_eq!(report.instances.succeeded, 10);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
pub struct LoadTest {
    /// For all that has no method here.
    pub settings: Settings,
}

impl LoadTest {
    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(&mut self.settings);
        self
    }

    pub fn url(url: &str) -> Self {
        Self::default().with(|settings| settings.target.url = Some(url.into()))
    }

    /// A stdio server: its program, and that program's arguments.
    pub fn command(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::default().with(|settings| settings.target.command = words.into_iter().map(Into::into).collect())
    }

    pub fn scenario(file: impl AsRef<Path>) -> Self {
        Self::default().with(|settings| settings.target.target = Some(file.as_ref().display().to_string()))
    }

    /// Adds a tool to the mix. `name` may end in `=WEIGHT`.
    pub fn tool(self, name: &str, arguments: serde_json::Value) -> Self {
        self.with(|settings| {
            settings.calls.tools.push(name.into());
            settings.calls.args.push(arguments.to_string());
        })
    }

    pub fn rate(self, per_second: u32) -> Self {
        self.with(|settings| settings.load.rate = Some(Rate::per_second(per_second.into())))
    }

    pub fn duration(self, duration: Duration) -> Self {
        self.with(|settings| settings.load.duration = Some(duration))
    }

    pub fn concurrency(self, users: u64) -> Self {
        self.with(|settings| settings.load.concurrency = Some(users))
    }

    pub fn requests(self, count: u64) -> Self {
        self.with(|settings| settings.load.requests = Some(count))
    }

    pub fn fail_on(self, gate: &str) -> Result<Self, Error> {
        let gate = gate.parse().map_err(Error::Usage)?;
        Ok(self.with(|settings| settings.fail_on.push(gate)))
    }

    /// Needs a Tokio runtime with I/O and time. A gate that fails is no error: see [`Report::outcome`].
    pub async fn run(&self) -> Result<Report, Error> {
        let prepared = engine::Prepared::new(&self.settings, |_| None)?;
        prepared.run(&mut Outlets::default(), futures_util::stream::pending(), |_| {}).await
    }
}
