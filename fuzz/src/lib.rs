//! For each parser that is ours, a law that it must keep on any input, besides not panicking.
//!
//! `fuzz/run` looks for inputs that break one. Each that it finds goes into `seeds/`, which the tests replay.

use std::sync::LazyLock;

use mcpramp_client::fuzzing;
use mcpramp_controller::Ledger;
use mcpramp_model::content::texts;
use mcpramp_model::gate::{ChangeGate, Gate};
use mcpramp_model::load::{LoadOptions, Pass, Stage, Warmup};
use mcpramp_model::measure::AgentTotals;
use mcpramp_model::plan::Plan;
use mcpramp_model::quantity::{Rate, parse_duration, show_duration};
use mcpramp_model::random::Seed;
use mcpramp_model::rows::Rows;
use mcpramp_model::step::Think;
use mcpramp_model::template::{Escape, Node, Scope, Template, Typing, Values};
use mcpramp_model::walk::Transcript;
use mcpramp_proto::{Dispatch, Notice, wire};
use mcpramp_report::{Prologue, Report};
use prost::Message;
use serde_json::{Value, json, value::RawValue};

pub type Law = fn(&[u8]);

pub const LAWS: [(&str, Law); 7] = [
    ("gates", gates),
    ("http_framing", http_framing),
    ("intervals", intervals),
    ("messages", messages),
    ("rows", rows),
    ("sse", sse),
    ("templates", templates),
];

/// Into pieces whose length the input itself decides.
fn cut(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    input.chunks(1 + usize::from(input.iter().fold(0, |sum, byte| sum ^ byte)) % 13)
}

/// A reply is the same wherever its bytes are cut.
fn http_framing(input: &[u8]) {
    assert_eq!(fuzzing::reply([input]), fuzzing::reply(cut(input)));
}

/// So are events.
fn sse(input: &[u8]) {
    assert_eq!(fuzzing::events([input]), fuzzing::events(cut(input)));
}

fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(bytes).is_ok()
}

/// Only JSON is a success, and its blocks are counted as long as another reader finds them.
fn messages(input: &[u8]) {
    let Some((content, result)) = fuzzing::success(input) else { return };
    assert!(is_json(input.trim_ascii_start()));
    let Some(result) = result.filter(|result| result.as_object().is_some_and(|members| members.len() == 1)) else {
        return;
    };
    if ["content", "contents", "messages"].iter().any(|member| result[member].is_array()) {
        assert_eq!(content.text_bytes, texts(&result).map(|text| text.len() as u64).sum::<u64>());
    }
}

/// Whatever was captured, JSON stays JSON, a URL one word, and a header one line. The first line is what was captured.
fn templates(input: &[u8]) {
    let Some((captured, source)) = str::from_utf8(input).ok().and_then(|text| text.split_once('\n')) else { return };
    let captured = serde_json::from_str(captured).unwrap_or_else(|_| Value::from(captured));
    let values = Values { n: 7, own: vec![Some(captured.to_string())], ..Values::default() };
    let render = |compile: &dyn Fn(&mut Scope) -> Option<Template>| {
        let (mut scope, mut rendered) = (Scope::new("run", Seed(1), [("E".into(), "e\"\\".into())].into()), Vec::new());
        scope
            .capture("v")
            .and_then(|_| scope.define_parameter("p", Some(json!({"a": [1, "\n"]}))))
            .expect("both are names");
        compile(&mut scope)?.render(&values, &mut rendered).ok().map(|()| rendered)
    };
    for typing in [Typing::OfValues, Typing::Strings] {
        let json = render(&|scope| Template::json(&Node::json_object(source).ok()?, typing, scope).ok());
        assert!(json.is_none_or(|json| is_json(&json) && !json.contains(&b'\n')));
    }
    assert!(render(&|scope| Template::uri(&source.into(), scope).ok()).is_none_or(|uri| is_json(&uri)));
    let url = render(&|scope| Template::url(&format!("http://host/{source}").as_str().into(), scope).ok());
    assert!(url.is_none_or(|url| url.iter().all(u8::is_ascii_graphic)));
    let header = render(&|scope| Template::text(&source.into(), Escape::Header, scope).ok());
    assert!(
        source.contains(['\r', '\n']) || header.is_none_or(|header| !header.iter().any(|byte| b"\r\n".contains(byte)))
    );
}

/// A gate tells good from bad, and the quantities in one read back as they are shown.
fn gates(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    for gate in text.parse::<Gate>().into_iter().chain(text.parse::<ChangeGate>().map(|change| change.gate)) {
        assert!(gate.limit.is_finite() && gate.allows(f64::MAX) != gate.allows(f64::MIN), "{gate:?}");
    }
    if let Ok(duration) = parse_duration(text) {
        assert_eq!(parse_duration(&show_duration(duration)), Ok(duration));
    }
    if let Ok(rate) = text.parse::<Rate>() {
        let is_near = |again: Rate| (again.as_per_second() - rate.as_per_second()).abs() < 1e-5;
        assert!(rate.to_string().parse().is_ok_and(is_near) || rate.as_per_second() > 1e6, "{rate}");
    }
    _ = (text.parse::<Stage>(), text.parse::<Think>(), text.parse::<Warmup>());
}

/// Each row that is read is a JSON object, on one line.
fn rows(input: &[u8]) {
    let Some(rows) = str::from_utf8(input).ok().and_then(|text| Rows::parse(text, "-").ok()) else { return };
    for rows in rows.fitted(&["a", "b"], |name| name == "a").iter().chain([&rows]) {
        assert_eq!(Rows::from_bytes(rows.as_bytes().into()).map(|again| again.count()), Some(rows.count()));
        assert!((0..rows.count() as usize).all(|index| rows.get(index).starts_with(b"{") && is_json(rows.get(index))));
    }
    _ = rows.with_only(&rows.columns());
}

/// An interval that the controller takes from an agent survives another trip, and gives a report that opens.
fn intervals(input: &[u8]) {
    static PLAN: LazyLock<Plan> = LazyLock::new(|| {
        Plan::sample(&LoadOptions { warmup: Some(Warmup::Instances(0)), ..LoadOptions::default() })
            .expect("it is sound")
    });
    let decode = |bytes: &[u8]| match wire::Notice::decode(bytes).ok()?.try_into().ok()? {
        Notice::Dispatch(_, Dispatch::Interval(interval)) => Some(interval),
        _ => None,
    };
    let Some(interval) = decode(input) else { return };
    let mut ledger = Ledger::new(&PLAN, vec![AgentTotals::default()]);
    ledger.begin(Pass::Main);
    if ledger.add(0, (*interval).clone()).is_err() {
        return;
    }
    assert!(decode(&wire::Notice::from(Notice::Dispatch(0, Dispatch::Interval(interval))).encode_to_vec()).is_some());
    assert!(ledger.close_second().is_some());
    let report =
        Report::new(&Prologue::new(&PLAN, None, &Transcript::default()), &ledger.totals, &Ok(Transcript::default()));
    Report::parse(&json!(report).to_string()).expect("a report that was written opens");
    _ = (report.to_string(), report.to_html());
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_law_holds_for_its_seeds_and_past_findings() {
        for (name, law) in super::LAWS {
            let seeds = std::fs::read_dir(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
            assert!(seeds.map(|seed| law(&std::fs::read(seed.unwrap().path()).unwrap())).count() > 0);
        }
    }
}
