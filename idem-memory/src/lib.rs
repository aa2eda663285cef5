#![doc = include_str!("../README.md")]

mod item;
mod room;
mod shard;

use std::fmt;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use idem_core::{
    Action, Change, Clock, Command, Cursor, Outcome, Page, Profile, Purged, RecordId, Rewrite,
    Scan, Store, StoreError, Timestamp, Wanted, async_trait, step,
};
use parking_lot::Mutex;

use crate::item::{Item, Journal, entry_bytes, record_bytes};
use crate::room::{Part, Room};
use crate::shard::Shard;

/// Enough that growing one table takes under a millisecond, and few enough to stay in the processor's cache.
const SHARDS: usize = 64;
const DEFAULT_CAPACITY: u64 = 1 << 30;

/// Keeps records in this process's memory.
pub struct MemoryStore {
    shards: Box<[Mutex<Shard>]>,
    /// Seeded at random, so that nobody can choose keys that crowd one shard.
    hasher: foldhash::quality::RandomState,
    room: Mutex<Room>,
    clock: Arc<dyn Clock>,
}

/// Goes on from the date at which it was made, whatever the system's clock is set to afterwards.
#[derive(Debug)]
struct MonotonicClock {
    date: Timestamp,
    made: Instant,
}

impl Clock for MonotonicClock {
    fn now(&self) -> Timestamp {
        self.date.after(self.made.elapsed())
    }
}

impl MemoryStore {
    /// An empty store that holds 1 GiB.
    pub fn new() -> Self {
        Self {
            shards: (0..SHARDS).map(|_| Mutex::default()).collect(),
            hasher: Default::default(),
            room: Mutex::new(Room::new(DEFAULT_CAPACITY)),
            clock: Arc::new(MonotonicClock {
                date: SystemTime::now().into(),
                made: Instant::now(),
            }),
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

    /// Refuses new keys once records take this many bytes, and one caller's at four fifths of what the
    /// others leave. The default is 1 GiB.
    #[must_use]
    pub fn capacity(self, bytes: u64) -> Self {
        Self { room: Mutex::new(Room::new(bytes)), ..self }
    }

    /// Tells the time by `clock` instead of the system's.
    #[must_use]
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Arc::new(clock), ..self }
    }

    /// Gives the id's hash, and which shard has it.
    fn locate(&self, id: &RecordId) -> (u64, usize) {
        let hash = self.hasher.hash_one(id);
        // The middle bits, since each shard's table uses both ends.
        (hash, (hash >> 32) as usize % SHARDS)
    }

    fn apply_one(&self, command: &Command) -> Outcome {
        let (hash, shard) = self.locate(&command.id);
        let mut shard = self.shards[shard].lock();
        let stored = shard.get(hash, &command.id).map(|item| &item.record);
        let (change, outcome) = step(stored, &command.action, self.clock.now());
        self.make(change, command, hash, &mut shard).map_or(Outcome::Full, |()| outcome)
    }

    /// `None` if there is no room for the change.
    fn make(
        &self,
        change: Change,
        Command { id, action }: &Command,
        hash: u64,
        shard: &mut Shard,
    ) -> Option<()> {
        let resize = |item: &Item, bytes, part| self.room.lock().resize(item, bytes, part);
        match change {
            Change::Keep => {}
            Change::Put(record) => {
                let item = shard.get(hash, id)?;
                let overflow =
                    resize(item, record_bytes(&record) + item.journal.bytes(), Part::Record)?;
                shard.update(hash, id, Some(record), |item| item.overflow = overflow);
            }
            Change::Append(entry) => {
                let Some(item) = shard.get(hash, id).filter(|it| !it.journal.has(entry.number))
                else {
                    return Some(());
                };
                let overflow =
                    resize(item, item.bytes() + entry_bytes(&entry.sealed), Part::Entry)?;
                shard.update(hash, id, None, |item| {
                    item.overflow = overflow;
                    item.journal.insert(entry);
                });
            }
            Change::Rewrite(Rewrite { record, keeps_journal, entries }) => {
                let old = shard.get(hash, id);
                let mut journal = old
                    .filter(|_| keeps_journal)
                    .map_or_else(Journal::default, |old| old.journal.clone());
                entries.into_iter().for_each(|entry| journal.insert(entry));
                let bytes = record_bytes(&record) + journal.bytes();
                if let Some(old) = old {
                    let overflow = resize(old, bytes, Part::Record)?;
                    shard.update(hash, id, Some(record), |item| {
                        (item.journal, item.overflow) = (journal, overflow)
                    });
                } else {
                    let caller = if let Action::Claim(claim) = action {
                        claim.caller
                    } else {
                        Default::default()
                    };
                    self.room.lock().add(caller, bytes).then_some(())?;
                    shard.insert(hash, Item { id: *id, record, journal, caller, overflow: 0 });
                }
            }
            Change::Delete => {
                let removed = shard.remove(hash, |item| item.id == *id);
                removed.iter().for_each(|item| self.room.lock().give_back(item));
            }
        }
        Some(())
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn apply(&self, commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        Ok(commands.iter().map(|command| self.apply_one(command)).collect())
    }

    /// Goes shard by shard, and by id within each. The cursor is the last id that was looked at.
    async fn scan(&self, scan: Scan) -> Result<Page, StoreError> {
        let now = self.clock.now();
        let row = |item: &Item| scan.row(item.id, &item.record, now, || item.journal.to_vec());
        let mut page = Page { rows: Vec::new(), next: None, now };
        if let Wanted::Ids(ids) = &scan.wanted
            && ids.start() == ids.end()
        {
            let (hash, shard) = self.locate(ids.start());
            page.rows.extend(self.shards[shard].lock().get(hash, ids.start()).and_then(row));
            return Ok(page);
        }

        let foreign = |_| StoreError::new("this cursor is not the memory store's");
        let from = scan.from.as_ref().map(|from| from.0[..].try_into().map(RecordId)).transpose();
        let mut after = from.map_err(foreign)?;
        let mut room = scan.limit.max(1);
        for shard in &self.shards[after.map_or(0, |id| self.locate(&id).1)..] {
            let shard = shard.lock();
            let mut items: Vec<&Item> = match &scan.wanted {
                Wanted::WithFinisher => shard.with_finisher().collect(),
                _ => shard.all().collect(),
            };
            let after = after.take();
            items.retain(|item| Some(item.id) > after);
            if items.len() >= room {
                let last = items.select_nth_unstable_by_key(room - 1, |item| item.id).1.id;
                page.rows.extend(items[..room].iter().copied().filter_map(row));
                page.next = Some(Cursor(last.0.to_vec().into()));
                break;
            }
            room -= items.len();
            page.rows.extend(items.into_iter().filter_map(row));
        }
        Ok(page)
    }

    async fn purge(&self, limit: usize) -> Result<Purged, StoreError> {
        let now = self.clock.now();
        let mut purged = Purged::default();
        for shard in &self.shards {
            let expired = shard.lock().remove_expired(now, limit - purged.records);
            for item in expired {
                self.room.lock().give_back(&item);
                purged.records += 1;
                if item.record.response().is_none() && item.journal.bytes() > 0 {
                    purged.unfinished.push(item.id);
                }
            }
            if purged.records == limit {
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
            .field("used", &self.room.lock().used())
            .finish_non_exhaustive()
    }
}
