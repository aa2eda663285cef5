//! The keys that this engine holds, and their renewal.
//!
//! One background task renews them all. They do not depend on a handler's task being polled, and a
//! short handler costs no timer.

use std::sync::Arc;
use std::time::Duration;

use idem_core::{Action, Command, Fingerprint, Outcome, RecordId, Token};
use tokio::time::{Instant, sleep};

use crate::link::{Answer, Link, Pauses};
use crate::slots::Slots;

pub(crate) type Leases = Slots<Lease>;

pub(crate) struct Lease {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) token: Token,
    /// When the store last granted it. `None` before that, during a renewal, and once it is lost.
    pub(crate) granted_at: Option<Instant>,
    /// The owner is giving the key up, which a renewal must not undo.
    pub(crate) paused: bool,
}

pub(crate) async fn renew_for_ever(leases: Arc<Leases>, link: Link, length: Duration) {
    loop {
        sleep(length / 6).await;
        let now = Instant::now();
        let mut due = Vec::new();
        leases.for_each(|id, lease| {
            let is_due =
                |granted_at: &mut Instant| !lease.paused && *granted_at + length / 3 <= now;
            due.extend(
                lease.granted_at.take_if(is_due).map(|granted_at| (granted_at, id, lease.token)),
            );
        });
        // The nearest to lapsing goes first.
        due.sort_unstable();
        for (_, id, token) in due {
            tokio::spawn(renew(Arc::clone(&leases), link.clone(), id, token, length));
        }
    }
}

/// Keeps trying while the key is held, so that after an outage the owner is back before a takeover.
async fn renew(leases: Arc<Leases>, link: Link, id: RecordId, token: Token, lease: Duration) {
    let command = Command { id, action: Action::Renew { token, lease } };
    let mut pauses = Pauses::new(id, 10, 100);
    while let Some(Some(paused)) =
        leases.with(id, |held| (held.token == token).then_some(held.paused))
    {
        if !paused && let Ok(Answer { outcome, sent_at }) = link.send_patiently(&command).await {
            // Otherwise it is lost, or was completed in the handler's transaction. Settling finds out which.
            let granted_at = (outcome == Outcome::Applied).then_some(sent_at);
            leases.with(id, |held| (held.token == token).then(|| held.granted_at = granted_at));
            return;
        }
        pauses.next().await;
    }
}
