use mcpramp_model::load::LoadOptions;
use mcpramp_model::measure::Interval;

use super::*;

const NOTICE: Duration = Duration::from_millis(20);

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn open_plan() -> Plan {
    Plan::sample(&LoadOptions { warmup: "0s".parse().ok(), ..Default::default() }).unwrap()
}

fn start(plan: &Plan, now: Instant) -> Coordinator<'_> {
    Coordinator::start(plan, vec![AgentTotals { workers: 1, ..Default::default() }; 2], NOTICE, now)
}

fn interval(plan: &Plan, second: i64, succeeded: u64) -> Result<Notice, Mistake> {
    let mut interval = Interval::new(plan.shape(), second);
    interval.measured.workflows[0].succeeded = succeeded;
    Ok(Notice::Interval(Box::new(interval)))
}

fn orders(run: &mut Coordinator<'_>) -> Vec<Action> {
    std::iter::from_fn(|| run.poll_action())
        .filter(|action| !matches!(action, Action::Show(..) | Action::Ping))
        .collect()
}

fn losses(run: Coordinator<'_>) -> Vec<Option<String>> {
    assert_eq!(run.next_deadline(), None, "the run is over");
    run.into_totals().agents.into_iter().map(|agent| agent.loss).collect()
}

#[test]
fn a_silent_agent_is_lost_and_what_it_had_reported_is_kept() {
    let (plan, now) = (open_plan(), Instant::now());
    let mut run = start(&plan, now);
    run.handle(0, interval(&plan, 0, 5), now + seconds(1));
    for second in 0..6 {
        run.handle(1, interval(&plan, second, 1), now + seconds(second as u64 + 1));
    }
    run.handle_timeout(now + seconds(1) + SILENCE_LIMIT);
    assert_eq!(orders(&mut run), [Action::Start(Pass::Main, now + NOTICE), Action::HangUp(0)]);
    run.handle(0, interval(&plan, 1, 5), now + seconds(7));
    run.handle(1, Ok(Notice::Finished(Default::default())), now + seconds(7));
    assert_eq!((run.ledger.totals.measured.instances().succeeded, run.ledger.totals.ending), (11, Ending::Completed));
    assert_eq!(losses(run), [Some("it was silent for 5s".into()), None]);
}

#[test]
fn a_run_with_no_agent_left_is_aborted_at_that_instant() {
    let (plan, now) = (open_plan(), Instant::now());
    let mut run = start(&plan, now);
    run.handle(0, Err(Mistake::new("it hung up", "")), now + seconds(1));
    run.handle(1, interval(&plan, 7, 1), now + NOTICE + seconds(2));
    assert_eq!(run.ledger.totals.ending, Ending::Aborted(Offset::from_seconds(2), Abort::NoAgentLeft));
    assert_eq!(losses(run), [Some("it hung up".into()), Some("an interval came out of order".into())]);
}

#[test]
fn the_measured_pass_waits_for_every_agents_counted_warm_up() {
    let (plan, now) =
        (Plan::sample(&LoadOptions { requests: Some(100), ..Default::default() }).unwrap(), Instant::now());
    let mut run = start(&plan, now);
    run.handle(0, Ok(Notice::Warmed), now + seconds(1));
    assert_eq!(orders(&mut run), [Action::Start(Pass::Warmup, now + NOTICE)]);
    run.handle(1, Ok(Notice::Warmed), now + seconds(2));
    assert_eq!(orders(&mut run), [Action::Start(Pass::Main, now + seconds(2) + NOTICE)]);
}

#[test]
fn a_second_cancel_keeps_the_instant_and_takes_away_the_grace() {
    let (plan, now) = (open_plan(), Instant::now());
    let mut run = start(&plan, now);
    (1..4).for_each(|second| run.cancel(now + seconds(second)));
    let stop = |grace| Action::Stop(Stop { at: Offset::from_seconds(1), grace, tidying: Duration::ZERO });
    assert_eq!(orders(&mut run)[1..], [stop(CANCEL_GRACE), stop(Duration::ZERO)]);
    run.handle(0, Ok(Notice::Finished(Default::default())), now + seconds(3));
    run.handle_timeout(now + seconds(2) + NOTICE + HASTY_CLOSING_LIMIT);
    assert_eq!(run.ledger.totals.ending, Ending::Cancelled(Offset::from_seconds(1)));
    assert_eq!(losses(run), [None, Some("it did not stop in time".into())]);
}

#[test]
fn an_agent_that_answers_pings_but_never_ends_is_given_up() {
    let (plan, started) = (open_plan(), Instant::now());
    let mut run = start(&plan, started);
    run.handle(1, Ok(Notice::Finished(Default::default())), started);
    while let Some(now) = run.next_deadline() {
        assert!(now < started + seconds(120));
        run.handle(0, Ok(Notice::Pong(Duration::ZERO)), now);
        run.handle_timeout(now);
    }
    assert_eq!(losses(run), [Some("it never finished".into()), None]);
}
