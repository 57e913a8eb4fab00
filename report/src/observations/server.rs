//! Rules on how the server behaves, whatever the load.

use super::{Finding, one};
use crate::document::{Level, Report};
use crate::text::{clipped, count, counted};

const HEAVY_TOKENS: f64 = 5_000.0;
/// A tenth of a large context window.
const VERY_HEAVY_TOKENS: f64 = 20_000.0;

fn warning(text: String, advice: &str) -> Finding {
    Level::Warning.finding(text).advising(advice)
}

pub(super) fn tokens(report: &Report) -> Vec<Finding> {
    let heavy = |tokens: f64, text| {
        (tokens >= HEAVY_TOKENS).then(|| Level::warning_if(tokens >= VERY_HEAVY_TOKENS).finding(text))
    };
    let list = || {
        let list = &report.discovery.as_ref()?.tools_list;
        let largest = list.definitions.iter().max_by_key(|cost| cost.tokens)?;
        let text = format!(
            "The tool list costs a model ~{} tokens on every turn; `{}` is the largest, at ~{}.",
            count(list.tokens),
            clipped(&largest.name, 40),
            count(largest.tokens)
        );
        Some(heavy(list.tokens as f64, text)?.advising("Shorten descriptions and schemas, or offer fewer tools."))
    };
    let result = || {
        let sizes = report.steps.iter().filter_map(|step| Some((step, step.tokens.p95?)));
        let (step, tokens) = sizes.max_by(|a, b| a.1.total_cmp(&b.1))?;
        let text =
            format!("A result of `{}` costs a model ~{} tokens at p95.", clipped(&step.name, 40), count(tokens as u64));
        Some(heavy(tokens, text)?.advising("Page it, or return a link to a resource."))
    };
    list().into_iter().chain(result()).collect()
}

pub(super) fn preflight(report: &Report) -> Vec<Finding> {
    report.plan.warnings.iter().map(|text| Level::Warning.finding(text.clone())).collect()
}

pub(super) fn protocol(report: &Report) -> Vec<Finding> {
    let (lines, strays) = (report.sessions.skipped_lines, report.sessions.stray_responses);
    let noise = (lines > 0).then(|| {
        warning(
            format!("The server wrote {} to stdout that were not JSON-RPC.", counted(lines, "line")),
            "Send its logs to stderr.",
        )
    });
    let strays = (strays > 0).then(|| {
        let text = format!("{} had an id that no request had.", counted(strays, "response"));
        warning(text, "The calls that they were meant for may count as timeouts; check how the server echoes ids.")
    });
    noise.into_iter().chain(strays).collect()
}

pub(super) fn auth(report: &Report) -> Vec<Finding> {
    let text = format!("The issuer refused or missed {} of a token.", counted(report.auth.failed_renewals, "renewal"));
    one(|| {
        (report.auth.failed_renewals > 0)
            .then(|| warning(text, "That may be the cause of any 401; check the issuer's log."))
    })
}

pub(super) fn cleanup(report: &Report) -> Vec<Finding> {
    let steps = (report.undone.always_steps > 0)
        .then(|| format!("{} failed or could not run.", counted(report.undone.always_steps, "`always` step")));
    let teardown = report
        .undone
        .teardown
        .as_ref()
        .map(|reason| format!("The teardown was not completed: {}.", reason.trim_end_matches('.')));
    steps
        .into_iter()
        .chain(teardown)
        .map(|text| warning(text, "The target may still hold what was to be removed."))
        .collect()
}
