//! Runs against a target that a test makes up, booked second by second as a controller would.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use mcpramp_model::load::{Load, LoadOptions, Pass, Share};
use mcpramp_model::measure::{
    AgentTotals, ErrorClass, ErrorGroup, Failure, Interval, Merge, Outcome, Record, RecordedStep, Second, Totals,
    Usage, seconds,
};
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::{Offset, parse_duration};
use mcpramp_model::walk::Transcript;

use crate::{Prologue, Report};

pub(crate) const AGENTS: usize = 3;

pub(crate) struct Simulation {
    pub(crate) plan: Plan,
    pub(crate) totals: Totals,
    /// The target's memory in megabytes, by the second.
    pub(crate) memory: Option<fn(f64) -> f64>,
}

/// One call. Unless a test changes it, it succeeds in 8 to 12 ms.
pub(crate) struct Call {
    pub(crate) n: u64,
    pub(crate) t: f64,
    pub(crate) step: usize,
    /// Uniform from 0 to 1.
    pub(crate) chance: f64,
    pub(crate) service_ms: f64,
    pub(crate) wait_ms: f64,
    pub(crate) text_bytes: u64,
    pub(crate) failure: Option<(ErrorClass, String)>,
}

impl Simulation {
    /// `load` is a rate or `4users`, a duration, and perhaps the length of a ramp up.
    pub(crate) fn new(load: &str) -> Self {
        let words: Vec<_> = load.split(' ').collect();
        let [duration, ramp_up] = [1, 2].map(|at| words.get(at).map(|word| parse_duration(word).unwrap()));
        let (rate, concurrency) = (
            words[0].parse().ok(),
            words[0].trim_end_matches("users").parse().ok().filter(|_| words[0].ends_with('s')),
        );
        let options =
            LoadOptions { rate, concurrency, duration, ramp_up, warmup: "0s".parse().ok(), ..Default::default() };
        Self { plan: Plan::sample(&options).unwrap(), totals: Totals::default(), memory: None }
    }

    /// Makes it a mix of as many calls as there are names.
    pub(crate) fn with_steps(mut self, names: &[&str]) -> Self {
        self.plan.workflows = vec![self.plan.workflows[0].clone(); names.len()];
        for (workflow, name) in self.plan.workflows.iter_mut().zip(names) {
            (workflow.name, workflow.steps[0].name) = (name.to_string(), name.to_string());
        }
        self
    }

    /// Users make 100 calls a second among them.
    fn arrivals(&self) -> Vec<(u64, Offset)> {
        match &self.plan.load {
            Load::Open(schedule) => {
                let (timetable, all) = (schedule.timetable(self.plan.seed), Share::new(vec![0], 1).unwrap());
                timetable.arrivals(&all, Offset::EVER).map(|arrival| (arrival.n, arrival.due)).collect()
            }
            closed => {
                (0..closed.duration().unwrap().as_secs() * 100).map(|n| (n, Offset(n as i64 * 10_000_000))).collect()
            }
        }
    }

    pub(crate) fn run(mut self, mut target: impl FnMut(&mut Call)) -> Self {
        let agent = |index| AgentTotals { name: format!("agent-{index}"), workers: 1, ..Default::default() };
        self.totals = Totals::new(self.plan.shape(), self.plan.first_records(), (0..AGENTS).map(agent).collect());
        let (shape, mix, mut intervals) = (self.plan.shape(), self.plan.mix(), BTreeMap::new());
        for (n, due) in self.arrivals() {
            let chance = ((n + self.plan.seed.0)
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
                .wrapping_mul(0xbf58_476d_1ce4_e5b9)
                >> 11) as f64
                / (1u64 << 53) as f64;
            let (t, step) = (seconds(due), mix.pick(n).workflow);
            let mut call = Call {
                n,
                t,
                step,
                chance,
                service_ms: 8.0 + 4.0 * chance,
                wait_ms: 0.0,
                text_bytes: 400,
                failure: None,
            };
            target(&mut call);
            let ended = due + Duration::from_secs_f64((call.service_ms + call.wait_ms) / 1000.0);
            for second in due.second()..=ended.second() {
                let interval = intervals.entry(second).or_insert_with(|| Interval::new(shape, second));
                interval.measured.workflows[step].offered += u64::from(second == due.second());
                interval.activity.worker_peak += u64::from(second < ended.second());
            }
            let (mut own, agent) = (Interval::new(shape, ended.second()), &mut self.totals.agents[n as usize % AGENTS]);
            call.measure(ended, &mut own);
            agent.instances.merge(&own.measured.instances());
            agent.ended += 1;
            intervals.get_mut(&own.second).unwrap().merge(&own);
        }
        let end = intervals.keys().last().unwrap() + self.plan.watch.cooldown.as_secs() as i64;
        for second in 0..=end {
            let mut interval = intervals.remove(&second).unwrap_or_else(|| Interval::new(shape, second));
            interval.target =
                Usage { memory_bytes: self.memory.map(|at| (at(second as f64) * 1e6) as u64), millicores: None };
            self.totals.book(&Second { pass: Pass::Main, interval, ended: Vec::new() });
        }
        self
    }

    pub(crate) fn prologue(&self) -> Prologue {
        Prologue::new(&self.plan, None, &Transcript::default()).starting_at(SystemTime::UNIX_EPOCH)
    }

    pub(crate) fn report(&self) -> Report {
        Report::new(&self.prologue(), &self.totals, &Ok(Transcript::default()))
    }
}

impl Call {
    fn measure(self, ended: Offset, interval: &mut Interval) {
        let (tally, latency_ms) = (&mut interval.measured, self.service_ms + self.wait_ms);
        let (instances, step) = (&mut tally.workflows[self.step], &mut tally.steps[self.step]);
        let (micros, error) = ((latency_ms * 1000.0) as u64, self.failure.as_ref().map(|(class, _)| *class));
        tally.lag.record(10);
        tally.last_completion = Some(ended);
        if let Some((class, message)) = self.failure {
            instances.failed += 1;
            step.errors.add(class, 1);
            step.failure_latency.record(micros);
            tally.errors.add(ErrorGroup { step: self.step, example: Failure { class, message }, count: 1 });
        } else {
            (instances.succeeded, step.ok) = (1, 1);
            instances.latency.record(micros);
            step.latency.record(micros);
            step.service.record((self.service_ms * 1000.0) as u64);
            step.text_bytes.record(self.text_bytes);
        }
        // Merging is then as quick as these are few.
        [&mut tally.lag, &mut instances.latency, &mut step.latency, &mut step.service]
            .into_iter()
            .for_each(|times| times.pack());
        let steps = vec![RecordedStep { name: self.step, due_s: self.t, latency_ms, error, message: None }];
        let outcome = if error.is_some() { Outcome::Failed } else { Outcome::Succeeded };
        let record = Record {
            n: self.n,
            workflow: self.step,
            due_s: self.t,
            outcome,
            latency_ms: Some(latency_ms),
            trace_id: None,
            steps,
        };
        interval.records.first.push(&record);
    }
}
