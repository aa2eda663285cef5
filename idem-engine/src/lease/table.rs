//! The keys that this engine holds or is taking over.

use idem_core::{Entry, Fingerprint, RecordId, Token};
use tokio::time::Instant;

use crate::slots::Slots;

pub(crate) type Leases = Slots<Lease>;

pub(crate) struct Lease {
    pub(crate) fingerprint: Fingerprint,
    pub(crate) token: Token,
    pub(crate) state: LeaseState,
    /// Boxed, because most runs leave none.
    pub(crate) leftovers: Option<Box<Leftovers>>,
}

/// What the store must be told before a run that has no result gives its lease up.
#[derive(Default)]
pub(crate) struct Leftovers {
    /// Entries of steps that were dropped while they waited for the store. The second of each pair has no
    /// content, for a store that has no room for the first.
    pub(crate) entries: Vec<[Entry; 2]>,
    /// The run refused its request, so its finisher is called off unless a step is recorded.
    pub(crate) is_turned_down: bool,
    /// The run scheduled a finisher, whose pause should count from the run's end.
    pub(crate) postpones_finisher: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum LeaseState {
    /// The store has not granted it yet.
    Claiming,
    /// The store last granted it at this moment, or later.
    Granted(Instant),
    /// The run has stored its result or given the key up, so there is nothing left to renew.
    Over,
    /// Another owner has the key, or its record is gone.
    Lost,
}

/// Does nothing if the key has since passed to another run.
pub(crate) fn set_state(leases: &Leases, id: RecordId, token: Token, state: LeaseState) {
    leases.with(id, |lease| (lease.token == token).then(|| lease.state = state));
    if state == LeaseState::Lost {
        leases.tell_watchers(id);
    }
}
