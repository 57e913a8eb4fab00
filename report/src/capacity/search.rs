//! Which rate to try next. It follows from the trials so far, and from nothing else.

use super::{Capacity, Limit, RateTrial, Verdict};

/// The rate that failed is at most this many times the rate that held.
const BRACKET: f64 = 1.05;
/// How far below its start a search goes, and by default how far above.
const REACH: f64 = 64.0;
/// A target that fails by chance could keep a search going for long.
const MOST_TRIALS: usize = 50;

pub struct Search {
    pub start_per_s: f64,
    pub least_per_s: f64,
    pub most_per_s: f64,
    pub trials: Vec<RateTrial>,
}

fn to_three_digits(rate: f64) -> f64 {
    format!("{rate:.2e}").parse().unwrap_or(rate)
}

impl Search {
    pub fn new(start_per_s: f64, most_per_s: Option<f64>, trial_s: f64) -> Self {
        let least_per_s = (start_per_s / REACH / BRACKET).max(2.0 / trial_s);
        Self { start_per_s, least_per_s, most_per_s: most_per_s.unwrap_or(REACH * start_per_s), trials: Vec::new() }
    }

    fn rates(&self, verdict: Verdict) -> impl Iterator<Item = f64> {
        self.trials.iter().filter(move |trial| trial.verdict == verdict).map(|trial| trial.rate_per_s)
    }

    /// A rate that has failed once has failed, whatever it did before.
    fn bracket(&self) -> (Option<f64>, Option<f64>) {
        let failed = self.rates(Verdict::Failed).reduce(f64::min);
        (self.rates(Verdict::Held).filter(|held| failed.is_none_or(|failed| *held < failed)).reduce(f64::max), failed)
    }

    fn is_confirmed(&self, rate: f64) -> bool {
        self.rates(Verdict::Held).filter(|held| *held == rate).count() > 1
    }

    fn has_generator_given_out(&self) -> bool {
        self.trials.windows(2).any(|pair| pair.iter().all(|trial| trial.verdict == Verdict::Generator))
    }

    /// `None` once the search is over.
    pub fn next_per_s(&self) -> Option<f64> {
        let Some(last) = self.trials.last() else { return Some(self.start_per_s) };
        let confirm = |held: f64| (!self.is_confirmed(held)).then_some(held);
        match self.bracket() {
            _ if self.trials.len() >= MOST_TRIALS => None,
            (held, _) if self.has_generator_given_out() => {
                confirm(held?).filter(|held| last.verdict == Verdict::Generator && last.rate_per_s != *held)
            }
            _ if last.verdict == Verdict::Generator => Some(last.rate_per_s),
            (Some(held), None) if held < self.most_per_s => Some((2.0 * held).min(self.most_per_s)),
            (Some(held), Some(failed)) if failed > held * BRACKET => Some(to_three_digits(held.midpoint(failed))),
            (Some(held), _) => confirm(held),
            (None, failed) => Some(to_three_digits(failed? / 2.0)).filter(|half| *half >= self.least_per_s),
        }
    }

    pub fn conclude(self, subject: Capacity) -> Capacity {
        let (sustained_per_s, failed_per_s) = self.bracket();
        let limited_by = match failed_per_s {
            _ if self.next_per_s().is_some() || self.trials.len() >= MOST_TRIALS => None,
            _ if self.has_generator_given_out() => Some(Limit::Generator),
            Some(_) => Some(Limit::Target),
            None => Some(Limit::MaxRate),
        };
        let confirmed = sustained_per_s.is_some_and(|rate| self.is_confirmed(rate));
        Capacity { sustained_per_s, failed_per_s, limited_by, confirmed, trials: self.trials, ..subject }
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;
    use crate::simulation::Simulation;

    /// `judge` is given the number of the trial, and its rate.
    fn search(judge: impl Fn(usize, f64) -> Verdict) -> (Vec<f64>, Capacity) {
        let (mut search, report) = (Search::new(100.0, None, 10.0), Simulation::new("1 1s").run(|_| {}).report());
        while let Some(rate) = search.next_per_s() {
            search
                .trials
                .push(RateTrial { verdict: judge(search.trials.len(), rate), ..RateTrial::new(rate, &report) });
        }
        (search.trials.iter().map(|trial| trial.rate_per_s).collect(), search.conclude(Capacity::default()))
    }

    fn up_to(limit: f64, rate: f64) -> Verdict {
        if rate <= limit { Held } else { Failed }
    }

    #[test]
    fn any_limit_within_reach_is_bracketed_and_confirmed() {
        assert_eq!(search(|_, rate| up_to(333.0, rate)).0, [100.0, 200.0, 400.0, 300.0, 350.0, 325.0, 338.0, 325.0]);
        for limit in (0..80).map(|step| 2.0 * 1.1f64.powi(step)) {
            let (_, found) = search(|_, rate| up_to(limit, rate));
            let (held, failed) = (found.sustained_per_s.unwrap(), found.failed_per_s.unwrap());
            assert!(held <= limit && limit < failed && failed <= 1.05 * held && found.confirmed, "{limit}");
        }
    }

    #[test]
    fn a_search_ends_at_either_end_of_its_reach() {
        let (rates, found) = search(|_, _| Held);
        assert_eq!((&rates[6..], found.limited_by), (&[6400.0, 6400.0][..], Some(Limit::MaxRate)));
        let (rates, found) = search(|_, _| Failed);
        assert_eq!((rates.len(), found.sustained_per_s, found.limited_by), (7, None, Some(Limit::Target)));
    }

    #[test]
    fn a_lucky_trial_does_not_survive_its_confirmation() {
        let (_, found) = search(|number, rate| if number == 3 { Held } else { up_to(280.0, rate) });
        assert_eq!((found.sustained_per_s, found.confirmed), (Some(275.0), true));
    }

    #[test]
    fn a_generator_that_lags_gets_a_second_try_and_is_never_taken_for_the_target() {
        let (rates, found) = search(|_, rate| if rate > 250.0 { Generator } else { Held });
        assert_eq!(rates, [100.0, 200.0, 400.0, 400.0, 200.0]);
        assert_eq!(
            (found.sustained_per_s, found.failed_per_s, found.limited_by),
            (Some(200.0), None, Some(Limit::Generator))
        );
        assert_eq!(
            search(|number, rate| if number == 1 { Generator } else { up_to(333.0, rate) }).1.limited_by,
            Some(Limit::Target)
        );
        assert_eq!(search(|_, _| Generator).0, [100.0, 100.0]);
    }
}
