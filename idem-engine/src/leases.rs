//! The keys that this engine holds, and their renewal.
//!
//! One background task renews them all. A handler that blocks its own task therefore keeps its lease,
//! and a short one costs no timer.

use std::sync::Arc;
use std::time::Duration;

use idem_core::{Action, Command, Fingerprint, Outcome, RecordId, Token};
use tokio::time::{Instant, sleep};

use crate::link::{Answer, Link};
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
        for (granted_at, id, token) in due {
            tokio::spawn(renew(Arc::clone(&leases), link.clone(), id, token, length, granted_at));
        }
    }
}

async fn renew(
    leases: Arc<Leases>,
    link: Link,
    id: RecordId,
    token: Token,
    lease: Duration,
    last: Instant,
) {
    let granted_at = match link.send(&Command { id, action: Action::Renew { token, lease } }).await
    {
        Ok(Answer { outcome: Outcome::Applied, sent_at }) => sent_at,
        // Lost, or completed in the handler's transaction. Settling finds out which.
        Ok(_) => return,
        Err(_) => last,
    };
    leases.with(id, |lease| {
        if lease.token == token {
            lease.granted_at = Some(granted_at);
        }
    });
}
