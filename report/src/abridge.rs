//! A report that has to fit into a log line.

use mcpramp_model::measure::SLOWEST_RECORDS;

use crate::Report;

type Cut = fn(&mut Report);

/// What goes, in order, until the report fits. No count, statistic or observation is among it.
const CUTS: [(&str, Cut); 4] = [
    ("the records of the first instances", |report| {
        let slowest = [
            report.slowest(|_| true, SLOWEST_RECORDS),
            report.slowest(|record| record.trace_id.is_some(), SLOWEST_RECORDS),
        ];
        let numbers: Vec<_> = slowest.concat().iter().map(|record| record.n).collect();
        report.records.retain(|record| numbers.contains(&record.n));
    }),
    ("the histograms of steps and workflows", |report| {
        let all = &mut report.histograms;
        [&mut all.workflow_latency_us, &mut all.step_latency_us, &mut all.step_service_us]
            .into_iter()
            .for_each(|each| each.fill(None));
    }),
    ("the other records", |report| report.records.clear()),
    ("the arguments of steps", |report| {
        report.plan.workflows.iter_mut().flat_map(|workflow| &mut workflow.steps).for_each(|step| step.args = None);
    }),
];

impl Report {
    pub fn abridged(&self, most_bytes: usize) -> Self {
        let mut report = self.clone();
        for (what, cut) in CUTS {
            if serde_json::to_vec(&report).is_ok_and(|json| json.len() > most_bytes) {
                cut(&mut report);
                report.left_out.push(what.into());
            }
        }
        report
    }
}

#[cfg(test)]
mod tests {
    use crate::simulation::Simulation;

    #[test]
    fn records_go_first_and_the_figures_stay() {
        let report = Simulation::new("500 2s").run(|_| {}).report();
        let short = report.abridged(50_000);
        assert_eq!((short.records.len(), short.left_out.len(), short.to_string()), (20, 1, report.to_string()));
        assert_eq!(report.abridged(1 << 20), report);
    }
}
