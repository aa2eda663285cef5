//! Reads a page of records, in a short transaction on a connection and a thread of its own.
//!
//! A scan of the whole table goes by rowid, which is the order of its pages. The others go by id.

use std::collections::HashSet;
use std::io;
use std::sync::{Arc, mpsc};
use std::thread;

use idem_core::{Cursor, Page, RecordId, Row, Scan, StoreError, Timestamp, Wanted};
use rusqlite::{Connection, Error, Result, ToSql};
use tokio::sync::oneshot;

use crate::error::{advice, is_corrupt};
use crate::rows::{self, LONG_RESPONSE, Stored, columns};
use crate::shared::Shared;

/// A page ends once it holds this many bytes.
const BYTE_BUDGET: usize = 8 << 20;
/// A page looks at no more rowids than this, however few of their records are wanted.
const ROWID_BUDGET: i64 = 16_384;

/// The rows after `?1` up to `?2`. Neither `length` nor `IS NULL` reads a response.
macro_rules! select {
    ($from:literal) => {
        concat!(
            "SELECT ",
            columns!(),
            ", CASE WHEN length(response) > ?3 THEN x'' ELSE response END,
             CASE WHEN length(response) > ?4
                 THEN coalesce((SELECT label FROM idem_labels WHERE id = r.id), label) ELSE label END,
             r.id, ifnull(length(response), 0) FROM ",
            $from
        )
    };
}

const ALL: &str = select!("idem_records AS r WHERE rowid > ?1 AND rowid <= ?2 ORDER BY rowid");
const UNFINISHED: &str = select!(
    "idem_records AS r WHERE rowid > ?1 AND rowid <= ?2 AND response IS NULL ORDER BY rowid"
);
const IDS: &str = select!("idem_records AS r WHERE id > ?1 AND id <= ?2 ORDER BY id");
const UNFINISHED_ID: &str = select!("idem_records AS r WHERE id = ?1 AND response IS NULL");
const FINISHERS: &str =
    "SELECT id FROM idem_finishers WHERE id > ? AND length(id) = 32 ORDER BY id";

pub(crate) type Request = (Scan, oneshot::Sender<Result<Page, StoreError>>);

/// The thread ends when the sender is dropped.
pub(crate) fn start(shared: Arc<Shared>) -> io::Result<mpsc::Sender<Request>> {
    let (requests, queue) = mpsc::channel::<Request>();
    let serve = move || {
        let mut skipped = HashSet::new();
        for (scan, reply) in queue.into_iter().filter(|(_, reply)| !reply.is_closed()) {
            let _ = reply.send(
                answer(&shared, &scan, &mut skipped).map_err(StoreError::with_nothing_applied),
            );
        }
    };
    thread::Builder::new().name("idem-scan".into()).spawn(serve)?;
    Ok(requests)
}

fn answer(
    shared: &Shared,
    scan: &Scan,
    skipped: &mut HashSet<RecordId>,
) -> Result<Page, StoreError> {
    let reader = shared.reader().map_err(StoreError::new)?;
    let mut connection = reader.lock();
    let transaction = connection.transaction().map_err(StoreError::new)?;
    let pager = Pager { connection: &transaction, scan, now: shared.time.now().earliest };
    let page = match &scan.wanted {
        Wanted::All => pager.by_rowid(ALL, cursor(scan)?),
        Wanted::Unfinished => pager.by_rowid(UNFINISHED, cursor(scan)?),
        Wanted::WithFinisher => pager.with_finisher(cursor(scan)?, skipped),
        Wanted::Ids(ids) => pager.by_id(cursor(scan)?, ids.start().0, ids.end().0),
    };
    page.map_err(|error| {
        StoreError::new(format!("the SQLite store cannot be scanned: {error}{}", advice(&error)))
    })
}

fn cursor<const LEN: usize>(scan: &Scan) -> Result<Option<[u8; LEN]>, StoreError> {
    let bytes = scan.from.as_ref().map(|from| from.0[..].try_into()).transpose();
    bytes.map_err(|_| StoreError::new("this cursor is from another scan; begin again without it"))
}

struct Pager<'a> {
    connection: &'a Connection,
    scan: &'a Scan,
    now: Timestamp,
}

/// The last row that a page looked at.
type Place = (i64, RecordId);

impl Pager<'_> {
    /// The cursor holds the last rowid that was looked at, and the table's last when the scan began, so
    /// that a scan ends however fast records are added.
    fn by_rowid(&self, sql: &str, cursor: Option<[u8; 16]>) -> Result<Page> {
        let (after, end) = match cursor.map(i128::from_be_bytes) {
            Some(both) => ((both >> 64) as i64, both as i64),
            None => (
                0,
                self.rowid("SELECT max(rowid) FROM idem_records WHERE rowid > ?", 0)?.unwrap_or(0),
            ),
        };
        let first = self.rowid("SELECT min(rowid) FROM idem_records WHERE rowid > ?", after)?;
        let until = first.map_or(end, |first| first.saturating_add(ROWID_BUDGET).min(end));
        let (rows, stopped_at) = self.rows(sql, &after, &until)?;
        let last = stopped_at.map_or(until, |(rowid, _)| rowid);
        let next = (last < end).then(|| Cursor([last, end].map(i64::to_be_bytes).concat().into()));
        Ok(Page { rows, next, now: self.now })
    }

    fn rowid(&self, sql: &str, after: i64) -> Result<Option<i64>> {
        self.connection.prepare_cached(sql)?.query_row([after], |row| row.get(0))
    }

    /// The cursor holds the last id that was looked at.
    fn by_id(&self, cursor: Option<[u8; 32]>, first: [u8; 32], last: [u8; 32]) -> Result<Page> {
        let after = cursor.filter(|id| *id >= first).map_or_else(|| just_before(first), Vec::from);
        let (rows, stopped_at) = self.rows(IDS, &after, &last)?;
        let next = stopped_at.map(|(_, id)| Cursor(id.0.to_vec().into()));
        Ok(Page { rows, next, now: self.now })
    }

    /// Reads each record by itself and leaves out a damaged one, which would stop every finisher. Any other
    /// scan's caller would take it for absent. `skipped` holds those that have been logged.
    fn with_finisher(
        &self,
        cursor: Option<[u8; 32]>,
        skipped: &mut HashSet<RecordId>,
    ) -> Result<Page> {
        let mut select = self.connection.prepare_cached(FINISHERS)?;
        let ids = select
            .query_map([cursor.map_or(Vec::new(), Vec::from)], |row| row.get(0).map(RecordId))?;
        let (mut rows, mut last, mut bytes) = (Vec::new(), None::<RecordId>, 0);
        for (looked_at, id) in (0..).zip(ids) {
            if self.is_full(&rows, looked_at, bytes) {
                let next = last.map(|id| Cursor(id.0.to_vec().into()));
                return Ok(Page { rows, next, now: self.now });
            }
            let id = *last.insert(id?);
            match self.rows(UNFINISHED_ID, &id.0, &id.0) {
                Ok((found, _)) => {
                    let sealed = found.iter().flat_map(|row| {
                        row.journal.iter().map(|it| &it.sealed).chain(&row.record.label)
                    });
                    bytes += sealed.map(|sealed| sealed.0.len()).sum::<usize>();
                    rows.extend(found);
                }
                Err(error) if !is_damage(&error) => return Err(error),
                Err(error) if skipped.insert(id) => tracing::error!(
                    "an operation cannot be finished: the SQLite store's row with the id x'{}' is damaged \
                     ({error}); restore it, or delete it to free its key",
                    hex::encode(id.0)
                ),
                Err(_) => {}
            }
        }
        Ok(Page { rows, next: None, now: self.now })
    }

    fn is_full(&self, rows: &[Row], looked_at: i64, bytes: usize) -> bool {
        rows.len() >= self.scan.limit.max(1) || looked_at > ROWID_BUDGET || bytes >= BYTE_BUDGET
    }

    /// Also says where it stopped, if that was before the end.
    fn rows(
        &self,
        sql: &str,
        after: &dyn ToSql,
        until: &dyn ToSql,
    ) -> Result<(Vec<Row>, Option<Place>)> {
        let Self { connection, scan, now } = *self;
        let [longest, long] = [scan.longest_response, LONG_RESPONSE]
            .map(|len| i64::try_from(len).unwrap_or(i64::MAX));
        let mut select = connection.prepare_cached(sql)?;
        let mut found = select.query((after, until, longest, long))?;
        let (mut rows, mut place, mut looked_at, mut bytes) = (Vec::new(), None, 0, 0);
        while let Some(row) = found.next()? {
            if self.is_full(&rows, looked_at, bytes) {
                return Ok((rows, place));
            }
            let (Stored { rowid, record, .. }, id) = (rows::read(row)?, RecordId(row.get(9)?));
            (place, looked_at) = (Some((rowid, id)), looked_at + 1);
            let sealed = [record.response(), record.label.as_ref()];
            bytes += sealed.into_iter().flatten().map(|sealed| sealed.0.len()).sum::<usize>();
            if !record.is_expired(now) {
                let journal =
                    if scan.with_journals { rows::journal(connection, id)? } else { Vec::new() };
                bytes += journal.iter().map(|entry| entry.sealed.0.len()).sum::<usize>();
                let response_bytes = row.get::<_, u32>(10)? as usize;
                rows.push(Row { id, record, response_bytes, journal });
            }
        }
        Ok((rows, None))
    }
}

fn is_damage(error: &Error) -> bool {
    use Error::{FromSqlConversionFailure, IntegralValueOutOfRange, InvalidColumnType};
    is_corrupt(error)
        || matches!(
            error,
            FromSqlConversionFailure(..) | IntegralValueOutOfRange(..) | InvalidColumnType(..)
        )
}

/// A blob that sorts before `id`, with no other id between them.
fn just_before(id: [u8; 32]) -> Vec<u8> {
    let mut before = id.to_vec();
    if let Some(last @ 1..) = before.pop() {
        before.push(last - 1);
    }
    before
}
