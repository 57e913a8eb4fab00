//! Where a run goes while it is under way: the history, a file of records, a scrape and a collector.

mod otlp;
mod scrape;

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use mcpramp_controller::News;
use mcpramp_model::measure::{Interval, Totals};
use mcpramp_model::scenario::Scenario;
use mcpramp_report::metrics::Metrics;
use mcpramp_report::{Prologue, Report};

use super::Error;
use super::files::OutputFile;
use super::history::{History, Saving};
use super::spool::{Job, Spool};
use otlp::Exporter;
pub use otlp::Otlp;
pub use scrape::Scrape;

/// None of them can delay the load, or end it. They serve one run.
#[derive(Default)]
pub struct Outlets {
    pub history: Option<History>,
    pub records: Option<OutputFile>,
    pub scrape: Option<Scrape>,
    pub otlp: Option<Otlp>,
    pub opened: Opened,
}

/// What [`Outlets`] hold between the start of the load and their closing.
#[derive(Default)]
pub struct Opened {
    saving: Option<Saving>,
    records: Option<Spool>,
    exporter: Option<Exporter>,
}

impl Outlets {
    /// Asks the agents for what these outlets need.
    pub(super) fn fit(&self, scenario: &mut Scenario) {
        scenario.watch.streams_records = self.records.is_some();
        scenario.watch.traces = self.otlp.as_ref().and_then(Otlp::sampling);
    }

    pub fn open(&mut self, prologue: &Prologue) -> Result<(), Error> {
        self.opened = Opened {
            exporter: self.otlp.as_ref().map(|otlp| Exporter::start(otlp, prologue)).transpose()?,
            saving: self.history.as_ref().map(|history| history.begin(prologue)).transpose()?,
            records: self.records.as_ref().map(|file| Spool::start(file.clone())).transpose()?,
        };
        Ok(())
    }

    pub fn take(&mut self, prologue: &Prologue, news: News<'_>) {
        let Opened { saving, records, exporter } = &mut self.opened;
        match news {
            News::Starting { origin, totals } => {
                let origin = SystemTime::now() + origin.saturating_duration_since(Instant::now());
                saving.iter_mut().for_each(|saving| saving.journal.refresh(totals));
                exporter.iter_mut().for_each(|exporter| exporter.origin = origin);
                self.publish(prologue, totals, None);
            }
            News::Progress(_) => {}
            News::Second { second, totals } => {
                saving.iter_mut().for_each(|saving| saving.journal.add(second, totals));
                exporter.iter_mut().for_each(|exporter| exporter.add_traces(&second.interval.records.traced));
                self.publish(prologue, totals, Some(&second.interval));
            }
            News::RecordLines(lines) => {
                records.iter_mut().zip([lines]).for_each(|(spool, lines)| spool.push(Job::Append(lines)))
            }
        }
    }

    fn publish(&self, prologue: &Prologue, totals: &Totals, latest: Option<&Interval>) {
        if self.scrape.is_some() || self.opened.exporter.is_some() {
            let metrics = Arc::new(Metrics::live(prologue, totals, latest));
            self.scrape.iter().for_each(|scrape| scrape.publish(metrics.clone()));
            self.opened.exporter.iter().for_each(|exporter| exporter.publish(metrics.clone()));
        }
    }

    /// Puts the report into the history.
    pub async fn save(&mut self, report: &Report) -> Result<(), Error> {
        if let Some(saving) = self.opened.saving.take() { saving.finish(report).await } else { Ok(()) }
    }

    /// Finishes the records and the export, which may take a while. `tell` hears of an export that failed.
    pub async fn flush(&mut self, report: &Report, tell: impl Fn(&str)) -> Result<(), Error> {
        let (records, exporter) = (self.opened.records.take(), self.opened.exporter.take());
        let export = async {
            if let Some(exporter) = exporter {
                exporter
                    .finish(Metrics::of(report).into())
                    .await
                    .iter()
                    .for_each(|problem| tell(&format!("warning: {problem}")));
            }
        };
        let records = async { if let Some(spool) = records { spool.finish().await } else { Ok(()) } };
        tokio::join!(records, export).0
    }

    /// Waits for the scrape that takes the final figures, if one is to be expected. `tell` hears of that wait.
    pub async fn linger(self, report: &Report, tell: impl Fn(&str)) {
        if let Some(scrape) = self.scrape {
            scrape.finish(Metrics::of(report).into(), tell).await;
        }
    }
}
