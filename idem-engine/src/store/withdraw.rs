//! Takes back claims that failed but may have reached the store, or may yet.
//!
//! Such a claim would hold its key for a lease although nothing runs, and then look like a crash. It can
//! arrive after its Release, so the Release is repeated for a while. One task does this for all of them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use idem_core::{Action, Command, RecordId, Token};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::store::backoff::Backoff;
use crate::store::batch::MAX_COMMANDS;
use crate::store::client::StoreClient;

/// A late claim holds its key for at most this long, if the store is well.
const REPEAT_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Withdrawals {
    store: StoreClient,
    repeat_for: Duration,
    most: usize,
    /// Newest first.
    claims: Mutex<VecDeque<Withdrawn>>,
    added: Notify,
}

#[derive(Clone, Copy)]
struct Withdrawn {
    id: RecordId,
    token: Token,
    first_released: Option<Instant>,
}

impl Withdrawals {
    pub(crate) fn new(store: StoreClient, repeat_for: Duration, most: usize) -> Arc<Self> {
        Arc::new(Self { store, repeat_for, most, claims: Mutex::default(), added: Notify::new() })
    }

    pub(crate) fn add(&self, id: RecordId, token: Token) {
        let mut claims = self.claims.lock();
        if claims.len() >= self.most {
            // The list is full. Drop from the middle: claims from an outage's start and end are the likeliest
            // to have reached the store.
            let middle = claims.len() / 2;
            claims.remove(middle);
        }
        claims.push_front(Withdrawn { id, token, first_released: None });
        self.added.notify_one();
    }

    pub(crate) async fn release_for_ever(self: Arc<Self>) {
        loop {
            if self.claims.lock().is_empty() {
                self.added.notified().await;
            }
            let mut backoff = Backoff::new(RecordId([0; 32]), 10, 500);
            while !self.release_all().await {
                backoff.pause().await;
            }
            sleep(REPEAT_EVERY).await;
        }
    }

    /// Gives up, and says so, when the store answers none of a batch.
    pub(crate) async fn release_all(&self) -> bool {
        let claims: Vec<Withdrawn> = self.claims.lock().iter().copied().collect();
        for batch in claims.chunks(MAX_COMMANDS) {
            let release = async |&Withdrawn { id, token, .. }: &Withdrawn| {
                let command = Command { id, action: Action::Release { token } };
                self.store.send(&command).await.is_ok().then_some(token)
            };
            let released: foldhash::HashSet<Token> =
                join_all(batch.iter().map(release)).await.into_iter().flatten().collect();
            if released.is_empty() {
                return false;
            }
            let now = Instant::now();
            self.claims.lock().retain_mut(|claim| {
                !released.contains(&claim.token)
                    || now - *claim.first_released.get_or_insert(now) < self.repeat_for
            });
        }
        true
    }
}
