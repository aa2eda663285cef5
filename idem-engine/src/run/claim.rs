//! Asks for a key, and takes a lapsed one over.

use bytes::Bytes;
use idem_core::{Action, Claim, Command, Outcome, Sealed, StoreError, Token};

use crate::lease::table::{Lease, LeaseState};
use crate::memory::UNCOUNTED_BYTES;
use crate::operation::{Operation, Refused, Source};
use crate::run::context::Context;
use crate::run::settle::Hold;
use crate::run::silence::let_a_live_owner_renew;
use crate::seal::Purpose;
use crate::store::client::{Answer, unexpected};

pub(crate) enum Claimed {
    Owned(Owned),
    Replay(Bytes),
}

pub(crate) struct Owned {
    pub(crate) hold: Hold,
    pub(crate) takeover: bool,
}

pub(crate) async fn claim(context: &Context, operation: &Operation) -> Result<Claimed, Refused> {
    let &Operation { id, fingerprint, caller, policy, .. } = operation;
    if policy.retention.is_zero() {
        return Err(Refused::ZeroRetention);
    }
    not_running_here(context, operation)?;
    let place = context.in_progress.take(caller)?;
    if context.memory.is_overdrawn(caller) {
        return Err(Refused::Overloaded);
    }
    context.watchdog.wake();

    let (token, lease) = (Token(rand::random()), context.limits.lease);
    let occupy = || {
        context
            .leases
            .occupy(id, Lease { fingerprint, token, state: LeaseState::Claiming, leftovers: None })
    };
    let label = sealed_label(context, operation);
    let (mut slot, mut has_seen_lapse) = (None, false);
    // A `break` is for a refusal after which the store may hold our claim, which must then be released.
    let refused = loop {
        // The first Claim only learns that a lease has lapsed. The second asks to take over, once the key is
        // in our own table. So an engine never takes over from a run of its own whose renewals failed.
        let take_over = slot.is_some();
        let claim = Claim {
            fingerprint,
            token,
            lease,
            retention: policy.retention,
            take_over,
            caller,
            label: label.clone(),
        };
        let Answer { outcome, sent_at } =
            match context.store.send(&Command { id, action: Action::Claim(claim) }).await {
                Ok(answer) => answer,
                Err(error) if error.may_have_applied() => break Refused::Store(error),
                Err(error) => return Err(Refused::Store(error)),
            };
        context.store.batcher.idle.note_use(sent_at);
        match outcome {
            Outcome::Acquired { .. } if sent_at.elapsed() > context.timing.slowest_claim => {
                break Refused::Store(StoreError::new("it answered when half the lease was over"));
            }
            Outcome::Acquired { takeover } => {
                let Some(lease) = slot.or_else(occupy) else { break Refused::InUse };
                lease.update(|lease| lease.state = LeaseState::Granted(sent_at));
                let hold = Hold { token, lease, _place: place };
                return Ok(Claimed::Owned(Owned { hold, takeover }));
            }
            Outcome::Lapsed { given_up } if policy.at_most_once && (given_up || has_seen_lapse) => {
                return not_running_here(context, operation).and(Err(Refused::OutcomeUnknown));
            }
            Outcome::Lapsed { given_up } if !has_seen_lapse => {
                has_seen_lapse = true;
                if !policy.at_most_once {
                    slot = Some(occupy().ok_or(Refused::InUse)?);
                }
                if !given_up {
                    Box::pin(let_a_live_owner_renew(context, id)).await?;
                }
            }
            Outcome::Replay(sealed) => {
                return replay(context, operation, &sealed).map(Claimed::Replay);
            }
            Outcome::InUse => return Err(Refused::InUse),
            Outcome::Mismatch => return Err(Refused::Mismatch),
            Outcome::Full => return Err(Refused::Full),
            other => break Refused::Store(unexpected(&other)),
        }
    };
    context.withdrawals.add(id, token);
    Err(refused)
}

/// Without a secret, a durable store gets no label: it would hold keys and callers for anyone to read.
fn sealed_label(context: &Context, operation: &Operation) -> Option<Sealed> {
    let Source::Client(label) = &operation.source else { return None };
    let is_private = context.sealer.has_secret() || context.location.is_none();
    is_private.then(|| context.sealer.seal(operation.binding(Purpose::Label), &[label]))
}

/// Answers a duplicate of this engine's own run without troubling the store.
fn not_running_here(context: &Context, operation: &Operation) -> Result<(), Refused> {
    match context.leases.with(operation.id, |lease| lease.fingerprint == operation.fingerprint) {
        None => Ok(()),
        Some(true) => Err(Refused::InUse),
        Some(false) => Err(Refused::Mismatch),
    }
}

/// A replay counts against its caller's memory until the last of it has been sent.
fn replay(context: &Context, operation: &Operation, sealed: &Sealed) -> Result<Bytes, Refused> {
    if sealed.0.len() <= UNCOUNTED_BYTES {
        return open(context, operation, sealed);
    }
    let mut room = context.memory.room(operation.caller);
    if !room.add(sealed.0.len()) {
        return Err(Refused::Overloaded);
    }
    open(context, operation, sealed).map(|result| room.attach_to(result))
}

pub(crate) fn open(
    context: &Context,
    operation: &Operation,
    sealed: &Sealed,
) -> Result<Bytes, Refused> {
    match context.sealer.open(operation.binding(Purpose::Result), sealed) {
        None => Err(Refused::Unreadable),
        Some(result) if result.is_empty() => Err(Refused::NotReplayable),
        Some(result) => Ok(result),
    }
}
