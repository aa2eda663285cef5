//! Notices that the database was overwritten in place, or its log cut short.
//!
//! SQLite does not, and would mix the pages of two databases. Only a checkpoint may write to the database
//! file, so read without its log it must always hold the same store, and never an older state of it.
//!
//! A change of schema is the exception, since VACUUM moves tables. A checkpoint that a reader cuts short
//! copies only some pages, so the file can be a mixture until the whole log has been copied once.

use std::path::Path;
use std::time::{Duration, Instant};

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::{Connection, ErrorCode, OpenFlags, Result};

use crate::error::is_busy;
use crate::files::{Files, Stamp};

/// The rowid of the one row counts generations, so that an older copy of the file has a smaller one.
pub(crate) const ADVANCE_GENERATION: &str = "UPDATE idem_meta SET rowid = rowid + 1";
/// The file changes throughout a checkpoint, and is not read again sooner than this.
const REST: Duration = Duration::from_millis(50);

pub(crate) struct Witness {
    store_id: String,
    /// `None` until a checkpoint has put the store's tables in the file.
    age: Option<Age>,
    /// The newest version of the schema that is known to have reached the file whole.
    settled_schema: Option<i64>,
    last_log: Option<Log>,
    vouched_for: Option<(Stamp, Instant)>,
}

/// How far checkpoints have got with the log, and the version of the schema at its end.
#[derive(Clone, Copy)]
struct Log {
    schema: i64,
    frames: i64,
    copied: i64,
}

impl Log {
    fn read(connection: &Connection) -> Result<Self> {
        let schema = schema_version(connection)?;
        let (frames, copied) = count_frames(connection)?;
        Ok(Self { schema, frames, copied })
    }
}

/// The schema's version comes first because VACUUM, which advances it, numbers rows afresh.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Age {
    schema: i64,
    generation: i64,
}

impl Witness {
    pub(crate) fn new(connection: &Connection, files: &Files, store_id: String) -> Self {
        let read = || read_without_log(files.database()).ok().filter(|(id, _)| *id == store_id);
        let found = read().or_else(|| {
            connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").ok().and_then(|()| read())
        });
        // The generation in a mixture may be one from before a VACUUM.
        let age = found.map(|(_, age)| Age { generation: 0, ..age });
        let mut witness =
            Self { age, store_id, settled_schema: None, last_log: None, vouched_for: None };
        witness.judge(connection, files);
        witness
    }

    pub(crate) fn store_id(&self) -> &str {
        &self.store_id
    }

    /// It may also be false for a moment while a checkpoint is changing the schema.
    pub(crate) fn vouches_for(
        &mut self,
        connection: &Connection,
        files: &Files,
        file: Stamp,
    ) -> bool {
        let is_recent = |(last, at): (Stamp, Instant)| {
            last == file || (at.elapsed() < REST && file.len >= last.len)
        };
        if self.vouched_for.is_some_and(is_recent) {
            return true;
        }
        let verdict = self.judge(connection, files);
        self.vouched_for = (verdict == Some(true)).then(|| (file, Instant::now()));
        verdict != Some(false)
    }

    /// Whether the file may be ours. `None` if the process is out of descriptors.
    fn judge(&mut self, connection: &Connection, files: &Files) -> Option<bool> {
        let unsettled = self.unsettled_log(connection);
        let is_mixture = unsettled.is_some_and(|log| log.copied > 0);
        Some(match read_without_log(files.database()) {
            Ok((id, age)) if id == self.store_id => {
                // A copy that `VACUUM INTO` made is a version ahead of the database that it came from.
                let is_ahead = schema_version(connection).is_ok_and(|schema| age.schema > schema);
                let is_ours = !is_ahead && (is_mixture || Some(age) >= self.age);
                if is_ours && Some(age.schema) == self.settled_schema && unsettled.is_none() {
                    self.age = Some(age);
                }
                is_ours
            }
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::CannotOpen) => return None,
            _ => is_mixture || self.age.is_none(),
        })
    }

    /// The log, if it may hold a change of schema that has not reached the file whole.
    fn unsettled_log(&mut self, connection: &Connection) -> Option<Log> {
        let log = Log::read(connection).ok()?;
        // A log starts over only once all of it has been copied.
        let has_started_over = (self.last_log.replace(log))
            .is_some_and(|last| last.schema == log.schema && log.frames < last.frames);
        if log.copied == log.frames || has_started_over {
            self.settled_schema = Some(log.schema);
        }
        (self.settled_schema != Some(log.schema)).then_some(log)
    }
}

fn schema_version(connection: &Connection) -> Result<i64> {
    connection.pragma_query_value(None, "schema_version", |row| row.get(0))
}

/// Those in the log, and those of them that checkpoints have dealt with.
fn count_frames(connection: &Connection) -> Result<(i64, i64)> {
    connection.query_row("PRAGMA wal_checkpoint(NOOP)", [], |row| Ok((row.get(1)?, row.get(2)?)))
}

/// Through SQLite, which knows how to close a descriptor without dropping its locks.
fn read_without_log(path: &Path) -> Result<(String, Age)> {
    let path = percent_encode(path.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_URI;
    let file = Connection::open_with_flags(format!("file:{path}?immutable=1"), flags)?;
    // This tolerates a header that counts pages which the checkpoint has yet to write.
    file.execute_batch("PRAGMA writable_schema = ON")?;
    let sql =
        "SELECT store_id, schema_version, idem_meta.rowid FROM idem_meta, pragma_schema_version";
    file.query_row(sql, [], |row| {
        Ok((row.get(0)?, Age { schema: row.get(1)?, generation: row.get(2)? }))
    })
}

/// Whether a log that has shrunk to `len` still holds every frame that its index counts.
pub(crate) fn is_log_whole(connection: &Connection, files: &Files, len: u64) -> bool {
    let page = connection.pragma_query_value(None, "page_size", |row| row.get::<_, i64>(0));
    match count_frames(connection).and_then(|(frames, _)| Ok(frames * page?)) {
        Ok(needed) => len.max(files.lengths().1) >= needed.try_into().unwrap_or(0),
        Err(error) => is_busy(&error),
    }
}
