#![doc = include_str!("../README.md")]

mod shard;

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use idem_core::{
    Change, Clock, Command, Outcome, Profile, Record, Store, StoreError, Timestamp, async_trait,
    step,
};
use parking_lot::Mutex;

use crate::shard::Shard;

/// Enough that growing one table takes under a millisecond, and few enough to stay in the processor's cache.
const SHARDS: usize = 64;
/// What a record takes besides its response: its fields, its places in two indexes, and allocator headers.
const RECORD_BYTES: u64 = 240;
const DEFAULT_CAPACITY: u64 = 1 << 30;

/// Keeps records in this process's memory.
pub struct MemoryStore {
    shards: Box<[Mutex<Shard>]>,
    /// Seeded at random, so that nobody can choose keys that crowd one shard.
    hasher: foldhash::quality::RandomState,
    used: AtomicU64,
    capacity: u64,
    clock: Option<Arc<dyn Clock>>,
}

impl MemoryStore {
    /// An empty store that holds 1 GiB.
    pub fn new() -> Self {
        Self {
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            hasher: Default::default(),
            used: AtomicU64::new(0),
            capacity: DEFAULT_CAPACITY,
            clock: None,
        }
    }

    /// Reads `memory:` or `memory:?capacity=4GiB`.
    pub fn from_url(url: &str) -> Result<Self, StoreError> {
        let invalid =
            || StoreError::new("write a memory store as `memory:` or `memory:?capacity=4GiB`");
        match url.strip_prefix("memory:").ok_or_else(invalid)?.trim_start_matches("//") {
            "" => Ok(Self::new()),
            options => {
                let size = options.strip_prefix("?capacity=").ok_or_else(invalid)?;
                Ok(Self::new()
                    .capacity(size.parse::<bytesize::ByteSize>().map_err(|_| invalid())?.as_u64()))
            }
        }
    }

    /// Refuses new keys once records take this many bytes. The default is 1 GiB.
    #[must_use]
    pub fn capacity(self, bytes: u64) -> Self {
        Self { capacity: bytes, ..self }
    }

    /// Tells the time by `clock` instead of the system's.
    #[must_use]
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Some(Arc::new(clock)), ..self }
    }

    fn now(&self) -> Timestamp {
        self.clock.as_ref().map_or_else(|| SystemTime::now().into(), |clock| clock.now())
    }

    fn apply_one(&self, Command { id, action }: &Command) -> Outcome {
        let hash = self.hasher.hash_one(id);
        // The middle bits, since each shard's table uses both ends.
        let mut shard = self.shards[(hash >> 32) as usize % SHARDS].lock();
        let stored = shard.get(hash, id);
        let (change, outcome) = step(stored, action, self.now());
        let replaced = match change {
            Change::Keep => None,
            Change::Put(_) if stored.is_none() && self.used.load(Relaxed) >= self.capacity => {
                return Outcome::Full;
            }
            Change::Put(record) => {
                self.used.fetch_add(size(&record), Relaxed);
                shard.put(hash, *id, record)
            }
            Change::Delete => shard.remove(hash, |other, _| other == id),
        };
        if let Some(record) = replaced {
            self.used.fetch_sub(size(&record), Relaxed);
        }
        outcome
    }
}

fn size(record: &Record) -> u64 {
    RECORD_BYTES + record.response().map_or(0, |response| response.0.len() as u64)
}

#[async_trait]
impl Store for MemoryStore {
    async fn apply(&self, commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        Ok(commands.iter().map(|command| self.apply_one(command)).collect())
    }

    async fn purge(&self, limit: usize) -> Result<usize, StoreError> {
        let now = self.now();
        let mut purged = 0;
        for shard in &self.shards {
            let expired = shard.lock().remove_expired(now, limit - purged);
            self.used.fetch_sub(expired.iter().map(size).sum(), Relaxed);
            purged += expired.len();
            if purged == limit {
                break;
            }
        }
        Ok(purged)
    }

    fn profile(&self) -> Profile {
        Profile { durable: None, calls_in_flight: None }
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore")
            .field("used", &self.used)
            .field("capacity", &self.capacity)
            .finish_non_exhaustive()
    }
}
