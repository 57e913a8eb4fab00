//! Markdown as GitHub reads it, for a pull request or a job's summary.

use crate::text::printable;
use crate::{Level, Report};

/// Text that stays text: no markup, no link, and nobody is notified.
pub(crate) fn escaped(text: &str) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' => format!("\\{c}"),
        '@' | '#' => format!("\\{c}\u{2060}"),
        _ => c.into(),
    };
    printable(text)
        .chars()
        .map(escape)
        .collect::<String>()
        .replace("://", ":\u{2060}//")
        .replace("www.", "www\u{2060}.")
}

/// Ends with an empty line, unless there are no items.
pub(crate) fn list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let lines: String = items.into_iter().map(|item| format!("- {}\n", escaped(item.as_ref()))).collect();
    if lines.is_empty() { lines } else { lines + "\n" }
}

impl Report {
    pub fn to_markdown(&self) -> String {
        let warnings = self.further_observations().filter(|observation| observation.level == Level::Warning);
        format!(
            "### mcpramp run: {} {}\n\nAt {}.\n\n{}\n{}\n{}Latency runs from when a call was due. \\* too few samples; ≥ among timeouts or drops.\n",
            escaped(&self.run.name),
            self.verdict(),
            escaped(&self.plan.load),
            self.checklist().table(usize::MAX).to_markdown(),
            self.step_table(usize::MAX).to_markdown(),
            list(warnings.map(|observation| &observation.text)),
        )
    }
}

#[cfg(test)]
mod tests {
    use crate::simulation::Simulation;

    #[test]
    fn a_name_stays_text_in_markdown_and_in_junit() {
        let mut run = Simulation::new("10 1s").with_steps(&["a|<b>[c]\n@d\u{ffff}"]);
        (run.plan.name, run.plan.gates) = ("\"<e>".into(), vec!["a|<b>[c]\n@d\u{ffff}.p50<1ms".parse().unwrap()]);
        let report = run.run(|_| {}).report();
        let (markdown, junit) = (report.to_markdown(), report.checklist().to_junit());
        assert!(markdown.contains(r"a\|\<b\>\[c\]") && !markdown.contains("@d"), "{markdown}");
        assert!(!junit.contains("<b>") && !junit.contains("<e>") && !junit.contains('\u{ffff}'), "{junit}");
        assert_eq!(junit.matches("<failure ").count(), 1);
    }

    #[test]
    fn markdown_has_every_step() {
        let names: Vec<_> = (0..20).map(|index| format!("step{index}")).collect();
        let run = Simulation::new("10 1s").with_steps(&Vec::from_iter(names.iter().map(String::as_str)));
        assert!(run.run(|_| {}).report().to_markdown().contains("| step19 |"));
    }
}
