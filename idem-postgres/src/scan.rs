//! Reads one page of records with `sql/scan.sql`. The cursor is the last id that was looked at.

use std::collections::HashSet;

use idem_core::{Cursor, Entry, Page, RecordId, Row, Scan, StoreError, Timestamp, Wanted};
use parking_lot::Mutex;
use tokio_postgres::types::Type;

use crate::error::damaged;
use crate::failure::Failure;
use crate::procedures::{Procedures, array, call, malformed};
use crate::session::{Parameter, Session};
use crate::state;

/// Each may be a read from disk, on a connection that requests share.
const MOST_ROWS: u16 = 2000;

/// The damaged rows that have been logged.
pub(crate) type Skipped = Mutex<HashSet<RecordId>>;

pub(crate) async fn page(
    client: &Session,
    procedures: &Procedures,
    scan: &Scan,
    skipped: &Skipped,
) -> Result<Page, Failure> {
    let after = scan.from.as_ref().map_or(&[][..], |from| &from.0);
    if scan.from.is_some() && after.len() != size_of::<RecordId>() {
        return Err(Failure::Refused(StoreError::new("this cursor is not the Postgres store's")));
    }
    let (first, last) = match &scan.wanted {
        Wanted::Ids(ids) => (*ids.start(), *ids.end()),
        _ => (RecordId([u8::MIN; _]), RecordId([u8::MAX; _])),
    };
    let most = u16::try_from(scan.limit).unwrap_or(MOST_ROWS).clamp(1, MOST_ROWS);
    let asked = procedures.time.ask();
    let parameters: [Parameter; _] = [
        (&asked.custom, Type::INT8),
        (&after, Type::BYTEA),
        (&&first.0[..], Type::BYTEA),
        (&&last.0[..], Type::BYTEA),
        (&i64::from(most), Type::INT8),
        (&(scan.wanted == Wanted::WithFinisher), Type::BOOL),
        (&matches!(scan.wanted, Wanted::WithFinisher | Wanted::Unfinished), Type::BOOL),
        (&i64::try_from(scan.longest_response).unwrap_or(i64::MAX), Type::INT8),
        (&scan.with_journals, Type::BOOL),
    ];
    let reply = call(client, &procedures.scan, &parameters).await?;
    let now = procedures.time.observe(asked, Timestamp(reply.try_get("now_at")?)).earliest;

    let states = array(&reply, "states")?;
    let lengths: Option<Vec<Option<i32>>> = reply.try_get("lengths")?;
    let responses = lengths.into_iter().flatten().zip(array(&reply, "responses")?);
    let contents = responses.zip(array(&reply, "journals")?);
    let (mut rows, mut reached) = (Vec::with_capacity(states.len()), None);
    for (state, ((length, response), journal)) in states.iter().zip(contents) {
        let state = state.ok_or_else(malformed)?;
        let id = state::id(state).ok_or_else(malformed)?;
        let record = state::decode(state, length.map(|_| response.unwrap_or_default())).flatten();
        reached = Some(id);
        let Some((record, journal)) = record.zip(entries(journal.unwrap_or_default())) else {
            // Any other scan's caller would take a record that is left out for one that is absent.
            if scan.wanted != Wanted::WithFinisher {
                return Err(Failure::Corrupt(damaged(&id.0)));
            }
            if skipped.lock().insert(id) {
                tracing::error!("an operation cannot be finished: {}", damaged(&id.0));
            }
            continue;
        };
        let response_bytes = usize::try_from(length.unwrap_or(0)).map_err(|_| malformed())?;
        rows.extend(
            scan.row(id, &record, now, || journal).map(|row| Row { response_bytes, ..row }),
        );
    }
    let found: i64 = reply.try_get("found_rows")?;
    let is_last = found < most.into() && usize::try_from(found) == Ok(states.len());
    let next = reached.filter(|&id| !is_last && id != last).map(|id| Cursor(id.0.to_vec().into()));
    Ok(Page { rows, next, now })
}

/// Each entry is its number, its length and its bytes.
fn entries(mut journal: &[u8]) -> Option<Vec<Entry>> {
    let mut entries = Vec::new();
    while !journal.is_empty() {
        let number = i64::from_be_bytes(state::take(&mut journal)?).try_into().ok()?;
        let length: usize = u32::from_be_bytes(state::take(&mut journal)?).try_into().ok()?;
        entries.push(Entry { number, sealed: state::sealed(journal.split_off(..length)?) });
    }
    Some(entries)
}
