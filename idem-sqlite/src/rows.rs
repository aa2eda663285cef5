//! Records as rows.

use idem_core::{Fingerprint, Phase, Record, RecordId, Sealed, Timestamp, Token};
use rusqlite::{CachedStatement, Connection, OptionalExtension, Result, Row, params};

/// The statements of one batch.
pub(crate) struct Rows<'a> {
    select: CachedStatement<'a>,
    insert: CachedStatement<'a>,
    update_phase: CachedStatement<'a>,
    delete: CachedStatement<'a>,
}

pub(crate) struct Stored {
    rowid: i64,
    pub(crate) record: Record,
}

impl<'a> Rows<'a> {
    pub(crate) fn new(connection: &'a Connection) -> Result<Self> {
        Ok(Self {
            select: connection.prepare_cached(
                "SELECT rowid, fingerprint, owner, expires_at, lease_until, taken_over, response
                 FROM idem_records WHERE id = ?",
            )?,
            insert: connection.prepare_cached(
                "INSERT INTO idem_records (id, fingerprint, owner, expires_at, lease_until, taken_over, response)
                 VALUES (?, ?, ?, ?, ?, ?, ?)",
            )?,
            update_phase: connection.prepare_cached(
                "UPDATE idem_records SET owner = ?, lease_until = ?, taken_over = ?, response = ? WHERE rowid = ?",
            )?,
            delete: connection.prepare_cached("DELETE FROM idem_records WHERE rowid = ?")?,
        })
    }

    pub(crate) fn get(&mut self, id: RecordId) -> Result<Option<Stored>> {
        self.select.query_row([id.0], read).optional()
    }

    pub(crate) fn put(
        &mut self,
        id: RecordId,
        stored: Option<&Stored>,
        record: &Record,
    ) -> Result<()> {
        let (lease_until, taken_over, response) = match &record.phase {
            Phase::InFlight { lease_until, taken_over } => (Some(lease_until.0), *taken_over, None),
            Phase::Completed(response) => (None, false, Some(&response.0[..])),
        };
        let Record { fingerprint, owner, expires_at, .. } = *record;
        match stored {
            // Naming an indexed column would rewrite its index entry, even with the same value.
            Some(Stored { rowid, record })
                if (record.fingerprint, record.expires_at) == (fingerprint, expires_at) =>
            {
                self.update_phase.execute(params![
                    owner.0,
                    lease_until,
                    taken_over,
                    response,
                    rowid
                ])?
            }
            _ => {
                self.delete(stored)?;
                let expires_at = (expires_at != Timestamp::NEVER).then_some(expires_at.0);
                let row = params![
                    id.0,
                    fingerprint.0,
                    owner.0,
                    expires_at,
                    lease_until,
                    taken_over,
                    response
                ];
                self.insert.execute(row)?
            }
        };
        Ok(())
    }

    pub(crate) fn delete(&mut self, stored: Option<&Stored>) -> Result<()> {
        stored.map_or(Ok(()), |stored| self.delete.execute([stored.rowid]).map(drop))
    }
}

fn read(row: &Row<'_>) -> Result<Stored> {
    let phase = match row.get::<_, Option<Vec<u8>>>(6)? {
        Some(response) => Phase::Completed(Sealed(response.into())),
        None => Phase::InFlight { lease_until: Timestamp(row.get(4)?), taken_over: row.get(5)? },
    };
    let record = Record {
        fingerprint: Fingerprint(row.get(1)?),
        owner: Token(row.get(2)?),
        expires_at: row.get::<_, Option<i64>>(3)?.map_or(Timestamp::NEVER, Timestamp),
        phase,
    };
    Ok(Stored { rowid: row.get(0)?, record })
}

/// [`Record::is_expired`] as SQL, at the time `?1`.
macro_rules! expired {
    () => {
        "FROM idem_records WHERE expires_at <= ?1 AND (lease_until IS NULL OR lease_until <= ?1)"
    };
}

pub(crate) fn any_expired(connection: &Connection, now: Timestamp) -> Result<bool> {
    connection.prepare_cached(concat!("SELECT 1 ", expired!()))?.exists([now.0])
}

pub(crate) fn delete_expired(
    connection: &Connection,
    now: Timestamp,
    limit: usize,
) -> Result<usize> {
    let sql =
        concat!("DELETE FROM idem_records WHERE rowid IN (SELECT rowid ", expired!(), " LIMIT ?2)");
    connection.prepare_cached(sql)?.execute([now.0, limit.try_into().unwrap_or(i64::MAX)])
}
