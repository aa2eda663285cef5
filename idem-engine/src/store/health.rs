//! Follows the store's writes and failures, to say whether a silent owner could have renewed its lease.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use idem_core::StoreError;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::store::outage_log::OutageLog;

pub(crate) struct Health {
    harmless_outage: Duration,
    after_outage: Duration,
    /// False for a store in this process's memory, whose outages cannot be missed.
    is_shared: bool,
    /// If the engine sees no write for longer, it was idle or frozen and may have missed an outage.
    longest_gap: Duration,
    started: Instant,
    /// In milliseconds since `started`.
    last_write: AtomicU64,
    /// Whether `trouble` has anything to update, which saves a healthy call its lock.
    is_troubled: AtomicBool,
    trouble: Mutex<Trouble>,
}

struct Trouble {
    has_failed_since_last_write: bool,
    has_written: bool,
    in_doubt_until: Instant,
    recovering_until: Instant,
    log: OutageLog,
}

/// What the engine knows of whether a live owner could have renewed lately.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum StoreHistory {
    /// It has seen the store take writes, and nothing fail, for long enough.
    LongHealthy,
    /// There may have been an outage. The engine has only just started or woken, or some calls failed
    /// while others got through, as when one node of a cluster is down.
    InDoubt,
    /// It has seen the store take no writes at all.
    RecentOutage,
}

impl Health {
    pub(crate) fn new(harmless_outage: Duration, after_outage: Duration, is_shared: bool) -> Self {
        let started = Instant::now();
        let trouble = Trouble {
            has_failed_since_last_write: false,
            has_written: false,
            in_doubt_until: started,
            recovering_until: started,
            log: OutageLog::default(),
        };
        Self {
            harmless_outage,
            after_outage,
            is_shared,
            longest_gap: Duration::MAX,
            started,
            last_write: 0.into(),
            is_troubled: true.into(),
            trouble: trouble.into(),
        }
    }

    /// For a store that the engine watches, by writing to it when nothing else does.
    pub(crate) fn with_longest_gap(self, longest_gap: Duration) -> Self {
        Self { longest_gap, ..self }
    }

    pub(crate) fn failed(&self, error: &StoreError) {
        let (now, mut trouble) = (Instant::now(), self.trouble.lock());
        self.is_troubled.store(true, Relaxed);
        trouble.has_failed_since_last_write = true;
        trouble.log.failed(now, error);
        self.doubt(&mut trouble, now);
    }

    /// A store with no room for a new record may or may not have room for a renewal.
    pub(crate) fn was_full(&self, now: Instant) {
        self.doubt(&mut self.trouble.lock(), now);
    }

    /// Only a write shows that owners can renew again: a store that is read-only or locked still answers.
    pub(crate) fn answered(&self, now: Instant, has_written: bool) {
        let gap = has_written.then(|| self.since_last_write(now));
        if self.is_troubled.load(Relaxed) || gap.is_some_and(|gap| self.is_too_long(gap)) {
            self.update_trouble(now, gap);
        }
        // Last, so that whoever sees the gap closed also sees what was made of it.
        if has_written {
            self.last_write.fetch_max((now - self.started).as_millis() as u64, Release);
        }
    }

    /// Whether nothing has shown for this long, or since the last failure, that the store takes writes.
    pub(crate) fn needs_a_write(&self, after: Duration) -> bool {
        self.trouble.lock().has_failed_since_last_write
            || self.since_last_write(Instant::now()) >= after
    }

    pub(crate) fn history(&self) -> StoreHistory {
        let now = Instant::now();
        let (gap, trouble) = (self.since_last_write(now), self.trouble.lock());
        if trouble.has_failed_since_last_write || now < trouble.recovering_until {
            StoreHistory::RecentOutage
        } else if now < trouble.in_doubt_until || self.is_too_long(gap) {
            StoreHistory::InDoubt
        } else {
            StoreHistory::LongHealthy
        }
    }

    /// `gap` is the time between this write and the one before, or `None` if this is no write.
    fn update_trouble(&self, now: Instant, gap: Option<Duration>) {
        let mut trouble = self.trouble.lock();
        if let Some(gap) = gap {
            // Without an earlier write, there is no telling how long an outage was.
            let is_first = !std::mem::replace(&mut trouble.has_written, true);
            let has_failed = std::mem::take(&mut trouble.has_failed_since_last_write);
            if has_failed && (is_first || gap >= self.harmless_outage) {
                trouble.recovering_until = now + self.after_outage;
            }
            if is_first || self.is_too_long(gap) {
                self.doubt(&mut trouble, now);
            }
        }
        trouble.log.answered(now);
        let awaits_write = trouble.has_failed_since_last_write || !trouble.has_written;
        self.is_troubled.store(awaits_write || trouble.log.awaits_an_end(), Relaxed);
    }

    fn doubt(&self, trouble: &mut Trouble, now: Instant) {
        if self.is_shared {
            trouble.in_doubt_until = trouble.in_doubt_until.max(now + self.after_outage);
        }
    }

    fn since_last_write(&self, now: Instant) -> Duration {
        now - (self.started + Duration::from_millis(self.last_write.load(Acquire)))
    }

    fn is_too_long(&self, gap: Duration) -> bool {
        self.is_shared && gap > self.longest_gap
    }
}
