//! mcpramp beside wrk, h2load, oha and k6, in one run and in turns. It prints a table in Markdown.

mod figures;
mod rig;
mod rows;

use std::path::PathBuf;

use mcpramp::report::text::figure;

use crate::Outcome;
use figures::{Figure, median};
use rig::Rig;
use rows::Row;

const PACED_TITLE: &str = "The highest paced rate with a valid run";
const PACED_GOAL: f64 = 0.8;

/// Measure mcpramp beside its peers; it needs two idle cores, and the programs that docs/performance.md names
#[derive(clap::Args)]
pub(crate) struct Peers {
    /// Only the rows whose title has one of these in it
    only: Vec<String>,
    #[arg(long, default_value = "target/release/mcpramp")]
    mcpramp: PathBuf,
    /// Of each command; the median counts
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Of each load
    #[arg(long, default_value_t = 2)]
    seconds: u32,
}

fn against_goal(ratio: f64, goal: f64) -> String {
    format!("{}×, goal {goal:.2}{}", figure(ratio), if ratio < goal { " **short**" } else { "" }).replace(".00", "")
}

impl Peers {
    pub(crate) fn run(self) -> Outcome {
        let rig = Rig::new(&self.mcpramp, self.seconds)?;
        let is_wanted = |title: &str| self.only.is_empty() || self.only.iter().any(|word| title.contains(word));
        println!("| Path | mcpramp | Beside it, and how many times as good mcpramp is |\n| --- | --: | --- |");
        let mut broken = 0;
        let mut print = |title: &str, cells: Outcome<String>| match cells {
            Ok(cells) => println!("| {title} | {cells} |"),
            Err(error) => {
                eprintln!("{title}: {error}");
                broken += 1;
            }
        };
        if is_wanted(PACED_TITLE) {
            print(PACED_TITLE, self.highest_paced_rate(&rig));
        }
        rows::all().iter().filter(|row| is_wanted(row.title)).for_each(|row| print(row.title, self.measure(&rig, row)));
        if broken == 0 { Ok(()) } else { Err(format!("{broken} of the rows could not be measured").into()) }
    }

    fn measure(&self, rig: &Rig, row: &Row) -> Outcome<String> {
        rig.prepare(row.input)?;
        let contenders: Vec<_> = [row.ours].into_iter().chain(row.beside.iter().map(|(_, other, _)| *other)).collect();
        let mut figures = vec![Vec::new(); contenders.len()];
        for _ in 0..self.runs {
            for (contender, own) in contenders.iter().zip(&mut figures) {
                own.push(row.figure.read(&rig.measure(contender.target, contender.line)?)?);
            }
        }
        let (medians, unit) = (Vec::from_iter(figures.into_iter().map(median)), row.figure.unit());
        let others = row.beside.iter().zip(&medians[1..]).map(|((name, _, goal), theirs)| {
            format!("{name} {} {unit}: {}", figure(*theirs), against_goal(theirs / medians[0], *goal))
        });
        let ceiling =
            row.ceiling.map(|most| format!("goal {most} {unit}{}", if medians[0] > most { " **short**" } else { "" }));
        Ok(format!("{} {unit} | {}", figure(medians[0]), Vec::from_iter(others.chain(ceiling)).join("; ")))
    }

    /// Goes down in tenths of the top speed that wrk had just before each try. Most tries must give a valid run.
    fn highest_paced_rate(&self, rig: &Rig) -> Outcome<String> {
        for share in (1..=10).rev().map(|tenths| f64::from(tenths) / 10.0) {
            let (mut tops, mut invalid) = (Vec::new(), 0);
            while tops.len() < self.runs && 2 * invalid < self.runs {
                let top = Figure::CallsPerSecond.read(&rig.measure("", rows::WRK)?)?;
                invalid +=
                    usize::from(rig.measure("", &format!("echo_calls --rate {:.0}", share * top))?.exit != Some(0));
                tops.push(top);
            }
            if 2 * invalid < self.runs {
                let (top, ratio) = (median(tops), against_goal(share, PACED_GOAL));
                return Ok(format!("{}/s | wrk's top speed {}/s: {ratio}", figure(share * top), figure(top)));
            }
        }
        Err("no rate gave a valid run".into())
    }
}
