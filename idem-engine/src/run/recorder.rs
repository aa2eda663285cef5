//! Reads a run's journal from the store, and adds to it.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use idem_core::{Action, Command, Entry, Outcome, Timestamp, Token};
use parking_lot::Mutex;

use crate::journal::{Journal, Kind, Note};
use crate::operation::{Operation, Refused};
use crate::run::context::Context;
use crate::run::state::{Progress, Run};
use crate::run::step_error::StepProblem;
use crate::store::backoff::Backoff;

/// Without a key it records nothing, and succeeds.
#[derive(Clone, Copy)]
pub(crate) struct Recorder<'a> {
    run: &'a Run,
    pub(crate) progress: &'a Mutex<Progress>,
}

impl<'a> Recorder<'a> {
    pub(crate) async fn of(run: &'a Run) -> Result<Self, StepProblem> {
        let read = async || {
            // A run that is no takeover has a new record, whose journal is empty.
            let (journal, finish_at) = match run.owner.as_ref().filter(|_| run.takeover) {
                Some(owner) => {
                    Box::pin(read_journal(&owner.context, &run.operation, owner.token)).await?
                }
                None => Default::default(),
            };
            let mut room =
                run.owner.as_ref().map(|owner| owner.context.memory.room(run.operation.caller));
            room.iter_mut().for_each(|room| _ = room.add(journal.bytes));
            Ok::<_, StepProblem>(Box::new(Mutex::new(Progress {
                journal,
                finish_at,
                _room: room,
                ..Progress::default()
            })))
        };
        Ok(Self { run, progress: run.progress.get_or_try_init(read).await? })
    }

    pub(crate) fn take_number(self) -> u32 {
        let journal = &mut self.progress.lock().journal;
        let number = journal.next_number;
        journal.next_number = number.saturating_add(1);
        number
    }

    /// Returns once the entry is durable.
    pub(crate) async fn append(self, number: u32, note: Note<'_>) -> Result<(), StepProblem> {
        let Some((entry, owner)) = seal(self.run, number, &note).zip(self.run.owner.as_ref())
        else {
            return Ok(());
        };
        self.progress.lock().journal.bytes += entry.sealed.0.len();
        self.write(Action::Append { token: owner.token, entry }).await
    }

    /// [`append`](Self::append) for an entry that binds the key to its request, however the run ends.
    ///
    /// The handler may drop the step meanwhile, as `try_join` does when another step fails. The entry is
    /// then written when the run ends.
    pub(crate) async fn append_step(self, number: u32, note: Note<'_>) -> Result<(), StepProblem> {
        self.append_or_leave((number, note), (number, note)).await
    }

    /// Records the start of an at-most-once step. If the step is dropped meanwhile its work never begins,
    /// so the start is undone when the run ends.
    pub(crate) async fn append_start(self, name: &str) -> Result<(), StepProblem> {
        let mark = |kind| (self.take_number(), Note { kind, name, content: &[] });
        self.append_or_leave(mark(Kind::Started), mark(Kind::Undone)).await
    }

    async fn append_or_leave(
        self,
        (number, note): (u32, Note<'_>),
        if_dropped: (u32, Note<'_>),
    ) -> Result<(), StepProblem> {
        self.run.has_steps.store(true, SeqCst);
        let mut guard = LeaveIfDropped { run: self.run, entry: Some(if_dropped) };
        let appended = self.append(number, note).await;
        guard.entry = None;
        appended
    }

    pub(crate) async fn schedule_finisher(
        self,
        after: Option<Duration>,
    ) -> Result<(), StepProblem> {
        let Some(owner) = &self.run.owner else { return Ok(()) };
        self.write(Action::Schedule { token: owner.token, after }).await
    }

    /// Keeps trying until the store answers or the run's time is up. Giving up sooner would only have the
    /// step run again.
    async fn write(self, action: Action) -> Result<(), StepProblem> {
        let Some(owner) = &self.run.owner else { return Ok(()) };
        let command = Command { id: self.run.operation.id, action };
        let mut backoff = None;
        loop {
            match owner.context.store.send_patiently(&command).await.map(|answer| answer.outcome) {
                Ok(Outcome::Applied) => return Ok(()),
                // The run has saved its result in its own transaction, so no later run will need this.
                Ok(Outcome::Unchanged(_)) => return Ok(()),
                Ok(Outcome::Lost(_)) => {
                    self.run.note_lease_lost();
                    return Err(StepProblem::LeaseLost);
                }
                Ok(Outcome::Full) => return Err(StepProblem::Store(Refused::Full)),
                _ if owner.deadline <= tokio::time::Instant::now() => {
                    return Err(StepProblem::Store(Refused::Stopped));
                }
                _ => {
                    backoff
                        .get_or_insert_with(|| Box::new(Backoff::new(command.id, 10, 500)))
                        .pause()
                        .await
                }
            }
        }
    }
}

struct LeaveIfDropped<'a> {
    run: &'a Run,
    entry: Option<(u32, Note<'a>)>,
}

impl Drop for LeaveIfDropped<'_> {
    fn drop(&mut self) {
        let Some((number, note)) = self.entry else { return };
        let sealed = [note, Note { content: &[], ..note }].map(|it| seal(self.run, number, &it));
        if let [Some(whole), Some(bare)] = sealed {
            self.run.leave(|leftovers| leftovers.entries.push([whole, bare]));
        }
    }
}

/// `None` if there is no key.
pub(crate) fn seal(run: &Run, number: u32, note: &Note<'_>) -> Option<Entry> {
    let sealer = &run.owner.as_ref()?.context.sealer;
    Some(note.seal(sealer, run.operation.id, run.operation.fingerprint, number))
}

/// Gives the journal and the finisher's time, if `token` still owns the record.
pub(super) async fn read_journal(
    context: &Context,
    operation: &Operation,
    token: Token,
) -> Result<(Journal, Option<Timestamp>), StepProblem> {
    let row = context.store.read_with_journal(operation.id).await;
    let row = row.map_err(|error| StepProblem::Store(Refused::Store(error)))?;
    let row = row.filter(|row| row.record.owner == token).ok_or(StepProblem::LeaseLost)?;
    let journal = Journal::open(&context.sealer, operation.id, operation.fingerprint, &row.journal);
    Ok((journal.ok_or(StepProblem::Store(Refused::Unreadable))?, row.record.finish_at()))
}
