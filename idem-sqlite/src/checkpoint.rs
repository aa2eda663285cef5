//! Copies the log into the database on another thread.
//!
//! Ids are random, so in a large table that means a scattered write for each record. The writer's own
//! checkpoint, which lets the log start over, then has only the newest pages left to copy.

use std::sync::mpsc::{self, SyncSender};
use std::{io, thread};

use rusqlite::Connection;

const CHANGES_PER_CHECKPOINT: u64 = 3072;

pub(crate) struct Checkpointer {
    wake: SyncSender<()>,
    due_at: u64,
}

impl Checkpointer {
    pub(crate) fn start(connection: Connection) -> io::Result<Self> {
        let (wake, woken) = mpsc::sync_channel(0);
        // What a failed checkpoint leaves is copied by the next, or by the writer's.
        let checkpoint = move |()| drop(connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)"));
        thread::Builder::new()
            .name("idem-checkpoint".into())
            .spawn(|| woken.into_iter().for_each(checkpoint))?;
        Ok(Self { wake, due_at: CHANGES_PER_CHECKPOINT })
    }

    pub(crate) fn after_commit(&mut self, writer: &Connection) {
        let changes = writer.total_changes();
        if changes >= self.due_at && self.wake.try_send(()).is_ok() {
            self.due_at = changes + CHANGES_PER_CHECKPOINT;
        }
    }
}
