//! One record as an operator sees it.

use std::fmt;
use std::time::SystemTime;

use bytes::Bytes;
use idem_core::{Phase, Record, RecordId, Row, ScopedKey, Sealed, Timestamp};

use crate::journal::{Journal, StepState};
use crate::label::{self, Label};
use crate::seal::{self, Binding, Purpose, Sealer};

/// Takes the place of an HTTP method in a job's scope.
pub const JOB_METHOD: &str = crate::job::METHOD;

/// A layer's result of three bytes that begins with this is not a response, but says why there is none.
pub const SPENT_MARK: u8 = 2;

/// A longer response cannot be that of a spent key, so a scan for states leaves it out.
pub(super) const LONGEST_SPENT: usize = seal::OVERHEAD + 3;

/// How far an operation has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// An owner holds a live lease.
    Running,
    /// A retry will run or resume it. An at-most-once record with no label cannot be told from this.
    Interrupted,
    /// It, or one of its steps, is at-most-once and may have had its effect. Retries are refused.
    Unknown,
    /// Retries get its result.
    Completed,
    /// It will not run again and has no result to give, as after an erasure.
    Spent,
}

impl State {
    /// Every state.
    pub const ALL: [Self; 5] =
        [Self::Running, Self::Interrupted, Self::Unknown, Self::Completed, Self::Spent];

    /// Its name, in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Interrupted => "interrupted",
            Self::Unknown => "unknown",
            Self::Completed => "completed",
            Self::Spent => "spent",
        }
    }

    /// Whether it is completed or spent.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Completed | Self::Spent)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What is known of one record, apart from its result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Summary {
    /// Its id.
    pub id: RecordId,
    /// How far it has come.
    pub state: State,
    /// From its label. Records of 0.1.0, of a durable store with no secret and of erased callers have none.
    pub key: Option<ScopedKey>,
    /// When its key was first used, from its label.
    pub created_at: Option<SystemTime>,
    /// When its retention ends, or `None` if it is kept for ever.
    pub expires_at: Option<SystemTime>,
    /// Its steps, in the order in which they were recorded.
    pub steps: Vec<StepSummary>,
    /// The finisher that it named.
    pub finisher: Option<FinisherSummary>,
    /// Whether its lease lapsed with no word from the owner. That server has died, or else is cut off from
    /// the store and may still be at work.
    pub is_silent: bool,
    /// Whether it has a label or a journal that no secret opens.
    pub is_unreadable: bool,
}

/// One step of an operation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StepSummary {
    /// Its name.
    pub name: String,
    /// If not, it is at-most-once and has started.
    pub is_finished: bool,
}

/// An operation's finisher.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FinisherSummary {
    /// Its name.
    pub name: String,
    /// How often it has been run.
    pub tries: u32,
    /// The earliest that it runs next. `None` if it has given up, or the operation has finished.
    pub next_at: Option<SystemTime>,
}

impl Summary {
    pub(super) fn read(sealer: &Sealer, row: &Row, now: Timestamp) -> Self {
        Self::with_label(sealer, row, now, open_label(sealer, row))
    }

    pub(super) fn with_label(
        sealer: &Sealer,
        row: &Row,
        now: Timestamp,
        label: Option<Label>,
    ) -> Self {
        let record = &row.record;
        let journal = if row.journal.is_empty() { None } else { open_journal(sealer, row) };
        let steps = journal.as_ref().map(steps_of).unwrap_or_default();
        let is_in_doubt = label.as_ref().is_some_and(|label| label.at_most_once)
            || steps.iter().any(|step| !step.is_finished);
        let state = match &record.phase {
            Phase::Completed(sealed) if is_spent(sealer, row, sealed) => State::Spent,
            Phase::Completed(_) => State::Completed,
            _ if record.is_leased(now) => State::Running,
            _ if is_in_doubt && !record.is_cleared() => State::Unknown,
            _ => State::Interrupted,
        };
        Self {
            id: row.id,
            state,
            is_silent: is_silent(record, now),
            is_unreadable: (record.label.is_some() && label.is_none())
                || (!row.journal.is_empty() && journal.is_none()),
            created_at: label.as_ref().map(|label| label.created_at),
            key: label.map(|label| label.key),
            expires_at: record.expires_at.to_system_time(),
            steps,
            finisher: journal.and_then(|Journal { finisher, tries, .. }| {
                let next_at = record.finish_at().and_then(Timestamp::to_system_time);
                Some(FinisherSummary { name: finisher?.name, tries, next_at })
            }),
        }
    }
}

fn steps_of(journal: &Journal) -> Vec<StepSummary> {
    let mut steps: Vec<_> = journal.steps.iter().collect();
    steps.sort_by_key(|(_, (number, _))| *number);
    let summary = |(name, (_, state)): (&String, &(u32, StepState))| StepSummary {
        name: name.clone(),
        is_finished: matches!(state, StepState::Finished(_)),
    };
    steps.into_iter().map(summary).collect()
}

fn is_spent(sealer: &Sealer, row: &Row, sealed: &Sealed) -> bool {
    let open = || sealer.open(binding(row, Purpose::Result), sealed);
    seal::is_empty(sealed)
        || (row.response_bytes <= LONGEST_SPENT
            && open().is_some_and(|result| holds_nothing(&result)))
}

pub(super) fn holds_nothing(result: &Bytes) -> bool {
    matches!(**result, [] | [SPENT_MARK, _, _])
}

/// Whether it is as an erasure leaves it. The row must have a short response.
pub(super) fn is_erased(record: &Record) -> bool {
    record.label.is_none() && record.response().is_some_and(seal::is_empty)
}

pub(super) fn is_silent(record: &Record, now: Timestamp) -> bool {
    record.response().is_none() && !record.is_leased(now) && !record.is_given_up()
}

pub(super) fn binding(row: &Row, purpose: Purpose) -> Binding {
    Binding { id: row.id, fingerprint: row.record.fingerprint, purpose }
}

pub(super) fn open_label(sealer: &Sealer, row: &Row) -> Option<Label> {
    label::decode(&sealer.open(binding(row, Purpose::Label), row.record.label.as_ref()?)?)
}

pub(super) fn open_journal(sealer: &Sealer, row: &Row) -> Option<Journal> {
    Journal::open(sealer, row.id, row.record.fingerprint, &row.journal)
}
