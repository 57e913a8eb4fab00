//! A worker's measurements, handed over once a second.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mcpramp_client::{Keep, Reply, TransportLog};
use mcpramp_model::content::visible_text;
use mcpramp_model::measure::{Interval, Record, SAMPLES_PER_SECOND, Tally};
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::Offset;
use mcpramp_model::tokens::TokenMethod;
use mcpramp_platform::thread_cpu_time;

use crate::keeper::{Keeper, Marks};
use crate::text_quota::TextQuota;
use crate::worker::Progress;

const SAMPLE_SPACING: Duration = Duration::from_millis(1000 / SAMPLES_PER_SECOND as u64);
/// Over a shorter stretch, a worker's share of CPU time means little.
const SHORTEST_BUSY_STRETCH: Duration = Duration::from_millis(500);

pub(crate) struct Recorder {
    plan: Arc<Plan>,
    interval: Interval,
    /// When the next sample is due, or the end of the interval if it has all its samples.
    next_event: Offset,
    active: u64,
    active_by_workflow: Vec<u64>,
    began: (Instant, Duration),
    transport: TransportLog,
    /// By step. Empty if there is no tokenizer.
    text_quotas: Vec<TextQuota>,
    pub(crate) keeper: Keeper,
    hand_over: Box<dyn Fn(Progress)>,
}

impl Recorder {
    pub(crate) fn new(
        plan: Arc<Plan>,
        part: f64,
        first_second: i64,
        transport: TransportLog,
        hand_over: impl Fn(Progress) + 'static,
    ) -> Self {
        Self {
            interval: Interval::new(plan.shape(), first_second),
            next_event: first_sample(first_second),
            active: 0,
            active_by_workflow: vec![0; plan.workflows.len()],
            began: (Instant::now(), thread_cpu_time()),
            transport,
            text_quotas: plan
                .steps()
                .filter(|_| matches!(plan.token_method, TokenMethod::Count(_)))
                .map(|_| TextQuota::new())
                .collect(),
            keeper: Keeper::new(plan.clone(), part),
            hand_over: Box::new(hand_over),
            plan,
        }
    }

    pub(crate) fn interval_end(&self) -> Offset {
        Offset::from_seconds(self.interval.second + 1)
    }

    /// Runs before every change, so each sample is of its exact instant though no timer wakes for it.
    pub(crate) fn advance(&mut self, now: Offset) {
        while now >= self.next_event {
            if self.interval.activity.covers_a_whole_second() {
                self.flush();
                continue;
            }
            self.interval.activity.samples.push(self.active);
            for (activity, active) in self.interval.workflow_activity.iter_mut().zip(&self.active_by_workflow) {
                activity.samples.push(*active);
            }
            self.next_event = (self.next_event + SAMPLE_SPACING).min(self.interval_end());
        }
    }

    /// Hands over the interval as it stands, and begins the next.
    pub(crate) fn flush(&mut self) {
        let next = Interval::new(self.plan.shape(), self.interval.second + 1);
        self.next_event = first_sample(next.second);
        let mut interval = std::mem::replace(&mut self.interval, next);
        let (began_at, cpu_before) = std::mem::replace(&mut self.began, (Instant::now(), thread_cpu_time()));
        let stretch = self.began.0 - began_at;
        if stretch >= SHORTEST_BUSY_STRETCH {
            interval.busy_percent = (100.0 * self.began.1.saturating_sub(cpu_before).div_duration_f64(stretch)) as u32;
        }
        interval.transport = self.transport.take();
        self.text_quotas.iter_mut().for_each(TextQuota::begin_second);
        self.keeper.take_lines().into_iter().for_each(|lines| (self.hand_over)(Progress::RecordLines(lines)));
        (self.hand_over)(Progress::Interval(Box::new(interval)));
    }

    pub(crate) fn keep(&mut self, record: &Record, marks: Marks) {
        if let Some(lines) = self.keeper.keep(record, marks, &mut self.interval.records) {
            (self.hand_over)(Progress::RecordLines(lines));
        }
    }

    pub(crate) fn tally(&mut self, now: Offset, is_warmup: bool) -> &mut Tally {
        self.advance(now);
        if is_warmup { &mut self.interval.warmup } else { &mut self.interval.measured }
    }

    /// What a tokenizer needs of the call of this step that is about to be made.
    pub(crate) fn keep_for_tokenizer(&mut self, step: usize) -> Keep {
        self.text_quotas.get_mut(step).map_or(Keep::Nothing, TextQuota::keep)
    }

    /// `kept` is what [`Self::keep_for_tokenizer`] said of this call.
    pub(crate) fn take_text(&mut self, step: usize, kept: Keep, reply: &Reply) {
        let (Some(quota), Some(result)) = (self.text_quotas.get_mut(step), &reply.result) else { return };
        let (is_largest, is_sampled) = (quota.note_size(reply.content.text_bytes), kept == TextQuota::SAMPLED);
        if is_largest || is_sampled {
            let (text, tally) = (visible_text(result), &mut self.interval.measured.steps[step]);
            if is_largest {
                tally.largest_text.offer(&text);
            }
            if is_sampled {
                quota.spend(text.len());
                tally.texts.offer(&text);
            }
        }
    }

    pub(crate) fn note_first_call(&mut self, latency: Duration) {
        self.interval.first_call = Some(latency);
    }

    pub(crate) fn active(&self) -> u64 {
        self.active
    }

    pub(crate) fn enter(&mut self, now: Offset, workflow: usize) {
        self.advance(now);
        let Interval { activity, workflow_activity, .. } = &mut self.interval;
        for (active, activity) in
            [(&mut self.active, activity), (&mut self.active_by_workflow[workflow], &mut workflow_activity[workflow])]
        {
            *active += 1;
            activity.worker_peak = activity.worker_peak.max(*active);
        }
    }

    pub(crate) fn leave(&mut self, now: Offset, workflow: usize) {
        self.advance(now);
        self.active -= 1;
        self.active_by_workflow[workflow] -= 1;
    }
}

/// Samples lie between round instants, where arrivals and the ends of ramps fall.
fn first_sample(second: i64) -> Offset {
    Offset::from_seconds(second) + SAMPLE_SPACING / 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn samples_and_intervals_are_exact_however_late_the_worker_looks() {
        let (sender, intervals) = std::sync::mpsc::channel();
        let plan = Arc::new(Plan::sample(&Default::default()).unwrap());
        let mut recorder = Recorder::new(plan, 1.0, -1, TransportLog::default(), move |progress| {
            if let Progress::Interval(interval) = progress {
                sender.send(*interval).unwrap()
            }
        });
        let millis = |count: i64| Offset(count * 1_000_000);
        recorder.enter(millis(-300), 0);
        recorder.enter(millis(-100), 0);
        recorder.leave(millis(1200), 0);
        recorder.tally(millis(1200), false).workflows[0].succeeded += 1;
        recorder.flush();
        let seen =
            |interval: Interval| (interval.second, interval.activity.samples, interval.measured.instances().succeeded);
        assert_eq!(
            intervals.try_iter().map(seen).collect::<Vec<_>>(),
            [(-1, vec![0, 0, 0, 0, 0, 0, 0, 1, 1, 2], 0), (0, vec![2; 10], 0), (1, vec![2; 2], 1)]
        );
    }
}
