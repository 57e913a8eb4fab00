//! How a run was set up and where its time went, in printable lines. Times are medians unless they say otherwise.

use crate::document::{Connections, NamedTime, Report, Sessions, Step};
use crate::text::{self, clipped, count, counted, figure, optional_time, percent, printable, size, some_of, time};
use crate::{Percentile, Stats};

fn median(label: &str, stats: &Stats) -> Option<String> {
    stats.p50.map(|millis| format!("{label} {}", time(millis)))
}

fn tallied(number: u64, what: &str) -> Option<String> {
    (number > 0).then(|| format!("{} {what}", count(number)))
}

fn joined(parts: impl IntoIterator<Item = Option<String>>, separator: &str) -> Option<String> {
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(separator)).filter(|line| !line.is_empty())
}

/// Each line with its label.
pub(crate) fn setting(report: &Report) -> Vec<(&'static str, String)> {
    let Report { plan, server, discovery, warmup, lag_ms, .. } = report;
    let target = printable(&plan.target) + &server.as_ref().map(|server| format!(" ({server})")).unwrap_or_default();
    let mut load = format!("{}; peak of {} in flight", printable(&plan.load), count(report.instances.peak_active));
    if warmup.scheduled > 0 {
        let failed = tallied(warmup.scheduled.saturating_sub(warmup.succeeded), "did not succeed");
        let failed = failed.map(|failed| format!(" ({failed})")).unwrap_or_default();
        load += &format!("; {} of warm-up{failed} left out", counted(warmup.scheduled, report.unit()));
    }
    if plan.steps().any(|step| step.think_s.is_some()) {
        load += "; think times are no part of latency";
    }
    if plan.cooldown_s > 0.0 {
        load += &format!("; a cooldown of {}", text::clock(plan.cooldown_s));
    }
    let (chosen, skipped) = plan.choice.as_ref().map(text::choice).unzip();
    let contact = discovery.as_ref().zip(server.as_ref());
    let [cold_start, tool_list] = contact.map_or([None, None], |(discovery, server)| discovery.lines(server).map(Some));
    let is_stdio = server.as_ref().is_some_and(|server| server.transport == "stdio");
    let lags = [Percentile::P50, Percentile::P99, Percentile::Max]
        .map(|at| format!("{} {}", at.label(), optional_time(lag_ms.at(at))));
    let lines = [
        ("Target", Some(target)),
        ("Load", Some(load)),
        ("Chosen", chosen),
        ("Skipped", skipped.flatten()),
        ("Cold start", cold_start),
        (if report.has_workflows() { "First one" } else { "First call" }, Some(optional_time(warmup.first_call_ms))),
        ("Tool list", tool_list),
        ("Connections", connections(report)),
        (if is_stdio { "Processes" } else { "Sessions" }, sessions(report)),
        ("Target use", target_use(report)),
        ("Lag", Some(format!("{} (how late they started; part of their latency)", lags.join(", ")))),
    ];
    lines.into_iter().filter_map(|(label, line)| Some((label, line?))).collect()
}

fn connections(report: &Report) -> Option<String> {
    let Connections { opened, requests, reused, resent, resumed_streams, dns_ms, connect_ms, tls_ms, .. } =
        &report.connections;
    let times = joined([median("DNS", dns_ms), median("connect", connect_ms), median("TLS", tls_ms)], ", ")?;
    let opened = format!("{} opened ({times}), ready for {} of requests", count(*opened), percent(*reused, *requests));
    let tokens = (report.auth.tokens_fetched > 0).then(|| counted(report.auth.tokens_fetched, "OAuth token"));
    joined(
        [
            Some(opened),
            tallied(*resent, "refused unread and sent again"),
            tallied(*resumed_streams, "streams resumed"),
            tokens,
        ],
        "; ",
    )
}

fn sessions(report: &Report) -> Option<String> {
    let Sessions { opened, closed, lost, setup_ms, server_requests, .. } = &report.sessions;
    let opened = format!("{} opened ({}), {} closed", count(*opened), median("set-up", setup_ms)?, count(*closed));
    joined([Some(opened), tallied(*lost, "lost"), tallied(*server_requests, "requests from the server answered")], ", ")
}

fn target_use(report: &Report) -> Option<String> {
    let memory: Vec<_> = report.timeline.iter().filter_map(|point| point.target_memory_bytes).collect();
    let sizes = || Some([memory.first()?, memory.iter().max()?, memory.last()?].map(|bytes| size(*bytes as f64)));
    let memory = sizes()
        .map(|[first, most, last]| format!("memory {first} in the first second, {most} at most, {last} at the end"));
    let cores = report.timeline.iter().filter_map(|point| point.target_cores).reduce(f64::max);
    joined([memory, cores.map(|cores| format!("up to {:.0}% of a core", cores * 100.0))], "; ")
}

/// `None` where there is nothing to add to the step's row in the table.
pub(crate) fn step(step: &Step) -> Option<String> {
    let named = |label: String, times: &[NamedTime]| {
        let parts: Vec<_> = times.iter().filter_map(|part| median(&clipped(&part.name, 24), &part.ms)).collect();
        (!parts.is_empty()).then(|| format!("{label}: {}", some_of(parts.into_iter(), 6)))
    };
    let is_transfer_notable = step.transfer_ms.p50 > step.wait_ms.p50.map(|wait| wait / 20.0);
    let phases = joined([median("wait", &step.wait_ms), median("transfer", &step.transfer_ms)], ", ")
        .filter(|_| is_transfer_notable);
    let trips = format!("{} round trips", figure(step.round_trips as f64 / step.count.max(1) as f64));
    let media = step
        .media_bytes
        .p50
        .map(|bytes| format!("{} of media in {}", size(bytes), counted(step.media_bytes.count, "result")));
    let server = named("Server-Timing".into(), &step.server_timing);
    joined([phases, median("first progress", &step.first_progress_ms), named(trips, &step.legs), server, media], "; ")
}
