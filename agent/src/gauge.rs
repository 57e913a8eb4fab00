//! What the agent's own process, and the stdio servers that it started, have used from one second to the next.

use std::time::{Duration, Instant};

use mcpramp_model::measure::{Effort, Usage, micros};
use mcpramp_platform::{Throttle, process_cpu_time, use_of_process_trees};

/// The kernel counts CPU time in hundredths of a second, so a shorter stretch would give mostly noise.
const SHORTEST_STRETCH: Duration = Duration::from_millis(500);

pub(crate) struct Gauge {
    throttle: Throttle,
    spent: [Duration; 2],
    /// When the servers' CPU time was last read, and what it was.
    server_cpu: Option<(Instant, Duration)>,
}

impl Gauge {
    pub(crate) fn new(servers: &[u32]) -> Self {
        let mut gauge = Self { throttle: Throttle::find(), spent: Default::default(), server_cpu: None };
        gauge.effort();
        gauge.usage(servers);
        gauge
    }

    pub(crate) fn effort(&mut self) -> Effort {
        let before = std::mem::replace(&mut self.spent, [process_cpu_time(), self.throttle.time()]);
        let [cpu_us, throttled_us] = [0, 1].map(|which| micros(self.spent[which].saturating_sub(before[which])));
        Effort { cpu_us, throttled_us }
    }

    pub(crate) fn usage(&mut self, servers: &[u32]) -> Usage {
        let Some((memory_bytes, cpu)) = use_of_process_trees(servers) else { return Usage::default() };
        let is_too_soon = self.server_cpu.is_some_and(|(read_at, _)| read_at.elapsed() < SHORTEST_STRETCH);
        let before = if is_too_soon { None } else { self.server_cpu.replace((Instant::now(), cpu)) };
        // A server that was started anew has less than before.
        let cores =
            before.and_then(|(read_at, before)| Some(cpu.checked_sub(before)?.div_duration_f64(read_at.elapsed())));
        Usage { memory_bytes: Some(memory_bytes), millicores: cores.map(|cores| (cores * 1000.0).round() as u64) }
    }
}
