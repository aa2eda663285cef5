//! Opens the file with durable settings and brings its schema into being.

use std::error::Error;
use std::path::{self, Path};
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use idem_core::StoreError;
use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, ffi};

use crate::checkpoint::Checkpointer;
use crate::database::Database;
use crate::error::{extended_code, is_busy, is_out_of_room};
use crate::files::{Files, companions};
use crate::purge::Purger;
use crate::schema;
use crate::volume::{release_spare, set_spare_aside};
use crate::witness::Witness;

/// How long start-up waits for other processes that hold the file.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// How long other processes are given to notice that files have gone, and to close them.
pub(crate) const LETTING_GO: Duration = Duration::from_millis(400);

const SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    -- A commit that splits a page may walk the whole cache, so a larger one is slower.
    PRAGMA cache_size = -8192;
    -- The writer waits for its own checkpoint, and a longer log makes that rarer.
    PRAGMA wal_autocheckpoint = 8192;
    PRAGMA journal_size_limit = 268435456;
";

/// What opening may bring into being.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Create {
    FileAndTables,
    Tables,
    Nothing,
}

/// Everything that belongs to one opening of the file.
pub(crate) struct Opened {
    /// For scans. First, so that it closes before the writer's connection.
    pub(crate) reader: Arc<Mutex<Connection>>,
    pub(crate) database: Database,
    pub(crate) files: Files,
    pub(crate) witness: Witness,
    pub(crate) purger: Purger,
    pub(crate) is_log_cut: bool,
}

pub(crate) fn open(path: &Path, create: Create, patience: Duration) -> Result<Opened, StoreError> {
    let began = Instant::now();
    loop {
        let error = match try_open(path, create) {
            Ok(opened) => return Ok(opened),
            Err(error) => error,
        };
        let hint = match error.downcast_ref::<rusqlite::Error>() {
            // Switching to WAL ignores the busy timeout.
            Some(error) if is_busy(error) && began.elapsed() < patience => {
                sleep(Duration::from_millis(5));
                continue;
            }
            Some(error) if is_busy(error) => {
                "; end the transaction that another program holds open on it or, if its -wal or \
                 -shm was removed, stop every program that has it open"
            }
            Some(error) if needs_space(error) && release_spare(path) => continue,
            Some(error) if needs_space(error) => "; free some space on its volume",
            Some(_) if create == Create::Nothing && !path.exists() => {
                "; check the path, or create the store with `idem migrate`"
            }
            Some(_) if create == Create::Tables && !path.exists() => {
                "; create the file, or take `mode=rw` out of the URL"
            }
            Some(_) => {
                "; name a SQLite file, or a new one, in a folder that exists and that this user may write to"
            }
            None => "",
        };
        return Err(StoreError::new(format!(
            "cannot open the SQLite store {}: {error}{hint}",
            path.display()
        )));
    }
}

fn needs_space(error: &rusqlite::Error) -> bool {
    is_out_of_room(error) || extended_code(error) == Some(ffi::SQLITE_IOERR_SHMSIZE)
}

fn try_open(path: &Path, create: Create) -> Result<Opened, Box<dyn Error>> {
    if has_wal_reset_bug(rusqlite::version_number()) {
        return Err(format!(
            "the linked SQLite {} has the WAL-reset bug, which can corrupt a shared file; link 3.51.3 \
             or later, or unset LIBSQLITE3_SYS_USE_PKG_CONFIG to build the bundled one",
            rusqlite::version()
        )
        .into());
    }
    let mut flags = OpenFlags::default();
    flags.set(OpenFlags::SQLITE_OPEN_CREATE, create == Create::FileAndTables);
    wait_for_holders_of_lost_files(path, flags)?;
    if create == Create::Nothing {
        // Before `connect`, which would change the journal mode of a file that is not a store.
        schema::require_current(&Connection::open_with_flags(path, flags)?)?;
    }
    let mut connection = connect(path, flags)?;
    let store_id = schema::set_up(&mut connection)?;
    let path = match connection.path() {
        Some(file) if path.as_os_str().as_encoded_bytes().starts_with(b"file:") => file.into(),
        _ => path::absolute(path)?,
    };
    let files = Files::at(&path)?;
    let witness = Witness::new(&connection, &files, store_id);
    set_spare_aside(&files);
    let checkpointer = Checkpointer::start(connect(&path, flags)?, &path)?;
    let database = Database::new(connection, checkpointer);
    let reader = connect(&path, flags)?;
    // A scan reads each page once.
    reader.execute_batch("PRAGMA cache_size = -2048; PRAGMA query_only = ON")?;
    reader.busy_timeout(Duration::from_secs(1))?;
    let reader = Arc::new(Mutex::new(reader));
    Ok(Opened { reader, database, files, witness, purger: Purger::default(), is_log_cut: false })
}

/// It was fixed in 3.51.3, and on two older branches.
fn has_wal_reset_bug(version: i32) -> bool {
    !matches!(version, 3_044_006..3_045_000 | 3_050_007..3_051_000 | 3_051_003..)
}

/// Beginning a new log or index while a connection still uses the old one would corrupt the database.
fn wait_for_holders_of_lost_files(path: &Path, flags: OpenFlags) -> rusqlite::Result<()> {
    let [has_log, has_index] = companions(path).map(|companion| companion.exists());
    if !path.exists() {
        if has_index {
            sleep(LETTING_GO);
        }
    } else if !(has_log && has_index) {
        // In this mode SQLite locks every other connection out before it touches the log.
        let alone = Connection::open_with_flags(path, flags)?;
        alone.busy_timeout(Duration::ZERO)?;
        alone.execute_batch("PRAGMA locking_mode = EXCLUSIVE; PRAGMA schema_version")?;
    }
    Ok(())
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection, Box<dyn Error>> {
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_timeout(Duration::ZERO)?;
    // By the time that it closes, the files at the path may be another database's.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if mode != "wal" {
        return Err(
            "it is not a file that can keep a write-ahead log; name a local file, or use `memory:`"
                .into(),
        );
    }
    connection.execute_batch(SETTINGS)?;
    connection.set_prepared_statement_cache_capacity(32);
    Ok(connection)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_commit_of_the_store_is_synced() -> Result<(), Box<dyn Error>> {
        let folder = tempfile::tempdir()?;
        let Opened { database, .. } =
            open(&folder.path().join("idem.db"), Create::FileAndTables, PATIENCE)?;
        let setting = |name| database.connection.pragma_query_value(None, name, |row| row.get(0));
        assert_eq!((setting("synchronous")?, setting("fullfsync")?), (2, 1));
        Ok(())
    }

    #[test]
    fn the_versions_with_the_wal_reset_bug_are_known() {
        let affected = [3_037_000, 3_044_005, 3_045_000, 3_050_006, 3_051_000, 3_051_002];
        assert_eq!(affected.map(has_wal_reset_bug), [true; 6]);
        assert_eq!([3_044_006, 3_050_007, 3_051_003, 3_053_000].map(has_wal_reset_bug), [false; 4]);
    }
}
