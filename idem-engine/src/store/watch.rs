//! Has a quiet engine write to its store now and then, so that it sees every outage begin and end.
//!
//! Reading would not do: a store that is locked or read-only still answers.

use std::time::Duration;

use tokio::time::{sleep, timeout};

use crate::store::client::StoreClient;
use crate::timeout::silent_for;

/// `is_shared` is false for a store in this process's memory, which is written to only after a failure.
pub(crate) async fn watch_for_ever(store: StoreClient, every: Duration, is_shared: bool) {
    let (health, idle) = (&store.batcher.health, &store.batcher.idle);
    loop {
        sleep(every).await;
        if idle.is_idle() {
            idle.sleep().await;
        } else if health.needs_a_write(if is_shared { every } else { Duration::MAX })
            && timeout(every, store.probe()).await.is_err()
        {
            health.failed(&silent_for(every));
        }
    }
}
