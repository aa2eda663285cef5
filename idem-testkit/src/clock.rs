//! A clock that moves only when told to.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use idem_core::{Clock, Timestamp};

/// In November 2023, and not a whole millisecond, so that a store that rounds is found out.
const START: Timestamp = Timestamp(1_700_000_000_123_457);

/// A [`Clock`] that stands still until it is advanced. Its clones show the same time.
#[derive(Clone, Debug)]
pub struct FakeClock(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    micros: AtomicI64,
    readings: AtomicU64,
}

impl FakeClock {
    /// A clock that starts at the same moment in every run.
    pub fn new() -> Self {
        Self::starting_at(START)
    }

    /// A clock that starts at `moment`, which may be a [`SystemTime`](std::time::SystemTime).
    pub fn starting_at(moment: impl Into<Timestamp>) -> Self {
        Self(Arc::new(Shared { micros: moment.into().0.into(), readings: 0.into() }))
    }

    /// Moves the clock forward, in whole microseconds.
    pub fn advance(&self, duration: Duration) {
        self.0.micros.update(SeqCst, SeqCst, |now| Timestamp(now).after(duration).0);
    }

    /// Does nothing if `moment` has passed.
    pub(crate) fn advance_to(&self, moment: Timestamp) {
        self.0.micros.fetch_max(moment.0, SeqCst);
    }

    /// How often the time has been asked for, which tells a race when a store is at work.
    pub(crate) fn readings(&self) -> u64 {
        self.0.readings.load(SeqCst)
    }
}

impl Default for FakeClock {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for FakeClock {
    fn now(&self) -> Timestamp {
        let now = Timestamp(self.0.micros.load(SeqCst));
        self.0.readings.fetch_add(1, SeqCst);
        now
    }
}
