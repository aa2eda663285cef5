//! How long to wait before asking the store again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use idem_core::RecordId;
use tokio::time::sleep;

/// The jitter's seed is the record id's last eight bytes.
pub(super) const SEED_FROM: usize = 24;

/// An endless, growing series of pauses.
pub(crate) struct Backoff(ExponentialBackoff);

impl Backoff {
    /// The jitter is seeded by the record, which spreads keys apart and lets a simulation repeat itself.
    pub(crate) fn new(id: RecordId, first_millis: u64, last_millis: u64) -> Self {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(first_millis))
            .with_max_delay(Duration::from_millis(last_millis))
            .without_max_times()
            .with_jitter()
            .with_jitter_seed(u64::from_le_bytes(std::array::from_fn(|index| {
                id.0[SEED_FROM + index]
            })));
        Self(backoff.build())
    }

    pub(crate) async fn pause(&mut self) {
        sleep(self.0.next().unwrap_or_default()).await;
    }
}
