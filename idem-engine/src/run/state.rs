//! What the handles on one run share: who owns the key, and what the run has said and done so far.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use foldhash::HashSet;
use idem_core::{Effect, Timestamp, Token};
use parking_lot::Mutex;
use tokio::sync::{Notify, OnceCell};
use tokio::time::Instant;

use crate::config::LONGEST;
use crate::journal::Journal;
use crate::lease::table::{LeaseState, Leftovers, set_state};
use crate::memory::Room;
use crate::operation::Operation;
use crate::run::context::Context;

pub(crate) struct Run {
    pub(crate) operation: Operation,
    pub(crate) takeover: bool,
    /// `None` if there is no key.
    pub(crate) owner: Option<Owner>,
    effect: Mutex<Option<Effect>>,
    /// Read from the store at the first step, so that a run without steps pays nothing.
    pub(crate) progress: OnceCell<Box<Mutex<Progress>>>,
    /// A step has been sent to the store or to a transaction, and so may be recorded.
    pub(crate) has_steps: AtomicBool,
    /// The run has met an at-most-once step that an earlier run started and did not finish.
    pub(crate) is_outcome_unknown: AtomicBool,
    /// The run failed or told its client to try again, so it has not refused the request.
    pub(crate) expects_retry: AtomicBool,
}

pub(crate) struct Owner {
    pub(crate) context: Arc<Context>,
    pub(crate) token: Token,
    pub(crate) deadline: Instant,
    /// Rung when a test has this run crash.
    pub(crate) crash: Notify,
}

#[derive(Default)]
pub(crate) struct Progress {
    /// As earlier runs left it, but for the counts, which include this run's entries.
    pub(crate) journal: Journal,
    /// The steps that this run has asked for.
    pub(crate) names: HashSet<String>,
    /// The finisher's time, as earlier runs left it.
    pub(crate) finish_at: Option<Timestamp>,
    pub(crate) has_scheduled_finisher: bool,
    /// Counts the journal that was read against its caller's memory.
    pub(crate) _room: Option<Room>,
}

impl Run {
    pub(crate) fn new(operation: Operation, takeover: bool, owner: Option<Owner>) -> Arc<Self> {
        let (effect, progress, has_steps, is_outcome_unknown, expects_retry) = Default::default();
        Arc::new(Self {
            operation,
            takeover,
            owner,
            effect,
            progress,
            has_steps,
            is_outcome_unknown,
            expects_retry,
        })
    }

    pub(crate) fn say(&self, effect: Effect) {
        let mut said = self.effect.lock();
        if *said != Some(Effect::Happened) {
            *said = Some(effect);
        }
    }

    pub(crate) fn effect(&self) -> Option<Effect> {
        *self.effect.lock()
    }

    /// Whether the key must stay bound to its request even if this run had no effect.
    pub(crate) fn must_resume(&self) -> bool {
        self.takeover || self.has_steps.load(SeqCst)
    }

    pub(crate) fn has_scheduled_finisher(&self) -> bool {
        self.progress.get().is_some_and(|progress| progress.lock().has_scheduled_finisher)
    }

    /// Adds to what must be done before the lease is given up.
    pub(crate) fn leave(&self, add: impl FnOnce(&mut Leftovers)) {
        let Some(Owner { context, token, .. }) = &self.owner else { return };
        context.leases.with(self.operation.id, |lease| {
            (lease.token == *token).then(|| add(lease.leftovers.get_or_insert_default()))
        });
    }

    pub(crate) fn note_lease_lost(&self) {
        if let Some(Owner { context, token, .. }) = &self.owner {
            set_state(&context.leases, self.operation.id, *token, LeaseState::Lost);
        }
    }

    /// For how much longer no other run can have the key.
    pub(crate) fn lease_left(&self) -> Duration {
        let Some(Owner { context, token, .. }) = &self.owner else { return LONGEST };
        let state = context
            .leases
            .with(self.operation.id, |lease| (lease.token == *token).then_some(lease.state));
        match state.flatten() {
            Some(LeaseState::Granted(at)) => context.limits.lease.saturating_sub(at.elapsed()),
            Some(LeaseState::Over) => LONGEST,
            _ => Duration::ZERO,
        }
    }
}
