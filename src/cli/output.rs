//! Flags that say where a report or another result goes, and sending it there.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use mcpramp::engine::Error;
use mcpramp::engine::files::{Claims, OutputFile, json_line, unless_abandoned, write_json};
use mcpramp::engine::history::History;
use mcpramp::engine::outlets::{Otlp, Outlets, Scrape};
use mcpramp::report::Report;
use mcpramp::report::metrics::Metrics;
use mcpramp::report::text::printable;
use serde::Serialize;

use super::note;

/// What `run`, `check` and `compare` can all give.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Output")]
pub(super) struct VerdictFlags {
    /// Print the result as one line of JSON; all else goes to stderr
    #[arg(long)]
    json: bool,
    /// Print it as Markdown, for a pull request; all else goes to stderr
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Write what passed and what failed as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Output")]
pub(super) struct HistoryFlags {
    /// Keep no copy of a run in the history
    #[arg(long)]
    no_history: bool,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputFlags {
    #[command(flatten)]
    verdict: VerdictFlags,
    /// For a container's log: print all on stderr, and last of all the report as one line of at most 2 MiB
    #[arg(long, conflicts_with_all = ["json", "markdown"])]
    json_last: bool,
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    pub(super) out: Option<PathBuf>,
    /// Write it as one page with charts, which works offline
    #[arg(long, value_name = "FILE")]
    pub(super) html: Option<PathBuf>,
    /// Write a row for the run and for each step
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Write its metrics in Prometheus's text format
    #[arg(long, value_name = "FILE")]
    prometheus: Option<PathBuf>,
}

/// For what only a run under way can give.
#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Output")]
pub(super) struct LiveFlags {
    /// Write every measured instance as it ends, in JSON Lines
    #[arg(long, value_name = "FILE")]
    records: Option<PathBuf>,
    /// Serve live metrics for Prometheus at /metrics
    #[arg(long, value_name = "HOST:PORT")]
    metrics_listen: Option<String>,
    /// Export metrics and a sample of traces to this OpenTelemetry collector [default: OTEL_EXPORTER_OTLP_ENDPOINT]
    #[arg(long, value_name = "URL")]
    otlp: Option<String>,
    #[command(flatten)]
    history: HistoryFlags,
}

/// A fifth of the size at which a kubelet rotates a log.
const LAST_LINE_BYTES: usize = 2 << 20;

type Renderer<Document> = fn(&Document) -> String;

/// The form in which a document goes to a file.
pub(super) enum Format<Document> {
    Json,
    Text(Renderer<Document>),
}

type Wanted<Document> = (Option<PathBuf>, Format<Document>);

pub(super) struct Outputs<Document = Report> {
    /// Unless stdout is taken, or must stay empty.
    prints_summary: bool,
    json_last: bool,
    files: Vec<(OutputFile, Format<Document>)>,
}

pub(super) fn stdout_if(is_wanted: bool) -> Option<PathBuf> {
    is_wanted.then(|| "-".into())
}

impl VerdictFlags {
    pub(super) fn wanted<D>(&self, markdown: Renderer<D>, junit: Renderer<D>) -> [Wanted<D>; 3] {
        [
            (self.junit.clone(), Format::Text(junit)),
            (stdout_if(self.markdown), Format::Text(markdown)),
            (stdout_if(self.json), Format::Json),
        ]
    }
}

impl HistoryFlags {
    pub(super) fn claim(&self) -> Result<Option<History>, Error> {
        (!self.no_history).then(|| History::of_user()?.claim()).transpose()
    }
}

impl OutputFlags {
    pub(super) fn claim(&self, claims: &mut Claims) -> Result<Outputs, Error> {
        let files: [Wanted<Report>; 4] = [
            (self.out.clone(), Format::Json),
            (self.html.clone(), Format::Text(Report::to_html)),
            (self.csv.clone(), Format::Text(Report::to_csv)),
            (self.prometheus.clone(), Format::Text(|report| Metrics::of(report).to_string())),
        ];
        let verdicts = self.verdict.wanted(Report::to_markdown, |report| report.checklist().to_junit());
        let outputs = Outputs::claim(files.into_iter().chain(verdicts), claims)?;
        Ok(Outputs { prints_summary: outputs.prints_summary && !self.json_last, json_last: self.json_last, ..outputs })
    }
}

impl LiveFlags {
    /// Variables that were set for some other program must not stop a run that did not ask for an export.
    fn otlp(&self) -> Result<Option<Otlp>, Error> {
        match Otlp::new(self.otlp.as_deref(), |name| std::env::var(name).ok()) {
            Err(error) if self.otlp.is_none() => {
                note(&printable(&format!("warning: nothing is exported. {error}")));
                Ok(None)
            }
            otlp => otlp,
        }
    }

    pub(super) async fn claim(&self, claims: &mut Claims) -> Result<Outlets, Error> {
        let mut outlets = Outlets {
            records: self.records.as_ref().map(|path| claims.claim(path)).transpose()?,
            otlp: self.otlp()?,
            history: self.history.claim()?,
            ..Outlets::default()
        };
        if let Some(address) = &self.metrics_listen {
            let scrape = outlets.scrape.insert(Scrape::listen(address).await?);
            note(&format!("Serving metrics at http://{}/metrics", scrape.address));
        }
        match (&outlets.otlp, &self.otlp) {
            (Some(otlp), _) => note(&printable(&format!("Exporting {otlp}"))),
            (None, Some(_)) => note("warning: the OTEL_* variables turn --otlp off"),
            (None, None) => {}
        }
        Ok(outlets)
    }
}

impl<Document: Serialize + Display> Outputs<Document> {
    /// Comes after any other claim, since one on stdout moves the summary.
    pub(super) fn claim(
        wanted: impl IntoIterator<Item = Wanted<Document>>,
        claims: &mut Claims,
    ) -> Result<Self, Error> {
        let files =
            wanted.into_iter().filter_map(|(path, format)| Some(claims.claim(&path?).map(|file| (file, format))));
        let files = files.collect::<Result<_, _>>()?;
        Ok(Self { prints_summary: !claims.has_stdout(), json_last: false, files })
    }

    /// Each output is tried, whatever became of the others.
    pub(super) fn write(&self, document: &Document) -> Vec<Result<(), Error>> {
        let write = |(file, format): &(OutputFile, Format<Document>)| {
            file.write(|sink| match format {
                Format::Json => write_json(document, sink),
                Format::Text(render) => sink.write_all(render(document).as_bytes()),
            })
        };
        let mut outcomes: Vec<_> = self.files.iter().map(write).collect();
        match self.prints_summary {
            true => outcomes.push(print_as(document, false)),
            false => note(fitted(document, io::stderr()).trim_end()),
        }
        outcomes
    }
}

impl Outputs {
    /// A container's two streams are merged in no fixed order, so this goes where all else went.
    pub(super) fn end_log(&self, report: &Report) {
        if self.json_last {
            note(json_line(&report.abridged(LAST_LINE_BYTES)).trim_end());
        }
    }
}

/// Within the width of the terminal that the stream goes to, or else within `COLUMNS`.
pub(super) fn fitted(document: &impl Display, stream: impl AsFd) -> String {
    let of_terminal = terminal_size::terminal_size_of(stream).map(|(width, _)| width.0);
    match of_terminal.or_else(|| std::env::var("COLUMNS").ok()?.parse().ok()).filter(|width| *width > 0) {
        Some(width) => format!("{document:width$}", width = width.into()),
        None => document.to_string(),
    }
}

pub(super) fn print_as(document: &(impl Serialize + Display), json: bool) -> Result<(), Error> {
    print(&if json { json_line(document) } else { fitted(document, io::stdout()) })
}

pub(super) fn print(text: &str) -> Result<(), Error> {
    printed(io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()))
}

pub(super) fn printed(outcome: io::Result<()>) -> Result<(), Error> {
    unless_abandoned(outcome).map_err(|error| Error::system("cannot write to stdout", error))
}
