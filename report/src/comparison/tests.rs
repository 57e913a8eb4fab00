use mcpramp_model::measure::ErrorClass;
use mcpramp_model::random::Seed;

use super::*;
use crate::simulation::{Call, Simulation};

fn run(steps: &[&str], target: impl FnMut(&mut Call)) -> Report {
    Simulation::new("100 4s").with_steps(steps).run(target).report()
}

fn slower(factor: f64) -> Report {
    run(&["a"], |call| call.service_ms *= factor)
}

fn compare(baseline: &[Report], current: &[Report], gate: &str) -> Comparison {
    Comparison::new(baseline, current, &[gate.parse().unwrap()])
}

fn status(baseline: Report, current: Report, gate: &str) -> CheckStatus {
    compare(&[baseline], &[current], gate).gates[0].status
}

#[test]
fn noise_between_runs_seldom_fails_a_gate_and_a_slowdown_nearly_always_does() {
    let template = Report { records: Vec::new(), ..slower(1.0) };
    let failures = |slowdown: f64| {
        let fails = |seed: &u64| {
            let (seed, gate) = (Seed(*seed), ["p95>+10%".parse().unwrap()]);
            let side = |first: u64, factor: f64| {
                let noisy = |run: u64| {
                    let [u, v] = [2 * run, 2 * run + 1].map(|draw| seed.fraction(draw));
                    let normal = (-2.0 * (1.0 - u).ln()).sqrt() * (std::f64::consts::TAU * v).cos();
                    let mut report = template.clone();
                    report.instances.latency_ms.p95 = Some(100.0 * factor * (1.0 + 0.1 * normal));
                    report
                };
                Vec::from_iter((first..first + 5).map(noisy))
            };
            Comparison::new(&side(0, 1.0), &side(5, slowdown), &gate).outcome() == Outcome::Failed
        };
        (0..1000).filter(fails).count()
    };
    let (of_equal, of_slower) = (failures(1.0), failures(1.3));
    println!("of 1,000 pairs, {of_equal} equal and {of_slower} slower ones failed");
    assert!(of_equal <= 50 && of_slower >= 900);
}

#[test]
fn the_interval_is_welchs() {
    // By hand: the squared error is 1/3 + 4/3, with 50/17 degrees of freedom, for which t is 3.219.
    let [low, high] = Change::between(&[1.0, 2.0, 3.0], &[4.0, 6.0, 8.0], || 0.0).unwrap().interval.unwrap();
    assert!((low + 0.155).abs() < 0.005 && (high - 8.155).abs() < 0.005, "{low} {high}");
    assert_eq!(Change::between(&[0.1; 3], &[0.3; 2], || 0.0).unwrap().interval, Some([0.2, 0.2]));
}

#[test]
fn one_very_slow_run_does_not_excuse_the_others() {
    assert!(
        !Change::between(&[5.0, 5.1, 5.0, 4.9, 5.0], &[10.0, 10.0, 11.0, 12.0, 400.0], || 0.0).unwrap().within_noise
    );
}

#[test]
fn a_baseline_among_timeouts_cannot_show_a_regression() {
    let mut timed_out = slower(1.0);
    timed_out.instances.latency_ms.lower_bounds = crate::Percentile::ALL.into();
    assert_eq!(status(timed_out.clone(), slower(2.0), "p95>+10%"), CheckStatus::Invalid);
    assert_eq!(status(timed_out, slower(1.0), "p95>+10%"), CheckStatus::Passed);
}

#[test]
fn one_run_a_side_goes_by_the_measured_change_and_says_what_it_cannot_show() {
    let swaying = |factor: f64| run(&["a"], move |call| call.service_ms *= factor * (1.0 + call.t.floor() % 2.0));
    let noisy = compare(&[swaying(1.0)], &[swaying(1.2)], "mean>+10%");
    assert_eq!(noisy.outcome(), Outcome::Failed);
    assert!(
        noisy.to_string().contains("+20.0%  within noise") && noisy.to_string().contains("One run a side"),
        "{noisy}"
    );
    assert!(!compare(&[slower(1.0)], &[slower(1.5)], "mean>+10%").to_string().contains("within noise"));
}

#[test]
fn missing_data_never_passes_and_what_is_new_is_skipped() {
    let broken = || run(&["a"], |call| call.failure = Some((ErrorClass::ToolError, "no".into())));
    assert_eq!(status(slower(1.0), broken(), "p50>+10%"), CheckStatus::Failed);
    assert_eq!(status(slower(1.0), broken(), "errorRate>+50%"), CheckStatus::Failed);
    assert_eq!(status(broken(), slower(1.0), "p50>+10%"), CheckStatus::Invalid);
    assert_eq!(status(broken(), slower(1.0), "tokens>+10%"), CheckStatus::Invalid);
    assert_eq!(compare(&[broken()], &[broken()], "errorRate>+1pp").outcome(), Outcome::Failed);
    assert_eq!(status(run(&["a"], |_| {}), run(&["a", "b"], |_| {}), "b.p50>+10%"), CheckStatus::Skipped);
    assert_eq!(status(run(&["a", "b"], |_| {}), run(&["a"], |_| {}), "b.p50>+10%"), CheckStatus::Invalid);
    assert_eq!(
        status(slower(1.0), Report { token_method: "other".into(), ..slower(1.0) }, "tokens>+1"),
        CheckStatus::Invalid
    );
}

#[test]
fn invalid_runs_and_other_shapes_cannot_be_compared_and_other_differences_are_named() {
    for other in [Report { valid: false, ..slower(1.0) }, Simulation::new("100 4s 1s").run(|_| {}).report()] {
        assert_eq!(Comparison::new(&[slower(1.0)], &[other], &[]).outcome(), Outcome::Invalid);
    }
    let mut other = slower(1.0);
    (other.agents[0].cpus, other.plan.workflows[0].steps[0].args) = (64, Some("{}".into()));
    let warnings = Comparison::new(&[slower(1.0)], &[other], &[]).warnings.join(" ");
    assert!(
        ["the machines", "the arguments", "too few samples for p99,"].iter().all(|text| warnings.contains(text)),
        "{warnings}"
    );
    assert_eq!(Comparison::new(&[slower(1.0)], &[slower(1.0)], &[]).warnings.len(), 3);
}

#[test]
fn errors_that_a_gate_does_not_catch_are_warned_of() {
    let broken = run(&["a"], |call| call.failure = (call.n % 10 > 0).then_some((ErrorClass::ToolError, "no".into())));
    let compared = compare(&vec![slower(1.0); 5], &[vec![slower(1.0); 2], vec![broken; 3]].concat(), "p95>+10%");
    let about_errors: Vec<_> = compared.warnings.iter().filter(|warning| warning.contains("failed")).collect();
    assert!(matches!(about_errors[..], [only] if only.starts_with("In 3 of 5 current runs") && only.contains("90")));
}
