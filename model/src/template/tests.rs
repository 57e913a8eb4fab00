use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::random::Seed;

/// With the capture `v`, and the parameter `p`.
fn scope(run_id: &str) -> Scope {
    let mut scope =
        Scope::new(run_id, Seed(1), [("KEY".into(), "a \"b\"\n${n}".into()), ("HOST".into(), "h:81".into())].into());
    scope.capture("v").unwrap();
    scope.define_parameter("p", Some(json!(5))).unwrap();
    scope
}

fn fill(template: &Template, n: u64, captured: &Value) -> Result<String, Gap> {
    let mut out = Vec::new();
    template.render(&Values { n, own: vec![Some(captured.to_string())], ..Values::default() }, &mut out)?;
    Ok(String::from_utf8(out).unwrap())
}

fn json_template(source: &str, run_id: &str) -> Result<Template, Mistake> {
    Template::json(&Node::json_object(source)?, Typing::OfValues, &mut scope(run_id))
}

fn render(source: &str, run_id: &str, n: u64) -> String {
    fill(&json_template(source, run_id).unwrap(), n, &json!({"id": "007", "tags": ["${n}"]})).unwrap()
}

#[test]
fn variables_are_filled_in_and_all_else_is_kept() {
    for (source, rendered) in [
        (r#"{"q": "item-${n}", "r": "${run}"}"#, r#"{"q":"item-7","r":"abc"}"#),
        (r#"{"${n}": ["${n}", " ${n}", "${p}"]}"#, r#"{"7":[7," 7",5]}"#),
        (r#"{"a": "$${n} costs $5 $", "é": "é$"}"#, r#"{"a":"${n} costs $5 $","é":"é$"}"#),
        (r#"{"a": "$env.KEY!", "b": "${env.KEY}"}"#, r#"{"a":"a \"b\"\n${n}!","b":"a \"b\"\n${n}"}"#),
        (
            r#"{"a": "${v.id}", "b": "${number(v.id)}", "c": "${v.tags[0]}", "d": "${v.tags}!"}"#,
            r#"{"a":"007","b":7,"c":"${n}","d":"[\"${n}\"]!"}"#,
        ),
        ("{\r\n \"big\": 123456789012345678901234567890.10\n}", r#"{"big":123456789012345678901234567890.10}"#),
    ] {
        assert_eq!(render(source, "abc", 7), rendered);
    }
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn any_value_arrives_whole_wherever_it_lands(text in "[a-c/?&=#%+ \"\\\\\r\n\0é😀${}]{1,12}") {
        let (value, scope) = (json!(text), &mut scope("abc"));
        let body = fill(&json_template(r#"{"whole":"${v}","part":"<${v}>"}"#, "abc").unwrap(), 0, &value).unwrap();
        prop_assert_eq!(serde_json::from_str::<Value>(&body).unwrap(), json!({"whole": text, "part": format!("<{text}>")}));

        let mut url = Template::url(&"http://${env.HOST}/a b/${v}?x=${v}".into(), scope).unwrap();
        url.push_pair("&", "y z", &"${v}".into(), scope).unwrap();
        let url = url::Url::parse(&fill(&url, 0, &value).unwrap()).unwrap();
        let segments: Vec<_> = url.path_segments().unwrap().map(|segment| percent_encoding::percent_decode_str(segment).decode_utf8_lossy()).collect();
        prop_assert_eq!((url.port(), segments), (Some(81), vec!["a b".into(), text.as_str().into()]));
        prop_assert_eq!(url.query_pairs().into_owned().collect::<Vec<_>>(), [("x".into(), text.clone()), ("y z".into(), text)]);

        let header = fill(&Template::text(&"${v}".into(), Escape::Header, scope).unwrap(), 0, &value).unwrap();
        prop_assert!(http::HeaderValue::from_bytes(header.as_bytes()).is_ok());
    }
}

#[test]
fn a_value_cannot_make_a_path_name_its_parent() {
    let url = Template::url(&"/tickets/${v}".into(), &mut scope("abc")).unwrap();
    for value in ["", ".", ".."] {
        assert_eq!(fill(&url, 0, &json!(value)), Err(Gap::NotForPath("v".into())));
    }
    assert_eq!(url.render(&Values::default(), &mut Vec::new()), Err(Gap::NoValue("v".into())));
}

#[test]
fn only_text_that_spells_a_number_or_a_boolean_becomes_one() {
    for (text, scalar) in [
        ("007", "7"),
        ("-.5", "-0.5"),
        ("0", "0"),
        ("5.00", "5"),
        ("5.01", "5.01"),
        (" 1E+03 ", "1000"),
        ("1e-3", "1e-3"),
        ("TRUE", "true"),
    ] {
        assert_eq!(as_scalar(text).as_deref(), Some(scalar));
    }
    assert!(["", "-", "1,5", "1.2.3", "e3", "null", "0x1f"].iter().all(|text| as_scalar(text).is_none()));
}

#[test]
fn random_integers_cover_their_range_and_no_more() {
    let drawn: std::collections::BTreeSet<_> = (0..200).map(|n| render(r#"{"a":"${int(-1, 1)}"}"#, "abc", n)).collect();
    assert_eq!(Vec::from_iter(drawn), [r#"{"a":-1}"#, r#"{"a":0}"#, r#"{"a":1}"#]);
}

#[test]
fn a_uuid_differs_between_instances_and_between_runs() {
    let uuid = |run_id, n| render(r#"{"id":"${uuid}"}"#, run_id, n);
    assert_eq!(uuid("abc", 0).len(), r#"{"id":""}"#.len() + 36);
    assert_ne!(uuid("abc", 0), uuid("abc", 1));
    assert_ne!(uuid("abc", 0), uuid("abd", 0));
}

#[test]
fn mistakes_name_their_cause() {
    let cause = |source| json_template(source, "abc").unwrap_err().cause;
    assert_eq!(cause("{"), "line 1, column 1: EOF while parsing an object");
    assert_eq!(cause("[]"), "it is not a JSON object");
    assert!(cause(r#"{"a":"${m}"}"#).starts_with("${m} is not a variable"));
    assert_eq!(cause(r#"{"a":"${n"}"#), "a ${ is never closed");
    assert_eq!(cause(r#"{"a":"$env.GONE"}"#), "the environment variable GONE is not set");
    assert_eq!(cause(r#"{"a":"${row.a}"}"#), "there is no row here for ${row.a}");
    assert!(cause(&format!(r#"{{"a":{}{}}}"#, "[".repeat(100), "]".repeat(100))).ends_with("nested too deeply"));
}
