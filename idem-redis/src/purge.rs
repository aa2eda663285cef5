//! Deletes expired records. No key has a time to live, so that no `volatile-*` policy can evict one.

use idem_core::{Purged, RecordId, StoreError};
use redis::Value;

use crate::error::malformed;
use crate::link::Link;
use crate::scripts::{DUE, PURGE};
use crate::shards::{REPLY_BYTES, Shards, call, number, required};

/// A shard that is out of reach is an error only if nothing else was purged.
pub(crate) async fn purge(
    shards: &Shards,
    link: &mut Link,
    limit: usize,
) -> Result<Purged, StoreError> {
    // The clocks are read first, so that a step is noticed before anything is deleted.
    let counts =
        shards.run(link, shards.all().map(|shard| call(shard, &DUE, [])).collect()).await?;
    let (mut calls, mut left, mut failure) = (Vec::new(), limit, None);
    for (shard, reply) in counts.into_iter().enumerate() {
        let Ok(mut reply) = required(reply).map_err(|error| failure = Some(error)) else {
            continue;
        };
        let records = reply.count()?.min(left);
        if records > 0 {
            let before = reply.now.earliest.0.saturating_add(1).max(0).to_be_bytes();
            calls.push(call(shard, &PURGE, [before.into(), number(records), number(REPLY_BYTES)]));
            left -= records;
        }
    }
    let mut purged = Purged::default();
    for reply in shards.run(link, calls).await? {
        let Ok(mut reply) = required(reply).map_err(|error| failure = Some(error)) else {
            continue;
        };
        purged.records += reply.count()?;
        for id in reply.values {
            let Value::BulkString(id) = id else { return Err(malformed()) };
            purged.unfinished.push(RecordId(id.try_into().map_err(|_| malformed())?));
        }
    }
    failure.filter(|_| purged.records == 0).map_or(Ok(purged), Err)
}
