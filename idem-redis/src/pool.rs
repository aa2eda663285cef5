//! Lends each call connections of its own, so that no call waits behind another's bytes.

use idem_core::StoreError;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::error::refused;
use crate::link::Link;

/// How many calls a pool serves at a time, each with a connection to each server.
pub(crate) const LINKS: usize = 4;

#[derive(Debug)]
pub(crate) struct Pool {
    idle: Mutex<Vec<Link>>,
    turns: Semaphore,
}

/// Closes the idle links unless it is told that the call ended.
struct CloseIdleOnDrop<'a>(Option<&'a Pool>);

impl Pool {
    pub(crate) fn new() -> Self {
        Self { idle: Mutex::default(), turns: Semaphore::new(LINKS) }
    }

    /// A call that is dropped may have met a silent server. It closes its connections, and the idle ones
    /// too, since each of those would cost another deadline.
    pub(crate) async fn lend<T>(
        &self,
        call: impl AsyncFnOnce(&mut Link) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let _turn = self.turns.acquire().await.map_err(refused)?;
        let mut link = self.idle.lock().pop().unwrap_or_default();
        let mut guard = CloseIdleOnDrop(Some(self));
        let result = call(&mut link).await;
        guard.0 = None;
        self.idle.lock().push(link);
        result
    }
}

impl Drop for CloseIdleOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(pool) = self.0 {
            pool.idle.lock().clear();
        }
    }
}
