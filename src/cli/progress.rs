//! How a run is going: a live display on a terminal, and a plain line now and then anywhere else.

use std::cell::Cell;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use mcpramp::engine::{Event, Phase, Progress};
use mcpramp::model::plan::Plan;
use mcpramp::model::quantity::show_duration;
use mcpramp::report::Paragraph;
use mcpramp::report::text::{self, count, printable, time};

use super::note;
use super::output::fitted;

const BAR_STEPS: u64 = 1000;

pub(super) struct Display {
    bar: ProgressBar,
    seconds: Cell<u64>,
}

fn announce(plan: &Plan) {
    if let Some((chosen, skipped)) = plan.choice.as_ref().map(text::choice) {
        note(&format!("No --tool was given, so calling: {chosen}"));
        skipped.into_iter().for_each(|skipped| note(&format!("Skipping: {skipped}")));
    }
    plan.warnings.iter().for_each(|warning| note(&format!("warning: {}", printable(warning))));
    note(&printable(&format!(
        "Running {} at {}; seed {}",
        plan.context.secrets.redactor().redact(&plan.name),
        plan.load,
        plan.seed.0
    )));
}

impl Display {
    pub(super) fn new() -> Self {
        let style = ProgressStyle::with_template("{wide_bar}\n{msg}").unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::with_draw_target(Some(BAR_STEPS), ProgressDrawTarget::stderr()).with_style(style);
        Self { bar, seconds: Cell::new(0) }
    }

    pub(super) fn show(&self, event: Event<'_>) {
        let tell = |line: String| self.bar.suspend(|| note(&printable(&line)));
        match event {
            Event::Starting(plan) => self.bar.suspend(|| announce(plan)),
            Event::Measured(..) => {}
            Event::Progress(progress) => self.update(progress),
            Event::NotTornDown(ref mistake) => tell(format!("warning: the teardown failed: {mistake}")),
            Event::Cancelling => tell("Stopping. Press Ctrl-C again to give up the calls in flight.".into()),
            Event::Aborting(gate) => tell(format!("Stopping, since {} can no longer hold.", gate.expression)),
            Event::LeftBehind(id) => tell(format!(
                "warning: the run {id} may have left things behind; remove them with `mcpramp cleanup FILE --run {id}`"
            )),
            Event::Tried(trial) => tell(format!("{}/s {trial}", text::figure(trial.rate_per_s))),
            Event::Recovering => tell("Waiting for the target to recover".into()),
        }
        if let Event::Starting(_) = event {
            self.seconds.set(0);
            self.bar.set_position(0);
            self.bar.set_message("starting");
        }
    }

    fn update(&self, progress: &Progress) {
        let Progress { phase, offered_per_s, succeeded_per_s, succeeded, unsuccessful, active, .. } = *progress;
        let left =
            progress.time_left.map(|left| format!("{} left", show_duration(Duration::from_secs(left.as_secs()))));
        let state = match (phase, left) {
            (Phase::Draining, _) => "draining".into(),
            (Phase::Cooldown, _) => "cooling down".into(),
            (Phase::Warmup, None) => "warming up".into(),
            (Phase::Warmup, Some(left)) => format!("warming up, {left}"),
            (Phase::Measuring, left) => left.unwrap_or_else(|| "running".into()),
        };
        let rates = format!("{state}: {}/s offered, {}/s achieved", count(offered_per_s), count(succeeded_per_s));
        let latency = |permille| {
            progress.latency.permille(permille).map_or_else(|| "-".into(), |micros| time(micros as f64 / 1000.0))
        };
        let [succeeded, failed, active] = [succeeded, unsuccessful, active].map(count);
        let counts = format!(
            "{succeeded} ok, {failed} failed, {active} active; p50 {}, p95 {}, p99 {}",
            latency(500),
            latency(950),
            latency(990)
        );

        self.seconds.update(|seconds| seconds + 1);
        // A long run must not bury a CI log.
        let period = if self.seconds.get() <= 60 { 2 } else { 10 };
        if !self.bar.is_hidden() {
            self.bar.set_position((progress.fraction_done * BAR_STEPS as f64) as u64);
            let lines = fitted(&Paragraph(&format!("{rates}\n{counts}")), std::io::stderr());
            self.bar.set_message(lines.trim_end().to_owned());
        } else if self.seconds.get().is_multiple_of(period) && (phase != Phase::Draining || progress.active > 0) {
            note(&format!("{rates}; {counts}"));
        }
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
