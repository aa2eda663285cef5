//! One slice of the records, indexed by id and by expiry.

use std::collections::BTreeSet;
use std::mem;

use hashbrown::HashTable;
use idem_core::{Record, RecordId, Timestamp};

#[derive(Default)]
pub(crate) struct Shard {
    /// Boxed, so that the table's empty places cost little.
    records: HashTable<(u64, Box<(RecordId, Record)>)>,
    /// Holds hashes, which are a quarter the size of ids.
    expiries: BTreeSet<(Timestamp, u64)>,
}

impl Shard {
    pub(crate) fn get(&self, hash: u64, id: &RecordId) -> Option<&Record> {
        self.records
            .find(hash, |(other, entry)| *other == hash && entry.0 == *id)
            .map(|(_, entry)| &entry.1)
    }

    /// Returns the record that it replaced.
    pub(crate) fn put(&mut self, hash: u64, id: RecordId, record: Record) -> Option<Record> {
        let expires_at = record.expires_at;
        let Some((_, entry)) =
            self.records.find_mut(hash, |(other, entry)| *other == hash && entry.0 == id)
        else {
            self.records.insert_unique(hash, (hash, Box::new((id, record))), |(hash, _)| *hash);
            self.expiries.insert((expires_at, hash));
            return None;
        };
        let replaced = mem::replace(&mut entry.1, record);
        if replaced.expires_at != expires_at {
            self.expiries.remove(&(replaced.expires_at, hash));
            self.expiries.insert((expires_at, hash));
        }
        Some(replaced)
    }

    pub(crate) fn remove(
        &mut self,
        hash: u64,
        wanted: impl Fn(&RecordId, &Record) -> bool,
    ) -> Option<Record> {
        let entry = self
            .records
            .find_entry(hash, |(other, entry)| *other == hash && wanted(&entry.0, &entry.1));
        let ((_, entry), _) = entry.ok()?.remove();
        self.expiries.remove(&(entry.1.expires_at, hash));
        Some(entry.1)
    }

    pub(crate) fn remove_expired(&mut self, now: Timestamp, limit: usize) -> Vec<Record> {
        let is_expired = |hash: &u64| {
            self.records
                .find(*hash, |(other, entry)| other == hash && entry.1.is_expired(now))
                .is_some()
        };
        let overdue = self.expiries.range(..=(now, u64::MAX)).map(|&(_, hash)| hash);
        let expired: Vec<u64> = overdue.filter(is_expired).take(limit).collect();
        expired
            .into_iter()
            .filter_map(|hash| self.remove(hash, |_, record| record.is_expired(now)))
            .collect()
    }
}
