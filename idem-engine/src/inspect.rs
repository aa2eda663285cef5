//! An operator's view of one key.

use std::time::SystemTime;

use idem_core::{Action, Command, Outcome, Phase, ScopedKey, StoreError};

use crate::Engine;
use crate::link::unexpected;

/// What the store knows about a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyInfo {
    /// How far its operation has come.
    pub state: KeyState,
    /// When it becomes new again, or `None` if it is kept for ever.
    pub expires_at: Option<SystemTime>,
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

impl Engine {
    /// Looks a key up. `None` means that it is new: never used, released or expired.
    pub async fn inspect(&self, key: &ScopedKey) -> Result<Option<KeyInfo>, StoreError> {
        let outcome = self.send(key, Action::Inspect).await?;
        let Outcome::Seen { record, now } = outcome else { return Err(unexpected(&outcome)) };
        Ok(record.map(|record| {
            let state = match record.phase {
                Phase::Completed(_) => KeyState::Completed,
                Phase::InFlight { .. } if record.is_leased(now) => KeyState::Running,
                Phase::InFlight { .. } => KeyState::Lapsed,
            };
            KeyInfo { state, expires_at: record.expires_at.to_system_time() }
        }))
    }

    /// Deletes a key's record, whatever its state, and says whether there was one. The next request
    /// with that key **runs again**.
    pub async fn forget(&self, key: &ScopedKey) -> Result<bool, StoreError> {
        Ok(self.send(key, Action::Forget).await? == Outcome::Applied)
    }

    async fn send(&self, key: &ScopedKey, action: Action) -> Result<Outcome, StoreError> {
        Ok(self.0.link.send(&Command { id: key.record_id(), action }).await?.outcome)
    }
}
