//! Where the time went, in lines for the terminal. All times are medians.

use crate::Stats;
use crate::document::{Connections, NamedTime, Report, Sessions, Step};
use crate::text::{clipped, count, counted, figure, percent, size, some_of, time};

fn median(label: &str, stats: &Stats) -> Option<String> {
    stats.p50.map(|millis| format!("{label} {}", time(millis)))
}

fn tallied(number: u64, what: &str) -> Option<String> {
    (number > 0).then(|| format!("{} {what}", count(number)))
}

fn joined(parts: impl IntoIterator<Item = Option<String>>, separator: &str) -> Option<String> {
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(separator)).filter(|line| !line.is_empty())
}

pub(crate) fn connections(report: &Report) -> Option<String> {
    let Connections { opened, requests, reused, resent, resumed_streams, dns_ms, connect_ms, tls_ms } =
        &report.connections;
    let times = joined([median("DNS", dns_ms), median("connect", connect_ms), median("TLS", tls_ms)], ", ")?;
    let opened = format!("{} opened ({times}), reused for {} of requests", count(*opened), percent(*reused, *requests));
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

pub(crate) fn sessions(report: &Report) -> Option<String> {
    let Sessions { opened, closed, lost, setup_ms, server_requests, .. } = &report.sessions;
    let opened = format!("{} opened ({}), {} closed", count(*opened), median("set-up", setup_ms)?, count(*closed));
    joined([Some(opened), tallied(*lost, "lost"), tallied(*server_requests, "requests from the server answered")], ", ")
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
