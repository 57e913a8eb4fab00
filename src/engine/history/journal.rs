//! A run as it goes, in JSON Lines: its prologue, its totals at some moment, and each second since.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use mcpramp_model::limits;
use mcpramp_model::measure::{Abort, Ending, FIRST_RECORDS, Second, Totals};
use mcpramp_model::mistake::Mistake;
use mcpramp_model::walk::Transcript;
use mcpramp_report::{FORMAT, Prologue, Report, check_format};
use serde::{Deserialize, Serialize};

use crate::engine::Error;
use crate::engine::files::{self, OutputFile, json_line};
use crate::engine::spool::{Job, Spool};

/// After this much, the seconds are folded into the totals, so that no run's journal fills the disk.
const MOST_APPENDED: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
struct Head<'a> {
    format: u32,
    prologue: Cow<'a, Prologue>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(clippy::large_enum_variant)]
enum Line<'a> {
    Totals(Cow<'a, Totals>),
    Second(Cow<'a, Second>),
}

pub(in crate::engine) struct Journal {
    spool: Spool,
    head: String,
    seconds: u64,
    /// How many more bytes may be appended before the seconds are folded.
    room: usize,
    /// How many agents the totals in the file have as lost.
    losses: Option<usize>,
}

impl Journal {
    pub(super) fn start(path: PathBuf, prologue: &Prologue) -> Result<Self, Error> {
        let (mut spool, head) = (
            Spool::start(OutputFile::own(path))?,
            json_line(&Head { format: FORMAT, prologue: Cow::Borrowed(prologue) }),
        );
        spool.push(Job::Append(head.clone().into()));
        Ok(Self { spool, head, seconds: 0, room: MOST_APPENDED, losses: None })
    }

    pub(in crate::engine) fn add(&mut self, second: &Second, totals: &Totals) {
        self.seconds += 1;
        let line = json_line(&Line::Second(Cow::Borrowed(second)));
        self.room = self.room.saturating_sub(line.len());
        self.spool.push(Job::Append(line.into()));
        self.refresh(totals);
    }

    /// Writes the totals anew if that is due, unless they are ahead of the seconds that have been added.
    pub(in crate::engine) fn refresh(&mut self, totals: &Totals) {
        let losses = Some(totals.agents.iter().filter(|agent| agent.loss.is_some()).count());
        if totals.booked_seconds == self.seconds && (self.room == 0 || losses != self.losses) {
            let folded = [self.head.as_str(), &json_line(&Line::Totals(Cow::Borrowed(totals)))].concat();
            (self.room, self.losses) = (MOST_APPENDED.max(folded.len()), losses);
            self.spool.push(Job::Replace(folded.into()));
        }
    }

    pub(super) async fn finish(self) -> Result<(), Error> {
        self.spool.finish().await
    }
}

pub(super) fn read(path: &Path) -> Result<(Prologue, Totals), Error> {
    let bytes = files::read_bytes(path, limits::REPORT_BYTES)?;
    replay(&String::from_utf8_lossy(&bytes)).map_err(|mistake| Error::Input(mistake.at(path.display())))
}

/// The journal ends before the first line that cannot be read, which is usually one that was being written.
fn replay(text: &str) -> Result<(Prologue, Totals), Mistake> {
    let damaged = |cause: String| Mistake::new(format!("the journal is damaged: {cause}"), "Delete the run.");
    let (head, rest) = text.split_once('\n').unwrap_or((text, ""));
    check_format(head)?;
    let prologue =
        serde_json::from_str::<Head<'_>>(head).map_err(|error| damaged(error.to_string()))?.prologue.into_owned();
    prologue.check().map_err(|mistake| damaged(mistake.cause))?;
    let (shape, mut totals) = (prologue.shape(), Totals::new(prologue.shape(), FIRST_RECORDS, Vec::new()));
    let mut lines = rest.lines();
    for line in &mut lines {
        match serde_json::from_str(line) {
            Ok(Line::Totals(newer)) if newer.has_shape(shape) => totals = newer.into_owned(),
            Ok(Line::Second(second)) if second.interval.fits(shape) => totals.book(&second),
            _ => break,
        }
    }
    if let unread @ 1.. = lines.count() {
        tracing::warn!(
            run = prologue.run.id,
            "the journal is damaged, and its last {} seconds are left out",
            unread + 1
        );
    }
    totals.ending = Ending::Aborted(totals.booked_until, Abort::ControllerEnded);
    Ok((prologue, totals))
}

/// The report of a run that its controller did not see to the end.
pub(super) fn recover(path: &Path) -> Result<Report, Error> {
    let (prologue, totals) = read(path)?;
    let teardown =
        if prologue.has_teardown { Err("the controller had ended".into()) } else { Ok(Transcript::default()) };
    Ok(Report::new(&prologue, &totals, &teardown))
}

#[cfg(test)]
mod tests {
    use mcpramp_model::load::Pass;
    use mcpramp_model::measure::Interval;

    use super::*;

    const FIXTURE: &str = include_str!("../../../tests/fixtures/format-1/journal.jsonl");

    #[test]
    fn a_journal_that_is_cut_anywhere_opens_with_its_whole_seconds() {
        let (head, mut before) = (FIXTURE.find('\n').unwrap(), 0);
        for end in
            (head..=FIXTURE.len()).step_by(997).chain([FIXTURE.len()]).map(|end| FIXTURE.floor_char_boundary(end))
        {
            let succeeded = replay(&FIXTURE[..end]).unwrap().1.measured.instances().succeeded;
            assert!(succeeded >= std::mem::replace(&mut before, succeeded));
        }
        assert!(before > 0 && replay(&FIXTURE[..head - 1]).is_err());
    }

    #[tokio::test]
    async fn folding_a_long_journal_counts_each_second_once() {
        let (folder, (prologue, _)) = (tempfile::tempdir().unwrap(), replay(FIXTURE).unwrap());
        let (path, shape) = (folder.path().join("journal"), prologue.shape());
        let (mut journal, mut totals) =
            (Journal::start(path.clone(), &prologue).unwrap(), Totals::new(shape, 0, Vec::new()));
        for first in [0, 3, 6] {
            let seconds = [0, 1, 2].map(|later| {
                let mut interval = Interval::new(shape, first + later);
                interval.measured.workflows[0].succeeded = 1;
                Second { pass: Pass::Main, interval, ended: Vec::new() }
            });
            seconds.iter().for_each(|second| totals.book(second));
            journal.room = if first == 3 { 0 } else { MOST_APPENDED };
            seconds.iter().for_each(|second| journal.add(second, &totals));
        }
        journal.finish().await.unwrap();
        let lines = std::fs::read_to_string(&path).unwrap().lines().count();
        assert_eq!((lines, read(&path).unwrap().1.measured.instances().succeeded), (5, 9));
    }
}
