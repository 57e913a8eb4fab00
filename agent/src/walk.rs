//! Steps run once, outside any load.

use std::time::Instant;

use mcpramp_client::{CallLog, Client};
use mcpramp_model::measure::Failure;
use mcpramp_model::mistake::Mistake;
use mcpramp_model::step::{Action, Arguments};
use mcpramp_model::walk::{StepRecord, Transcript, Walk};

use crate::advice;
use crate::clock::Clock;
use crate::executor::{CompiledStep, Executor, Outcome};

pub(crate) async fn take(walk: Walk) -> Result<Transcript, Mistake> {
    let redactor = walk.secrets.redactor();
    let clock = Clock::new(Instant::now()).map_err(|error| advice::on_own_failure("cannot make a timer", &error))?;
    let executor = Executor::new(clock);
    let discovered = advice::within(walk.timeout, Client::discover(&walk.target)).await;
    let (session, opening) = discovered.map_err(|fault| advice::on_fault(&fault, &walk.target, &redactor))?;
    let mut steps = Vec::new();
    for step in walk.steps {
        let (compiled, mut log, mut input) =
            (CompiledStep::new(&step, opening.verdict.revision), CallLog::keeping_results(), Vec::new());
        if let Action::Tool { arguments: Arguments::Template(template), .. } = &step.action {
            template.render(0, &mut input);
        }
        let failure = match executor.run(&compiled, &session, &input, executor.clock.now(), &mut log).await {
            (Outcome::Failed(fault), _) => Some(Failure::new(fault.class, &fault.message, &redactor)),
            _ => None,
        };
        steps.push(StepRecord { name: step.name, legs: log.legs.unwrap_or_default(), failure });
    }
    session.close().await;
    Ok(Transcript { opening, steps })
}
