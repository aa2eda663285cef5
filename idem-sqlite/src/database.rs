//! Applies a batch in one transaction, and shares SQLite's one write lock with other programs.

use std::thread::sleep;
use std::time::{Duration, Instant};

use idem_core::{Action, Change, Command, Outcome, Timestamp, step};
use rusqlite::{Connection, ErrorCode, Result};

use crate::checkpoint::Checkpointer;
use crate::rows::{self, Rows};

/// How long a batch waits for the write lock before its writes are answered with Busy.
const LOCK_WAIT: Duration = Duration::from_millis(20);
const LOCK_POLL: Duration = Duration::from_micros(100);
/// Once a batch has read this many bytes of responses, the rest of it is Busy.
const READ_BUDGET: usize = 32 << 20;

pub(crate) struct Database {
    connection: Connection,
    checkpointer: Checkpointer,
    courtesy: Courtesy,
}

impl Database {
    pub(crate) fn new(connection: Connection, checkpointer: Checkpointer) -> Self {
        let courtesy = Courtesy { owed: Duration::ZERO, released: Instant::now() };
        Self { connection, checkpointer, courtesy }
    }

    pub(crate) fn apply(
        &mut self,
        commands: &[Command],
        now: &dyn Fn() -> Timestamp,
    ) -> Result<Vec<Outcome>> {
        let mut outcomes = Vec::with_capacity(commands.len());
        // Replays need no write lock, so claims are first tried without it.
        if commands
            .iter()
            .all(|command| matches!(command.action, Action::Claim(_) | Action::Inspect))
        {
            self.read(|connection| {
                run(connection, commands, now(), Mode::ReadUntilWrite, &mut outcomes)
            })?;
        }
        let rest = &commands[outcomes.len()..];
        if !rest.is_empty()
            && self
                .write(|connection| run(connection, rest, now(), Mode::Write, &mut outcomes))?
                .is_none()
        {
            self.read(|connection| run(connection, rest, now(), Mode::ReadOnly, &mut outcomes))?;
        }
        Ok(outcomes)
    }

    pub(crate) fn purge(&mut self, limit: usize, now: Timestamp) -> Result<usize> {
        if !rows::any_expired(&self.connection, now)? {
            return Ok(0);
        }
        Ok(self.write(|connection| rows::delete_expired(connection, now, limit))?.unwrap_or(0))
    }

    fn read(&self, work: impl FnOnce(&Connection) -> Result<()>) -> Result<()> {
        self.execute("BEGIN")?;
        self.finish(work(&self.connection))
    }

    /// `None` if the write lock was not to be had.
    fn write<T>(&mut self, work: impl FnOnce(&Connection) -> Result<T>) -> Result<Option<T>> {
        self.courtesy.pay();
        let asked = Instant::now();
        while let Err(error) = self.execute("BEGIN IMMEDIATE") {
            if !is_busy(&error) {
                return Err(error);
            }
            if asked.elapsed() > LOCK_WAIT {
                return Ok(None);
            }
            sleep(LOCK_POLL);
        }
        let locked = Instant::now();
        let result = self.finish(work(&self.connection));
        self.courtesy.held_since(locked);
        self.checkpointer.after_commit(&self.connection);
        result.map(Some)
    }

    fn finish<T>(&self, result: Result<T>) -> Result<T> {
        let result = result.and_then(|value| self.execute("COMMIT").map(|()| value));
        if !self.connection.is_autocommit() {
            self.execute("ROLLBACK")?;
        }
        result
    }

    fn execute(&self, sql: &str) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute([]).map(drop)
    }
}

pub(crate) fn is_busy(error: &rusqlite::Error) -> bool {
    error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Write,
    /// Stops before the first command that would write.
    ReadUntilWrite,
    /// Answers Busy to each command that would write.
    ReadOnly,
}

fn run(
    connection: &Connection,
    commands: &[Command],
    now: Timestamp,
    mode: Mode,
    outcomes: &mut Vec<Outcome>,
) -> Result<()> {
    let mut rows = Rows::new(connection)?;
    let mut bytes_read = 0;
    for Command { id, action } in commands {
        if bytes_read > READ_BUDGET {
            outcomes.push(Outcome::Busy);
            continue;
        }
        let stored = rows.get(*id)?;
        let record = stored.as_ref().map(|stored| &stored.record);
        bytes_read +=
            record.and_then(|record| record.response()).map_or(0, |response| response.0.len());
        let (change, mut outcome) = step(record, action, now);
        match (change, mode) {
            (Change::Keep, _) => {}
            (_, Mode::ReadUntilWrite) => break,
            (_, Mode::ReadOnly) => outcome = Outcome::Busy,
            (Change::Put(record), Mode::Write) => rows.put(*id, stored.as_ref(), &record)?,
            (Change::Delete, Mode::Write) => rows.delete(stored.as_ref())?,
        }
        outcomes.push(outcome);
    }
    Ok(())
}

/// Leaves the write lock free for a fifth of the time. Other programs poll for it, so they would never
/// get it from a writer that is always at work. The gaps between batches usually pay the debt.
struct Courtesy {
    owed: Duration,
    released: Instant,
}

impl Courtesy {
    fn held_since(&mut self, locked: Instant) {
        self.released = Instant::now();
        // A long commit is nearly all checkpoint, during which the lock is free.
        self.owed += (self.released - locked).min(Duration::from_millis(10)) / 4;
    }

    fn pay(&mut self) {
        self.owed = self.owed.saturating_sub(self.released.elapsed());
        if self.owed > Duration::from_millis(1) {
            sleep(std::mem::take(&mut self.owed));
        }
    }
}
