//! Deletes expired records a little at a time, and steps over those that are damaged.

use std::collections::HashSet;

use idem_core::{Purged, RecordId, Timestamp};
use rusqlite::{Connection, OptionalExtension, Result};

use crate::database::{Database, Failure};
use crate::error::is_corrupt;
use crate::files::Files;
use crate::room::ROW_COST;

/// Deleting a response or an entry reads every page of it, so one call stops after this many bytes.
const BYTE_BUDGET: u64 = 8 << 20;
/// Each entry of a journal may be on a page of its own.
const ENTRY_COST: u64 = 4 << 10;

/// These read only the index. The second reaches what lies beyond a corrupt page of it.
const OLDEST_FIRST: &str =
    "SELECT rowid FROM idem_records WHERE expires_at <= ? ORDER BY expires_at";
const NEWEST_FIRST: &str =
    "SELECT rowid FROM idem_records WHERE expires_at <= ? ORDER BY expires_at DESC";

/// [`Record::is_expired`](idem_core::Record::is_expired) as SQL, at the time `?1`, for the row `?2`.
macro_rules! if_expired {
    () => {
        "FROM idem_records AS r
         WHERE rowid = ?2 AND expires_at <= ?1 AND (lease_until IS NULL OR lease_until <= ?1)
         AND (response IS NOT NULL OR NOT EXISTS (SELECT 1 FROM idem_finishers WHERE id = r.id))"
    };
}

const SIZE: &str = concat!(
    "SELECT ifnull(length(response), 0), (SELECT count(*) FROM idem_entries WHERE id = r.id) ",
    if_expired!()
);
const JOURNAL_BYTES: &str = "SELECT ifnull(sum(length(sealed)), 0) FROM idem_entries
                             WHERE id = (SELECT id FROM idem_records WHERE rowid = ?)";
const ID_IF_UNFINISHED: &str = concat!(
    "SELECT id ",
    if_expired!(),
    " AND response IS NULL AND EXISTS (SELECT 1 FROM idem_entries WHERE id = r.id)"
);

/// An expired record.
struct Chosen {
    rowid: i64,
    /// The length of its journal.
    entries: u32,
}

#[derive(Default)]
pub(crate) struct Purger {
    /// Rows that cannot be read or deleted.
    damaged: HashSet<i64>,
}

impl Purger {
    pub(crate) fn purge(
        &mut self,
        database: &mut Database,
        files: &Files,
        limit: usize,
        now: Timestamp,
    ) -> Result<Purged, Failure> {
        let mut chosen = self.choose(&database.connection, limit, now).map_err(Failure::Undone)?;
        if chosen.is_empty() {
            return Ok(Purged::default());
        }
        let journal_cost = |record: &Chosen| u64::from(record.entries) * ENTRY_COST;
        let wanted = chosen.iter().map(|record| ROW_COST + journal_cost(record)).sum();
        let room = database.surveyor.room(&database.connection, files, wanted);
        let mut left = room.map_err(Failure::Undone)?.log;
        // A journal's cost is an overestimate, which must not keep it in a full store for ever.
        chosen.retain(|record| {
            let fits = left >= ROW_COST;
            left = left.saturating_sub(ROW_COST + journal_cost(record));
            fits
        });
        self.delete(database, &chosen, now)
    }

    fn choose(
        &mut self,
        connection: &Connection,
        limit: usize,
        now: Timestamp,
    ) -> Result<Vec<Chosen>> {
        let mut chosen = Vec::new();
        for scan in [OLDEST_FIRST, NEWEST_FIRST] {
            match self.scan(connection, scan, limit, now, &mut chosen) {
                Err(error) if is_corrupt(&error) && chosen.is_empty() => {}
                Err(error) if !is_corrupt(&error) => return Err(error),
                _ => break,
            }
        }
        Ok(chosen)
    }

    fn scan(
        &mut self,
        connection: &Connection,
        scan: &str,
        limit: usize,
        now: Timestamp,
        chosen: &mut Vec<Chosen>,
    ) -> Result<()> {
        let mut scan = connection.prepare_cached(scan)?;
        let mut size = connection.prepare_cached(SIZE)?;
        let mut measure = |rowid| {
            let (response, entries): (u32, u32) =
                size.query_row([now.0, rowid], |row| row.try_into())?;
            let journal: i64 = match entries {
                0 => 0,
                _ => connection
                    .prepare_cached(JOURNAL_BYTES)?
                    .query_row([rowid], |row| row.get(0))?,
            };
            let len =
                u64::from(response) + journal.unsigned_abs() + u64::from(entries) * ENTRY_COST;
            Ok((Chosen { rowid, entries }, len))
        };
        let mut bytes = 0;
        for rowid in scan.query_map([now.0], |row| row.get(0))? {
            if chosen.len() >= limit || bytes >= BYTE_BUDGET {
                break;
            }
            let rowid = rowid?;
            if self.damaged.contains(&rowid) {
                continue;
            }
            match measure(rowid).optional() {
                Ok(Some((record, len))) => {
                    bytes += len;
                    chosen.push(record);
                }
                Ok(None) => {}
                Err(error) if is_corrupt(&error) => self.give_up_on(rowid),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn delete(
        &mut self,
        database: &mut Database,
        chosen: &[Chosen],
        now: Timestamp,
    ) -> Result<Purged, Failure> {
        let deleted = database.write(|connection| {
            let mut delete = connection.prepare_cached(concat!("DELETE ", if_expired!()))?;
            let mut purged = Purged::default();
            for &Chosen { rowid, entries } in chosen {
                if entries > 0 {
                    let mut unfinished = connection.prepare_cached(ID_IF_UNFINISHED)?;
                    let id = unfinished.query_row([now.0, rowid], |row| row.get(0)).optional()?;
                    purged.unfinished.extend(id.map(RecordId));
                }
                purged.records += delete.execute([now.0, rowid])?;
            }
            Ok(purged)
        });
        match (deleted, chosen) {
            (Err(Failure::Undone(error)), [record]) if is_corrupt(&error) => {
                self.give_up_on(record.rowid);
                Ok(Purged::default())
            }
            (Err(Failure::Undone(_)), [_, _, ..]) => {
                let (first, second) = chosen.split_at(chosen.len() / 2);
                let mut purged = self.delete(database, first, now)?;
                let more = self.delete(database, second, now)?;
                purged.records += more.records;
                purged.unfinished.extend(more.unfinished);
                Ok(purged)
            }
            (deleted, _) => Ok(deleted?.unwrap_or_default()),
        }
    }

    fn give_up_on(&mut self, rowid: i64) {
        if self.damaged.is_empty() {
            tracing::warn!(
                "the SQLite store has a corrupt page, whose records cannot be purged; \
                 repair it with `.recover` in the sqlite3 shell"
            );
        }
        self.damaged.insert(rowid);
    }
}
