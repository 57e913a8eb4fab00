//! What one step that has ended adds to the measurements.

use mcpramp_client::{CallLog, Fault, Reply};
use mcpramp_model::measure::{ErrorClass, ErrorGroup, Failure, StepTally, Tally};
use mcpramp_model::quantity::Offset;
use mcpramp_model::secrets::Redactor;

use crate::clock::Clock;

/// Later rounds of a request share one name.
const ROUNDS_TOLD_APART: usize = 5;

pub(crate) struct StepSample<'a> {
    pub(crate) index: usize,
    pub(crate) due: Offset,
    pub(crate) ended: Offset,
    pub(crate) log: &'a CallLog,
    pub(crate) clock: &'a Clock,
    pub(crate) redactor: &'a Redactor,
}

impl StepSample<'_> {
    pub(crate) fn record_success(&self, reply: &Reply, tally: &mut Tally) {
        let (step, log) = (&mut tally.steps[self.index], self.log);
        step.ok += 1;
        self.record_round_trips(step);
        self.record_latency(step);
        step.response_bytes.record(reply.bytes);
        step.text_bytes.record(reply.content.text_bytes);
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
            step.server_timing.update(&self.redactor.redact(name), |times| times.record_time(*time));
        }
    }

    pub(crate) fn record_failure(&self, fault: &Fault, tally: &mut Tally) {
        let (step, example) = (&mut tally.steps[self.index], Failure::new(fault.class, &fault.message, self.redactor));
        tally.errors.add(ErrorGroup { step: self.index, example, count: 1 });
        step.errors.add(fault.class, 1);
        self.record_round_trips(step);
        // Other failures are usually fast, and would make an ailing server look good.
        if fault.class == ErrorClass::Timeout {
            self.record_latency(step);
        } else {
            step.failure_latency.record_time(self.ended.since(self.due));
        }
    }

    fn record_latency(&self, step: &mut StepTally) {
        step.latency.record_time(self.ended.since(self.due));
        if let Some(sent_at) = self.log.sent_at {
            step.service.record_time(self.ended.since(self.clock.offset_of(sent_at)));
        }
    }

    fn record_round_trips(&self, step: &mut StepTally) {
        step.round_trips += u64::from(self.log.round_trips);
        let mut round = 0;
        for leg in &self.log.legs {
            let is_round = leg.method == self.log.legs[0].method;
            round += usize::from(is_round);
            let name = match round {
                2..ROUNDS_TOLD_APART if is_round => format!("{} #{round}", leg.method).into(),
                ROUNDS_TOLD_APART.. if is_round => format!("{} #{ROUNDS_TOLD_APART}+", leg.method).into(),
                _ => leg.method.clone(),
            };
            step.legs.update(&name, |times| times.record_time(leg.latency));
        }
    }
}
