//! An owner whose lease lapsed counts as dead only if the store was taking writes, so that it could have renewed.

use idem_core::{Action, Command, Outcome, RecordId, Rewrite, Swap};
use tokio::time::sleep;

use crate::operation::Refused;
use crate::run::context::Context;
use crate::store::health::StoreHistory;

/// Sees the store take a write, and waits a moment. Gives *in use* if the store may lately have been away.
pub(super) async fn let_a_live_owner_renew(context: &Context, id: RecordId) -> Result<(), Refused> {
    let health = &context.store.batcher.health;
    context.store.probe().await.map_err(Refused::Store)?;
    let history = health.history();
    if history != StoreHistory::LongHealthy {
        require_lapse_noted_earlier(context, id, history).await?;
    }
    sleep(context.timing.second_look).await;
    match (history, health.history()) {
        (_, StoreHistory::LongHealthy) | (StoreHistory::InDoubt, StoreHistory::InDoubt) => Ok(()),
        _ => Err(Refused::InUse),
    }
}

/// Gives *in use* unless another retry noted this lapse at least half a lease ago. Notes it if none has.
///
/// The note is in the record, because retries may be hours apart and each meet a server that is in doubt.
async fn require_lapse_noted_earlier(
    context: &Context,
    id: RecordId,
    history: StoreHistory,
) -> Result<(), Refused> {
    let send =
        async |action| context.store.send(&Command { id, action }).await.map_err(Refused::Store);
    let Outcome::Seen { record: Some(seen), now } = send(Action::Inspect).await?.outcome else {
        return Err(Refused::InUse);
    };
    if seen.response().is_some() || seen.is_given_up() {
        return Ok(());
    }
    match seen.found_silent_at().filter(|_| history == StoreHistory::InDoubt) {
        Some(found_at) if found_at.after(context.timing.after_outage) <= now => return Ok(()),
        None if !seen.is_leased(now) => {
            let record = seen.clone().found_silent(now);
            let to = Some(Rewrite { record, keeps_journal: true, entries: Vec::new() });
            send(Action::Swap(Box::new(Swap { seen: Some(seen), to }))).await?;
        }
        _ => {}
    }
    Err(Refused::InUse)
}
