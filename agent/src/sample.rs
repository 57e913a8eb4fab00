//! What each step of an instance adds to the measurements.

use mcpramp_client::{CallLog, Keep, Reply};
use mcpramp_model::measure::{ErrorClass, ErrorGroup, RecordedStep, StepTally, millis, seconds};

use crate::pacer::Pacer;
use crate::sequence::{Ended, Witness};
use crate::step::{CompiledStep, State};

/// Later rounds of a request share one name.
const ROUNDS_TOLD_APART: usize = 5;

pub(crate) struct Sampler<'a> {
    pacer: &'a Pacer,
    is_warmup: bool,
    steps: &'a mut Vec<RecordedStep>,
    /// What a tokenizer needs of the step under way.
    keep: Keep,
}

impl Witness for Sampler<'_> {
    fn sending(&mut self, index: usize, _: &CompiledStep, _: &State<'_>) -> Keep {
        if !self.is_warmup {
            self.keep = self.pacer.recorder.borrow_mut().keep_for_tokenizer(index);
        }
        self.keep
    }

    fn ended(&mut self, ended: Ended<'_>, _: &mut State<'_>) {
        self.record(ended);
    }

    fn skipped(&mut self, index: usize, _: &dyn std::fmt::Display) {
        self.pacer.recorder.borrow_mut().tally(self.pacer.executor.clock.now(), self.is_warmup).steps[index].skipped +=
            1;
    }
}

impl<'a> Sampler<'a> {
    pub(crate) fn new(pacer: &'a Pacer, is_warmup: bool, steps: &'a mut Vec<RecordedStep>) -> Self {
        Self { pacer, is_warmup, steps, keep: Keep::Nothing }
    }

    pub(crate) fn record(&mut self, Ended { index, time, log, outcome }: Ended<'_>) {
        let mut recorder = self.pacer.recorder.borrow_mut();
        let tally = recorder.tally(time.end, self.is_warmup);
        let (step, latency) = (&mut tally.steps[index], time.end.since(time.start));
        let failure = outcome.as_ref().err().map(|(failure, _)| failure);
        self.steps.push(RecordedStep {
            name: index,
            due_s: seconds(time.start),
            latency_ms: millis(latency),
            error: failure.map(|failure| failure.class),
            message: failure.map(|failure| failure.message.as_str().into()),
        });
        record_round_trips(log, step);
        // Failures other than timeouts are usually fast, and would make an ailing server look good.
        if failure.is_none_or(|failure| failure.class == ErrorClass::Timeout) {
            step.latency.record_time(latency);
            if let Some(sent_at) = log.sent_at {
                step.service.record_time(time.end.since(self.pacer.executor.clock.offset_of(sent_at)));
            }
        } else {
            step.failure_latency.record_time(latency);
        }
        match outcome {
            Ok(reply) => {
                self.record_success(index, &reply, log, step);
                if self.keep != Keep::Nothing {
                    recorder.take_text(index, self.keep, &reply);
                }
            }
            Err((example, _)) => {
                step.errors.add(example.class, 1);
                tally.errors.add(ErrorGroup { step: index, example, count: 1 });
            }
        }
    }

    fn record_success(&self, index: usize, reply: &Reply, log: &CallLog, step: &mut StepTally) {
        let program = &self.pacer.worker.program;
        step.ok += 1;
        step.response_bytes.record(reply.bytes);
        // No model is given the reply to a plain HTTP request.
        if program.steps[index].step.action().is_some() {
            step.text_bytes.record(reply.content.text_bytes);
        }
        if reply.content.media_bytes > 0 {
            step.media_bytes.record(reply.content.media_bytes);
        }
        if let Some(phases) = log.phases {
            step.wait.record_time(phases.wait);
            step.transfer.record_time(phases.transfer);
        }
        if let Some((progressed_at, sent_at)) = log.first_progress_at.zip(log.sent_at) {
            step.first_progress.record_time(progressed_at - sent_at);
        }
        for (name, time) in &log.server_timing {
            step.server_timing.update(&program.redactor.redact(name), |times| times.record_time(*time));
        }
    }
}

fn record_round_trips(log: &CallLog, step: &mut StepTally) {
    step.round_trips += u64::from(log.round_trips);
    let mut round = 0;
    for leg in &log.legs {
        let is_round = leg.method == log.legs[0].method;
        round += usize::from(is_round);
        let name = match round {
            2..ROUNDS_TOLD_APART if is_round => format!("{} #{round}", leg.method).into(),
            ROUNDS_TOLD_APART.. if is_round => format!("{} #{ROUNDS_TOLD_APART}+", leg.method).into(),
            _ => leg.method.clone(),
        };
        step.legs.update(&name, |times| times.record_time(leg.latency));
    }
}
