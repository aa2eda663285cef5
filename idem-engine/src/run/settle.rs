//! Tells the store how a run ended, for as long as that takes.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt;
use idem_core::{Action, Command, Outcome, Record, Sealed, Token};
use tokio::time::{Instant, timeout_at};

use crate::admission::Place;
use crate::lease::table::Lease;
use crate::memory::{SaveTurn, UNCOUNTED_BYTES};
use crate::operation::{Operation, Settlement};
use crate::run::context::Context;
use crate::run::leftovers;
use crate::seal::Purpose;
use crate::slots::Slot;
use crate::store::backoff::Backoff;
use crate::telemetry;

/// A key that this engine holds. Dropping it gives its place back and stops the renewals.
pub(crate) struct Hold {
    pub(crate) token: Token,
    pub(crate) lease: Slot<Lease>,
    pub(crate) _place: Place,
}

/// What settling found that overrules the run's own answer.
pub(crate) enum Overruled {
    /// The run saved this in its own transaction.
    OwnSave(Sealed),
    /// Another run stored this.
    OtherResult(Sealed),
    /// Another run has the key and no result yet.
    OtherOwner,
}

/// Returns once the store has acknowledged, or at the deadline while the attempts go on.
///
/// With `must_resume`, a key that would be freed stays bound to its request instead, which may run again.
pub(crate) async fn settle(
    context: &Arc<Context>,
    operation: &Operation,
    hold: Hold,
    settlement: Settlement,
    must_resume: bool,
) -> Option<Overruled> {
    let deadline = Instant::now() + context.limits.deadline;
    let leftovers = match settlement {
        Settlement::Complete(_) => None,
        // The record goes, and its journal and its finisher with it.
        Settlement::Release if !must_resume => None,
        _ => hold.lease.update(|lease| lease.leftovers.take()).flatten(),
    };
    let mut settling = Settling { hold, settlement, must_resume, ready: None };
    let has_result = matches!(settling.settlement, Settlement::Complete(_));
    if leftovers.is_none()
        && settling.get_ready(context, operation).now_or_never().is_some()
        && let Some(found) = settling.try_once(context, operation, false).await
    {
        return found;
    }
    // The hold, and so the renewals and the place in a drain, last until the store acknowledges.
    let (runtime, context) = (&context.runtime, Arc::clone(context));
    let (id, operation) = (operation.id, Box::new(operation.clone()));
    let in_background = runtime.spawn(async move {
        if let Some(leftovers) = leftovers {
            leftovers::write(&context, &operation, settling.hold.token, &leftovers).await;
        }
        let mut backoff = Backoff::new(id, 10, 500);
        loop {
            match settling.try_once(&context, &operation, true).await {
                Some(found) => return found,
                None => backoff.pause().await,
            }
        }
    });
    let found = timeout_at(deadline, in_background).await.ok().and_then(Result::ok);
    if found.is_none() && has_result {
        telemetry::save_failed(id);
    }
    found.flatten()
}

struct Settling {
    hold: Hold,
    settlement: Settlement,
    must_resume: bool,
    /// The command for the settlement, with the room that its sealed response takes.
    ready: Option<(Command, Option<SaveTurn>)>,
}

impl Settling {
    async fn get_ready(&mut self, context: &Context, operation: &Operation) -> &Command {
        let (token, keep_for) = (self.hold.token, operation.keep_for(context.limits.lease));
        let command = |action| Command { id: operation.id, action };
        let ready = match (self.ready.take(), &self.settlement) {
            (Some(ready), _) => ready,
            (None, Settlement::Complete(parts)) => {
                let turn = match parts.iter().map(Bytes::len).sum() {
                    ..=UNCOUNTED_BYTES => None,
                    bytes => Box::pin(context.memory.turn_to_save(bytes)).await,
                };
                let response = context.sealer.seal(operation.binding(Purpose::Result), parts);
                (command(Action::Complete { token, response, keep_for }), turn)
            }
            (None, Settlement::Release) if !self.must_resume => {
                (command(Action::Release { token }), None)
            }
            (None, settlement) => {
                let is_cleared =
                    operation.policy.at_most_once && matches!(settlement, Settlement::Release);
                (command(Action::Lapse { token, keep_for, is_cleared }), None)
            }
        };
        &self.ready.insert(ready).0
    }

    /// `None` if the store has not acknowledged.
    async fn try_once(
        &mut self,
        context: &Context,
        operation: &Operation,
        patiently: bool,
    ) -> Option<Option<Overruled>> {
        let Operation { id, fingerprint, .. } = *operation;
        let (store, command) = (&context.store, self.get_ready(context, operation).await);
        let answer =
            if patiently { store.send_patiently(command).await } else { store.send(command).await };
        let sent = match &command.action {
            Action::Complete { response, .. } => Some(response),
            _ => None,
        };
        match answer.ok()?.outcome {
            Outcome::Applied => Some(None),
            Outcome::Unchanged(record) => {
                let stored = record.as_ref().and_then(Record::response);
                Some(stored.filter(|_| stored != sent).cloned().map(Overruled::OwnSave))
            }
            Outcome::Lost(record) => {
                telemetry::lease_lost(id);
                // After expiry or Forget the record may be another request's, which has no bearing on this one.
                Some(record.filter(|record| record.fingerprint == fingerprint).map(|record| {
                    record.response().cloned().map_or(Overruled::OtherOwner, Overruled::OtherResult)
                }))
            }
            Outcome::Full if matches!(&self.settlement, Settlement::Complete(parts) if !parts.is_empty()) =>
            {
                telemetry::no_room_for_result(id);
                (self.settlement, self.ready) = (Settlement::Complete(Vec::new()), None);
                None
            }
            _ => None,
        }
    }
}
