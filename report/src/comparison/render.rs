//! A comparison for a terminal, and for a pull request.

use std::fmt::{self, Display, Formatter};

use mcpramp_model::gate::Unit;

use super::{Comparison, Figure, Side};
use crate::gates::amount;
use crate::table::Align::{Left, Right};
use crate::table::{Table, write_labelled};
use crate::text::{FEW_SAMPLES, LOWER_BOUND, clipped, counted, printable};
use crate::{Checklist, Outcome, markdown};

impl Figure {
    fn marked(&self, unit: Unit) -> String {
        let Some(value) = self.value else { return "-".into() };
        let (bound, doubt) = (self.is_lower_bound.then_some(LOWER_BOUND), self.has_few_samples.then_some(FEW_SAMPLES));
        bound.into_iter().chain(amount(value, unit).chars()).chain(doubt).collect()
    }
}

impl Display for Side {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let runs = match self.runs.as_slice() {
            [id] => format!("run {id}"),
            all => format!("the mean of {}", counted(all.len() as u64, "run")),
        };
        f.write_str(&printable(&format!("{} at {}; {runs}", self.name, self.load)))
    }
}

impl Comparison {
    fn verdict(&self) -> &'static str {
        match self.outcome() {
            Outcome::Passed if self.gates.is_empty() => "compared",
            Outcome::Passed => "passed",
            Outcome::Failed => "failed",
            _ => "invalid",
        }
    }

    pub(crate) fn table(&self) -> Table {
        let figures = ["Baseline", "Current", "Delta", "Change", "95% interval"].map(|title| (title, Right));
        let mut table = Table::new([("Of", Left), ("Metric", Left)].into_iter().chain(figures).chain([("Note", Left)]));
        let mut steps = self.rows.iter().filter_map(|row| row.step.as_ref());
        // The rows of an only step would repeat those of the run.
        let has_several_steps = steps.next().is_some_and(|first| steps.any(|step| step != first));
        for row in self.rows.iter().filter(|row| row.step.is_none() || row.is_gated || has_several_steps) {
            let (unit, of) = (row.unit, row.step.as_ref().map_or_else(|| "run".into(), |step| clipped(step, 24)));
            let rest = match &row.change {
                Some(change) => [
                    change.show(change.delta, unit, false),
                    change.change.map(|_| change.show(change.delta, unit, true)).unwrap_or_default(),
                    change.show_interval(unit, unit != Unit::Share).unwrap_or_default(),
                    if change.within_noise && change.delta != 0.0 { "within noise" } else { "" }.into(),
                ],
                None => {
                    let note = row.skipped.map_or_else(|| "not compared".into(), |reason| format!("skipped: {reason}"));
                    [String::new(), String::new(), String::new(), note]
                }
            };
            table.push(
                [of, row.metric.into(), row.baseline.marked(unit), row.current.marked(unit)].into_iter().chain(rest),
            );
        }
        table
    }

    fn gate_table(&self) -> Option<Table> {
        (!self.gates.is_empty()).then(|| Checklist::new("", self.gates.clone()).table(usize::MAX))
    }

    pub fn to_markdown(&self) -> String {
        let sides = [format!("Baseline: {}", self.baseline), format!("Current: {}", self.current)];
        format!(
            "### mcpramp compare: {}\n\n{}{}{}\n{}",
            self.verdict(),
            markdown::list(self.problems.iter().chain(&sides)),
            self.gate_table().map(|table| table.to_markdown() + "\n").unwrap_or_default(),
            self.table().to_markdown(),
            markdown::list(&self.warnings),
        )
    }
}

impl Display for Comparison {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.verdict().to_uppercase())?;
        self.problems.iter().try_for_each(|problem| write_labelled(f, "Problem", &printable(problem)))?;
        write_labelled(f, "Baseline", &self.baseline.to_string())?;
        write_labelled(f, "Current", &self.current.to_string())?;
        [self.table()].into_iter().chain(self.gate_table()).try_for_each(|table| table.write_apart(f))?;
        writeln!(f)?;
        self.warnings.iter().try_for_each(|warning| write_labelled(f, "Warning", &printable(warning)))
    }
}
