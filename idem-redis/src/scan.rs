//! Reads a page of records in order of id. The cursor is the last id that was passed.

use bytes::Bytes;
use idem_core::{Cursor, Page, RecordId, Row, Scan, StoreError, Timestamp, Wanted};
use redis::{Value, from_redis_value};

use crate::error::{damaged, malformed, refused};
use crate::link::Link;
use crate::member;
use crate::scripts::SCAN;
use crate::shards::{REPLY_BYTES, Shards, call, number, required};

/// A script holds up the whole server while it runs, and requests' batches get one turn between two pages.
const MOST_ROWS: usize = 128;
/// Each takes a round trip.
const MOST_SHARDS: usize = 32;

pub(crate) async fn page(
    shards: &Shards,
    link: &mut Link,
    scan: &Scan,
) -> Result<Page, StoreError> {
    let letter = if scan.wanted == Wanted::WithFinisher { b'f' } else { b'r' };
    let (lowest, highest) = match &scan.wanted {
        Wanted::Ids(ids) => (*ids.start(), *ids.end()),
        _ => (RecordId([0; 32]), RecordId([0xff; 32])),
    };
    let past = |id: &RecordId| [&[b'(', letter], &id.0[..], &[0xff]].concat();
    let (first, from) = match &scan.from {
        None => (lowest, [&[b'[', letter], &lowest.0[..]].concat()),
        Some(Cursor(bytes)) => {
            let id = bytes[..].try_into().map_err(|_| refused("the cursor is another store's"))?;
            (RecordId(id), past(&RecordId(id)))
        }
    };
    let read = |shard, rows: usize, bytes| {
        let sizes = [rows, bytes, scan.longest_response, scan.with_journals.into()].map(number);
        call(shard, &SCAN, [from.clone(), past(&highest)].into_iter().chain(sizes))
    };

    // Any other scan's caller would take a record that is left out for one that is absent.
    let pass_over = |error: StoreError| match scan.wanted {
        Wanted::WithFinisher => {
            if shards.passed_over.is_due() {
                tracing::error!("some operations cannot be finished: {error}");
            }
            Ok(())
        }
        _ => Err(error),
    };

    let mut now = Timestamp::NEVER;
    let mut wanted: Vec<_> = (shards.of(&first)..=shards.of(&highest.max(first))).collect();
    if wanted.len() > 1 {
        // One round trip finds the shards that have anything, which for finishers is few or none.
        let mut failure = None;
        let looks = wanted.iter().map(|&shard| read(shard, 0, 0)).collect();
        for (shard, reply) in
            std::mem::take(&mut wanted).into_iter().zip(shards.run(link, looks).await?)
        {
            let mut reply = match required(reply) {
                Ok(reply) => reply,
                Err(error) => {
                    failure = Some(error.clone());
                    pass_over(error)?;
                    continue;
                }
            };
            now = now.min(reply.now.earliest);
            wanted.extend((reply.count()? > 0).then_some(shard));
        }
        if let Some(error) = failure.filter(|_| now == Timestamp::NEVER) {
            return Err(error);
        }
    }

    let (mut rows, mut next) = (Vec::new(), None);
    let (mut rows_left, mut bytes_left) = (scan.limit.clamp(1, MOST_ROWS), REPLY_BYTES);
    for (visited, &shard) in (1..).zip(&wanted) {
        let reply = shards.run(link, vec![read(shard, rows_left, bytes_left)]).await?.pop();
        let mut reply = required(reply.ok_or_else(malformed)?)?;
        now = now.min(reply.now.earliest);
        let has_more = reply.count()? > 0;
        let Some(Value::Array(found)) = reply.values.next() else { return Err(malformed()) };
        for value in found {
            let Read { id, bytes, row } = read_row(scan, value, reply.now.earliest)?;
            (rows_left, bytes_left) =
                (rows_left.saturating_sub(1), bytes_left.saturating_sub(bytes));
            next = Some(id);
            match row {
                Ok(row) => rows.extend(row),
                Err(error) => pass_over(error)?,
            }
        }
        if has_more {
            break;
        }
        let mut end = RecordId([0xff; 32]);
        end.0[0] = u8::try_from(shard).unwrap_or(u8::MAX);
        next = (visited < wanted.len()).then_some(end);
        if rows_left == 0 || bytes_left == 0 || visited == MOST_SHARDS {
            break;
        }
    }
    Ok(Page { rows, next: next.map(|id| Cursor(Bytes::copy_from_slice(&id.0))), now })
}

struct Read {
    id: RecordId,
    bytes: usize,
    /// `None` if the scan does not want the record, and an error if it is damaged.
    row: Result<Option<Row>, StoreError>,
}

fn read_row(scan: &Scan, value: Value, now: Timestamp) -> Result<Read, StoreError> {
    let (record, cut, journal): (Vec<u8>, usize, Vec<Vec<u8>>) =
        from_redis_value(value).map_err(|_| malformed())?;
    let id = member::id(&record).ok_or_else(malformed)?;
    let bytes = record.len() + cut + journal.iter().map(Vec::len).sum::<usize>();
    let journal = journal.into_iter().map(member::entry).collect::<Option<_>>();
    let row = member::record(record).zip(journal).map(|(record, journal)| {
        let row = scan.row(id, &record, now, || journal)?;
        Some(Row { response_bytes: row.response_bytes + cut, ..row })
    });
    Ok(Read { id, bytes, row: row.ok_or_else(|| damaged(&id)) })
}
