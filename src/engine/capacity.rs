//! Conducts a search for capacity: a run for each rate that it asks for, and a wait after each that overloaded.

use std::time::{Duration, Instant};

use mcpramp_model::gate::{Gate, Metric};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::quantity::{Rate, show_duration};
use mcpramp_report::{Capacity, RateTrial, Report, Search, Verdict};

use super::series::{Partial, Series, number_after};
use super::settings::{LoadSettings, Settings};
use super::{Ask, Error, Event, Prepared};

const PROBE_CALLS: u64 = 5;
const BETWEEN_PROBES: Duration = Duration::from_secs(1);

pub struct CapacitySearch {
    settings: Settings,
    ask: Ask,
    recovery_limit: Duration,
    search: Search,
    subject: Capacity,
    /// The `${n}` that the next run begins with.
    next_number: u64,
}

/// Whether a probe went about as well as the one before any load.
fn has_recovered(probe: &Report, at_rest: &Report) -> bool {
    let (now, then) = (&probe.instances, &at_rest.instances);
    let bound_ms = then.latency_ms.p50.zip(then.latency_ms.max).map(|(p50, max)| max.max(2.0 * p50 + 10.0));
    now.succeeded >= then.succeeded && bound_ms.is_none_or(|bound_ms| now.latency_ms.p50 <= Some(bound_ms))
}

impl CapacitySearch {
    /// Finds every mistake that needs no server to be found.
    pub fn new(
        mut settings: Settings,
        max_rate: Option<Rate>,
        recovery_limit: Duration,
        ask: Ask,
    ) -> Result<Self, Error> {
        let LoadSettings { concurrency, requests, ramp, ramp_up, ramp_down, ref stages, .. } = settings.load;
        if concurrency.or(requests).is_some() || ramp.or(ramp_up).or(ramp_down).is_some() || !stages.is_empty() {
            return Err(Error::usage(
                "a trial has one steady rate, and no users, ramps or stages",
                "Give --rate and --duration.",
            ));
        }
        // This, and a rate, replace the shape of the load in a scenario file.
        settings.load.ramp = Some(Duration::ZERO);
        let mut start = Rate::ZERO;
        let first = Prepared::adjusted(&settings, ask, |settings, opened| {
            start = settings.load.rate.map_or_else(|| opened.rate(), Ok)?;
            settings.load.rate = Some(start);
            Ok(())
        })?;
        let scenario = first.scenario;
        if max_rate.is_some_and(|max_rate| max_rate < start) {
            return Err(Error::usage(
                format!("--max-rate is below the first rate, {start}"),
                "Raise it, or lower --rate.",
            ));
        }
        if scenario.gates.iter().any(|gate| gate.metric == Metric::Throughput) {
            return Err(Error::usage(
                "a gate on throughput would fail the lower rates",
                "Leave it out; the search finds the throughput.",
            ));
        }
        let default = Gate::on_errors_beside(&scenario.gates);
        settings.fail_on = scenario.gates.into_iter().chain(default).collect();
        settings.seed = Some(scenario.seed.0);
        let trial_s = scenario.load.duration().unwrap_or_default().as_secs_f64();
        let search = Search::new(start.as_per_second(), max_rate.map(Rate::as_per_second), trial_s);
        let gates = settings.fail_on.iter().map(|gate| gate.expression.clone()).collect();
        Ok(Self {
            settings,
            ask,
            recovery_limit,
            search,
            subject: Capacity { gates, ..Capacity::default() },
            next_number: 0,
        })
    }

    pub async fn run(mut self, series: &mut Series<'_>) -> Partial<Capacity> {
        let ending = self.try_rates(series).await;
        (self.search.conclude(self.subject), ending)
    }

    async fn try_rates(&mut self, series: &mut Series<'_>) -> Result<(), Error> {
        let at_rest = self.probe(series).await?;
        (self.subject.name, self.subject.target) = (at_rest.run.name.clone(), at_rest.plan.target.clone());
        while let Some(per_s) = self.search.next_per_s() {
            if self.search.trials.last().is_some_and(|last| last.verdict != Verdict::Held) {
                self.await_recovery(series, &at_rest).await?;
            }
            let load = LoadSettings { rate: Some(Rate::nearest(per_s)), ..self.settings.load.clone() };
            let (prepared, instances) = self.prepare(Settings { load, ..self.settings.clone() })?;
            let report = series.run(prepared).await?;
            self.next_number = number_after(self.next_number, instances, &report);
            let trial = RateTrial::new(per_s, &report);
            (series.observe)(Event::Tried(&trial));
            self.search.trials.push(trial);
        }
        Ok(())
    }

    /// Also returns how many instances it has at most.
    fn prepare(&self, settings: Settings) -> Result<(Prepared, u64), Error> {
        let mut prepared = Prepared::new(&settings, self.ask)?;
        prepared.scenario.first_number = self.next_number;
        let instances = prepared.scenario.load.instances().unwrap_or_default();
        Ok((prepared, instances))
    }

    async fn probe(&mut self, series: &mut Series<'_>) -> Result<Report, Error> {
        let (calls, mut settings) = (Some(PROBE_CALLS), self.settings.clone());
        let warmup = Some(mcpramp_model::load::Warmup::Instances(0));
        settings.load = LoadSettings { concurrency: calls, requests: calls, warmup, ..LoadSettings::default() };
        settings.watch.cooldown = Some(Duration::ZERO);
        let (mut prepared, instances) = self.prepare(settings)?;
        prepared.scenario.aborts_on_fail = false;
        series
            .run_aside(prepared)
            .await
            .inspect(|report| self.next_number = number_after(self.next_number, instances, report))
    }

    async fn await_recovery(&mut self, series: &mut Series<'_>, at_rest: &Report) -> Result<(), Error> {
        let started = Instant::now();
        loop {
            let trouble = match self.probe(series).await {
                Ok(probe) if has_recovered(&probe, at_rest) => return Ok(()),
                Ok(_) => "its calls are still slow, or fail".into(),
                Err(Error::Unreachable(mistake)) => mistake.cause,
                Err(other) => return Err(other),
            };
            if started.elapsed() >= self.recovery_limit {
                return Err(Error::Unreachable(Mistake::new(
                    format!("the target did not recover within {}: {trouble}", show_duration(self.recovery_limit)),
                    "Raise --recover-within, or keep it from overload with --max-rate.",
                )));
            }
            (series.observe)(Event::Recovering);
            series.pause(BETWEEN_PROBES).await?;
        }
    }
}
