//! Follows the store's writes and failures, to say whether a silent owner could have renewed its lease.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use idem_core::StoreError;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::store::outage_log::OutageLog;

pub(crate) struct Health {
    harmless_outage: Duration,
    after_outage: Duration,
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
    /// When the engine will have watched a shared store for long enough. `None` until the store first answers.
    too_new_until: Option<Instant>,
    recovering_until: Instant,
    log: OutageLog,
}

/// What the engine knows of whether a live owner could have renewed lately.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    /// It has seen the store take writes for long enough.
    Steady,
    /// It has seen nothing wrong, but has only just started or woken.
    TooNew,
    /// It has seen an outage.
    Recovering,
}

impl Health {
    /// `is_shared` says that the store was there before this engine, which may so have missed an outage.
    pub(crate) fn new(harmless_outage: Duration, after_outage: Duration, is_shared: bool) -> Self {
        let started = Instant::now();

        let trouble = Trouble {
            has_failed_since_last_write: false,
            has_written: false,
            too_new_until: (!is_shared).then_some(started),
            recovering_until: started,
            log: OutageLog::default(),
        };
        Self {
            harmless_outage,
            after_outage,
            started,
            last_write: 0.into(),
            is_troubled: true.into(),
            trouble: trouble.into(),
        }
    }

    pub(crate) fn failed(&self, error: &StoreError) {
        let (now, mut trouble) = (Instant::now(), self.trouble.lock());
        self.is_troubled.store(true, Relaxed);
        trouble.has_failed_since_last_write = true;
        trouble.log.failed(now, error);
    }

    /// Only a write shows that owners can renew again: a store that is read-only or locked still answers.
    pub(crate) fn answered(&self, now: Instant, has_written: bool) {
        let millis = (now - self.started).as_millis() as u64;
        let since_last_write = has_written.then(|| {
            Duration::from_millis(millis.saturating_sub(self.last_write.swap(millis, Relaxed)))
        });
        if !self.is_troubled.load(Relaxed) {
            return;
        }
        let mut trouble = self.trouble.lock();
        trouble.too_new_until.get_or_insert(now + self.after_outage);
        // Without an earlier write, there is no telling how long the outage was.
        if let Some(outage) = since_last_write
            && std::mem::take(&mut trouble.has_failed_since_last_write)
            && (outage >= self.harmless_outage || !trouble.has_written)
        {
            trouble.recovering_until = now + self.after_outage;
        }
        trouble.has_written |= has_written;
        trouble.log.answered(now);
        let awaits_write = trouble.has_failed_since_last_write || !trouble.has_written;
        self.is_troubled.store(awaits_write || trouble.log.awaits_an_end(), Relaxed);
    }

    /// The engine is about to stop calling the store, and so could miss an outage, as one that has just started could have.
    pub(crate) fn stop_watching(&self) {
        let mut trouble = self.trouble.lock();
        trouble.too_new_until = None;
        self.is_troubled.store(true, Relaxed);
    }

    /// Whether nothing has shown for this long, or since the last failure, that the store takes writes.
    pub(crate) fn needs_a_write(&self, after: Duration) -> bool {
        let last_write = self.started + Duration::from_millis(self.last_write.load(Relaxed));
        self.trouble.lock().has_failed_since_last_write || last_write.elapsed() >= after
    }

    pub(crate) fn standing(&self) -> Standing {
        let (now, trouble) = (Instant::now(), self.trouble.lock());
        if trouble.has_failed_since_last_write || now < trouble.recovering_until {
            Standing::Recovering
        } else if trouble.too_new_until.is_none_or(|until| now < until) {
            Standing::TooNew
        } else {
            Standing::Steady
        }
    }
}
