//! Flags that say where a report goes, and sending it there.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

use mcpramp::engine::Error;
use mcpramp::engine::files::{Claims, OutputFile, json_line};
use mcpramp::engine::history::History;
use mcpramp::engine::outlets::{Otlp, Outlets, Scrape};
use mcpramp::report::Report;
use mcpramp::report::metrics::Metrics;
use mcpramp::report::text::printable;
use serde::Serialize;

use super::note;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputFlags {
    /// Print the report as one line of JSON; all else goes to stderr
    #[arg(long)]
    json: bool,
    /// For a container's log: print all on stderr, and last of all the report as one line of at most 2 MiB
    #[arg(long, conflicts_with = "json")]
    json_last: bool,
    /// Write the report as JSON
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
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
#[derive(clap::Args)]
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
    /// Keep no copy of the run in the history
    #[arg(long)]
    no_history: bool,
}

/// A fifth of the size at which a kubelet rotates a log.
const LAST_LINE_BYTES: usize = 2 << 20;

type Renderer = fn(&Report) -> String;

pub(super) struct Outputs {
    /// Unless stdout is taken, or must stay empty.
    prints_summary: bool,
    json_last: bool,
    files: Vec<(OutputFile, Renderer)>,
}

impl OutputFlags {
    /// Comes after any other claim, since one on stdout moves the summary.
    pub(super) fn claim(&self, claims: &mut Claims) -> Result<Outputs, Error> {
        let stdout = self.json.then(|| PathBuf::from("-"));
        let wanted: [(_, Renderer); 5] = [
            (&self.out, json_line),
            (&self.html, Report::to_html),
            (&self.csv, Report::to_csv),
            (&self.prometheus, |report| Metrics::of(report).to_string()),
            (&stdout, json_line),
        ];
        let files = wanted
            .into_iter()
            .filter_map(|(path, render)| Some(claims.claim(path.as_ref()?).map(|file| (file, render))));
        let files = files.collect::<Result<_, _>>()?;
        Ok(Outputs { prints_summary: !claims.has_stdout() && !self.json_last, json_last: self.json_last, files })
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
            history: if self.no_history { None } else { Some(History::of_user()?.claim()?) },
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

impl Outputs {
    /// Each output is tried, whatever became of the others.
    pub(super) fn write(&self, report: &Report) -> Vec<Result<(), Error>> {
        let mut outcomes: Vec<_> = self.files.iter().map(|(file, render)| file.write(&render(report))).collect();
        match self.prints_summary {
            true => outcomes.push(print_as(report, false)),
            false => note(report.to_string().trim_end()),
        }
        outcomes
    }

    /// A container's two streams are merged in no fixed order, so this goes where all else went.
    pub(super) fn end_log(&self, report: &Report) {
        if self.json_last {
            note(json_line(&report.abridged(LAST_LINE_BYTES)).trim_end());
        }
    }
}

/// A reader that has gone away, as `head` does, is no error.
pub(super) fn print_as(document: &(impl Serialize + Display), json: bool) -> Result<(), Error> {
    let text = if json { json_line(document) } else { document.to_string() };
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::system("cannot write to stdout", error)),
        _ => Ok(()),
    }
}
