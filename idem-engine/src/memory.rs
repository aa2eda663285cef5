//! Bounds the bytes that idem holds: requests being read, responses being stored and replays being sent.

use std::fmt;
use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use idem_core::{CallerTag, Shares};
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

/// A body up to this long is not counted. The limit on operations in progress bounds their sum.
pub const UNCOUNTED_BYTES: usize = 4 << 10;
/// Bodies that are each waiting for the others' room would wait for ever, so this many may go on
/// without it, and at most one of each caller.
const MOST_OVERDRAFTS: usize = 8;

pub(crate) struct Memory {
    ledger: Mutex<Ledger>,
    freed: Notify,
    /// An eighth of the memory, in KiB, is set aside for sealed copies on their way to the store. So a
    /// save never waits for room that a client holds by not reading.
    for_saves: Arc<Semaphore>,
    all_for_saves: u32,
}

struct Ledger {
    in_budget: Shares,
    /// What handlers have made although their callers had no room. It takes nothing from other callers.
    over_budget: Shares,
    callers_allowed_past_budget: Vec<CallerTag>,
}

/// Memory for one body, counted against its caller's share of the engine's
/// [`max_memory`](crate::EngineBuilder::max_memory) until this is dropped.
pub struct Room {
    memory: Arc<Memory>,
    caller: CallerTag,
    len: usize,
    in_budget: u64,
    over_budget: u64,
    has_overdraft: bool,
}

/// Room for one sealed copy.
pub(crate) type SaveTurn = tokio::sync::OwnedSemaphorePermit;

impl Memory {
    pub(crate) fn new(bytes: u64) -> Arc<Self> {
        let all_for_saves = ((bytes / 8) >> 10).clamp(1, 1 << 28) as u32;
        let (in_budget, over_budget) = (Shares::new(bytes - bytes / 8), Shares::new(u64::MAX));
        Arc::new(Self {
            ledger: Mutex::new(Ledger {
                in_budget,
                over_budget,
                callers_allowed_past_budget: Vec::new(),
            }),
            freed: Notify::new(),
            for_saves: Arc::new(Semaphore::new(all_for_saves as usize)),
            all_for_saves,
        })
    }

    pub(crate) fn room(self: &Arc<Self>, caller: CallerTag) -> Room {
        Room {
            memory: Arc::clone(self),
            caller,
            len: 0,
            in_budget: 0,
            over_budget: 0,
            has_overdraft: false,
        }
    }

    /// Whether the caller holds more than its share, and so should begin nothing new.
    pub(crate) fn is_overdrawn(&self, caller: CallerTag) -> bool {
        self.ledger.lock().over_budget.held(caller) > 0
    }

    pub(crate) async fn turn_to_save(&self, bytes: usize) -> Option<SaveTurn> {
        let kib = u32::try_from(bytes >> 10).unwrap_or(u32::MAX).min(self.all_for_saves);
        Arc::clone(&self.for_saves).acquire_many_owned(kib).await.ok()
    }
}

impl Ledger {
    /// With nothing held anything fits, so that no limit can refuse a body for good.
    fn admits(&self, caller: CallerTag, bytes: u64) -> bool {
        self.in_budget.used() == 0 || self.in_budget.admits(caller, bytes)
    }
}

impl Room {
    /// Whether there is room for this many more bytes just now. It reserves nothing.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        bytes <= UNCOUNTED_BYTES || self.memory.ledger.lock().admits(self.caller, bytes as u64)
    }

    /// Counts more bytes, which are already in memory. Says whether there was room for all so far.
    pub fn add(&mut self, bytes: usize) -> bool {
        self.len = self.len.saturating_add(bytes);
        if self.len <= UNCOUNTED_BYTES {
            return true;
        }
        let mut ledger = self.memory.ledger.lock();
        let lacking = self.len as u64 - self.in_budget;
        ledger.over_budget.give_back(self.caller, std::mem::take(&mut self.over_budget));
        if ledger.in_budget.used() == self.in_budget || ledger.admits(self.caller, lacking) {
            ledger.in_budget.take(self.caller, lacking);
            self.in_budget += lacking;
        } else {
            ledger.over_budget.take(self.caller, lacking);
            self.over_budget = lacking;
        }
        self.over_budget == 0
    }

    /// Waits until there is room for all that was added, or until it is this body's turn to go on without.
    pub async fn wait(&mut self) {
        let memory = Arc::clone(&self.memory);
        while !self.has_overdraft {
            let mut freed = pin!(memory.freed.notified());
            freed.as_mut().enable();
            if self.add(0) || self.take_overdraft() {
                return;
            }
            freed.await;
        }
    }

    fn take_overdraft(&mut self) -> bool {
        let allowed = &mut self.memory.ledger.lock().callers_allowed_past_budget;
        self.has_overdraft = allowed.len() < MOST_OVERDRAFTS && !allowed.contains(&self.caller);
        allowed.extend(self.has_overdraft.then_some(self.caller));
        self.has_overdraft
    }

    /// Gives the same bytes, which now hold this room until the last copy of them is dropped.
    pub fn attach_to(self, bytes: Bytes) -> Bytes {
        struct Counted(Bytes, #[expect(dead_code, reason = "it is held to be dropped")] Room);
        impl AsRef<[u8]> for Counted {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        if self.len <= UNCOUNTED_BYTES { bytes } else { Bytes::from_owner(Counted(bytes, self)) }
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        if self.len <= UNCOUNTED_BYTES {
            return;
        }
        let mut ledger = self.memory.ledger.lock();
        ledger.in_budget.give_back(self.caller, self.in_budget);
        ledger.over_budget.give_back(self.caller, self.over_budget);
        ledger
            .callers_allowed_past_budget
            .retain(|caller| !(self.has_overdraft && *caller == self.caller));
        drop(ledger);
        self.memory.freed.notify_waiters();
    }
}

impl fmt::Debug for Room {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Room").field("len", &self.len).finish_non_exhaustive()
    }
}
