//! Looks at one key, or forgets it, without running anything.

use std::time::SystemTime;

use idem_core::{
    Action, Command, Outcome, Phase, Record, RecordId, ScopedKey, StoreError, Swap, Timestamp,
    Token,
};
use tokio::time::timeout;

use crate::operation::{Refused, tag_of};
use crate::run::context::Context;
use crate::store::client::{StoreClient, unexpected};
use crate::timeout::silent_for;

/// What the store knows about a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyInfo {
    /// How far its operation has come.
    pub state: KeyState,
    /// When it becomes new again, or `None` if it is kept for ever.
    pub expires_at: Option<SystemTime>,
    id: RecordId,
    /// With the state, these tell whether the record has changed.
    owner: Token,
    lease_until: Option<Timestamp>,
}

/// How far a key's operation has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyState {
    /// An owner holds a live lease.
    Running,
    /// A run ended with no result and may have had its effect. The next request takes over or, if the
    /// operation is at-most-once, is told that the outcome is unknown.
    Lapsed,
    /// A result is stored.
    Completed,
}

pub(crate) async fn inspect(
    store: &StoreClient,
    id: RecordId,
) -> Result<Option<(KeyInfo, Record)>, StoreError> {
    let outcome = send(store, id, Action::Inspect).await?;
    let Outcome::Seen { record, now } = outcome else { return Err(unexpected(&outcome)) };
    Ok(record.map(|record| {
        let (state, lease_until) = match record.phase {
            Phase::Completed(_) => (KeyState::Completed, None),
            Phase::InFlight { lease_until, .. } if record.is_leased(now) => {
                (KeyState::Running, Some(lease_until))
            }
            Phase::InFlight { lease_until, .. } => (KeyState::Lapsed, Some(lease_until)),
        };
        let expires_at = record.expires_at.to_system_time();
        (KeyInfo { state, expires_at, id, owner: record.owner, lease_until }, record)
    }))
}

pub(crate) async fn has_record(context: &Context, key: &ScopedKey) -> Result<bool, Refused> {
    let _place = context.in_progress.take(tag_of(key.caller()))?;
    let look_up = async {
        let _turn = context.look_ups.acquire().await;
        context.store.has_record(key.record_id()).await
    };
    let deadline = context.limits.deadline;
    let found = timeout(deadline, look_up).await.unwrap_or_else(|_| Err(silent_for(deadline)));
    found.map_err(Refused::Store)
}

pub(crate) async fn forget(store: &StoreClient, key: &ScopedKey) -> Result<bool, StoreError> {
    Ok(send(store, key.record_id(), Action::Forget).await? == Outcome::Applied)
}

pub(crate) async fn forget_if_unchanged(
    store: &StoreClient,
    seen: KeyInfo,
) -> Result<bool, StoreError> {
    let Some((_, record)) = inspect(store, seen.id).await?.filter(|(info, _)| *info == seen) else {
        return Ok(false);
    };
    let delete = Action::Swap(Box::new(Swap { seen: Some(record), to: None }));
    Ok(send(store, seen.id, delete).await? == Outcome::Applied)
}

async fn send(store: &StoreClient, id: RecordId, action: Action) -> Result<Outcome, StoreError> {
    Ok(store.send(&Command { id, action }).await?.outcome)
}
