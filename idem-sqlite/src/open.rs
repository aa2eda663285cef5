//! Opens the file with durable settings and brings its schema into being.

use std::error::Error;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use idem_core::StoreError;
use rusqlite::{Connection, TransactionBehavior};

use crate::checkpoint::Checkpointer;
use crate::database::{Database, is_busy};

pub(crate) const HAS_STORE: &str =
    "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'idem_meta')";
const SCHEMA_VERSION: i64 = 1;
/// How long start-up waits for other processes that hold the file.
const PATIENCE: Duration = Duration::from_secs(10);

const SETTINGS: &str = "
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA cache_size = -65536;
    -- Ids are random, so a longer log lets a checkpoint write each index page once for many commits.
    PRAGMA wal_autocheckpoint = 32768;
    PRAGMA journal_size_limit = 268435456;
";

/// Returns the database and the store's id.
pub(crate) fn open(path: &Path) -> Result<(Database, String), StoreError> {
    let began = Instant::now();
    loop {
        let error = match try_open(path) {
            Ok(opened) => return Ok(opened),
            Err(error) => error,
        };
        let hint = match error.downcast_ref::<rusqlite::Error>() {
            // Switching to WAL ignores the busy timeout.
            Some(error) if is_busy(error) && began.elapsed() < PATIENCE => {
                sleep(Duration::from_millis(5));
                continue;
            }
            Some(error) if is_busy(error) => {
                "; end the transaction that another program holds open on it"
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

fn connect(path: &Path) -> Result<Connection, Box<dyn Error>> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::ZERO)?;
    let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |row| row.get(0))?;
    if mode != "wal" {
        return Err(
            "it is not a file that can keep a write-ahead log; name a local file, or use `memory:`"
                .into(),
        );
    }
    connection.execute_batch(SETTINGS)?;
    Ok(connection)
}

fn try_open(path: &Path) -> Result<(Database, String), Box<dyn Error>> {
    let mut connection = connect(path)?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // A query, because the schema that the connection has cached may predate another process's set-up.
    if !transaction.query_row(HAS_STORE, [], |row| row.get::<_, bool>(0))? {
        transaction.execute_batch(include_str!("schema.sql"))?;
    }
    // A write, so that a read-only file fails now and not at the first request.
    let (version, id): (i64, String) = transaction.query_row(
        "UPDATE idem_meta SET version = version RETURNING version, store_id",
        [],
        |row| row.try_into(),
    )?;
    if version != SCHEMA_VERSION {
        let found = format!("its schema is version {version} and this idem reads {SCHEMA_VERSION}");
        return Err(format!("{found}; upgrade idem").into());
    }
    transaction.commit()?;
    Ok((Database::new(connection, Checkpointer::start(connect(path)?)?), id))
}
