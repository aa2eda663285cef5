//! Runs transactions, and shares SQLite's one write lock with other programs.

use std::thread::sleep;
use std::time::{Duration, Instant};

use idem_core::StoreError;
use rusqlite::{Connection, Error, Result};

use crate::checkpoint::Checkpointer;
use crate::error::{is_busy, is_corrupt, is_out_of_room};
use crate::room::Surveyor;
use crate::witness;

/// How long a batch waits for the write lock before its writes are answered with Busy.
const LOCK_WAIT: Duration = Duration::from_millis(20);
const LOCK_POLL: Duration = Duration::from_micros(100);
/// Advancing the generation writes a page, so not every commit does.
const GENERATION: Duration = Duration::from_millis(10);

pub(crate) struct Database {
    /// First, so that it is dropped first.
    checkpointer: Checkpointer,
    pub(crate) connection: Connection,
    pub(crate) surveyor: Surveyor,
    courtesy: Courtesy,
    generation_due: Instant,
}

/// Why a transaction failed.
pub(crate) enum Failure {
    Undone(Error),
    /// The commit may be in the log, where recovery from a crash would find it.
    InDoubt(Error),
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Undone(error) => Self::new(error).with_nothing_applied(),
            Failure::InDoubt(error) => Self::new(error),
        }
    }
}

impl Database {
    pub(crate) fn new(connection: Connection, checkpointer: Checkpointer) -> Self {
        let courtesy = Courtesy { owed: Duration::ZERO, released: Instant::now() };
        Self {
            checkpointer,
            connection,
            surveyor: Surveyor::default(),
            courtesy,
            generation_due: Instant::now(),
        }
    }

    pub(crate) fn read<T>(
        &self,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<T, Failure> {
        self.execute("BEGIN").map_err(Failure::Undone)?;
        self.finish(work(&self.connection))
    }

    /// `None` if the write lock was not to be had.
    pub(crate) fn write<T>(
        &mut self,
        work: impl FnOnce(&Connection) -> Result<T>,
    ) -> Result<Option<T>, Failure> {
        self.courtesy.pay();
        let asked = Instant::now();
        while let Err(error) = self.execute("BEGIN IMMEDIATE") {
            if !is_busy(&error) {
                return Err(Failure::Undone(error));
            }
            if asked.elapsed() > LOCK_WAIT {
                return Ok(None);
            }
            sleep(LOCK_POLL);
        }
        let (locked, changes) = (Instant::now(), self.connection.total_changes());
        let result = work(&self.connection).and_then(|value| {
            if locked >= self.generation_due && self.connection.total_changes() != changes {
                self.generation_due = locked + GENERATION;
                self.execute(witness::ADVANCE_GENERATION)?;
            }
            Ok(value)
        });
        let result = self.finish(result);
        self.courtesy.held_since(locked);
        result.map(Some)
    }

    pub(crate) fn checkpoint_if_due(&mut self) {
        self.checkpointer.after_commit(&self.connection);
    }

    fn finish<T>(&self, result: Result<T>) -> Result<T, Failure> {
        let result =
            result.map_err(Failure::Undone).and_then(|value| match self.execute("COMMIT") {
                Ok(()) => Ok(value),
                // The frame that commits is the last to be written.
                Err(error) if is_out_of_room(&error) || is_corrupt(&error) => {
                    Err(Failure::Undone(error))
                }
                Err(error) => Err(Failure::InDoubt(error)),
            });
        if !self.connection.is_autocommit() {
            self.execute("ROLLBACK").map_err(Failure::InDoubt)?;
        }
        result
    }

    fn execute(&self, sql: &str) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute([]).map(drop)
    }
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
