//! Copies the log into the database on another thread.
//!
//! Ids are random, so in a large table that means a scattered write for each record. The writer's own
//! checkpoint, which lets the log start over, then has only the newest pages left to copy and to sync.

use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;
use std::{io, thread};

use rusqlite::Connection;

const CHANGES_PER_CHECKPOINT: u64 = 512;

pub(crate) struct Checkpointer {
    running: Option<(SyncSender<()>, JoinHandle<()>)>,
    due_at: u64,
}

impl Checkpointer {
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub(crate) fn start(connection: Connection, database: &Path) -> io::Result<Self> {
        let (wake, woken) = mpsc::sync_channel(0);
        #[cfg(target_os = "linux")]
        let mut flusher = crate::flush::Flusher::of(database);
        let checkpoint = move |()| {
            // What a failed checkpoint leaves is copied by the next, or by the writer's.
            let _ = connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
            // SQLite syncs only if nothing was committed meanwhile, so under load all would be left to the writer.
            #[cfg(target_os = "linux")]
            flusher.flush();
        };
        let thread = thread::Builder::new()
            .name("idem-checkpoint".into())
            .spawn(|| woken.into_iter().for_each(checkpoint))?;
        Ok(Self { running: Some((wake, thread)), due_at: CHANGES_PER_CHECKPOINT })
    }

    pub(crate) fn after_commit(&mut self, writer: &Connection) {
        let changes = writer.total_changes();
        if changes >= self.due_at
            && self.running.as_ref().is_some_and(|(wake, _)| wake.try_send(()).is_ok())
        {
            self.due_at = changes + CHANGES_PER_CHECKPOINT;
        }
    }
}

/// Waits for the connection to close, so that the writer's is the last.
impl Drop for Checkpointer {
    fn drop(&mut self) {
        if let Some((wake, thread)) = self.running.take() {
            drop(wake);
            let _ = thread.join();
        }
    }
}

/// Copies the whole log into the database and empties it. False if another connection was in the way.
pub(crate) fn empty_log(connection: &Connection) -> rusqlite::Result<bool> {
    connection.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| Ok(!row.get::<_, bool>(0)?))
}
