//! An engine's settings, and its start on a store.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use idem_core::Store;
use tokio::runtime::Handle;

use super::Engine;
use crate::config::{LONGEST, Limits, StartError};
use crate::run::context::Context;
use crate::seal::Sealer;
use crate::store::url::StoreUrl;

impl Engine {
    /// Begins with the default settings.
    pub fn builder() -> EngineBuilder {
        EngineBuilder {
            sealer: Sealer::default(),
            has_invalid_secret: false,
            limits: Limits::default(),
        }
    }
}

/// Configures an [`Engine`]. Finish with [`connect`](Self::connect) or [`store`](Self::store).
#[must_use]
pub struct EngineBuilder {
    sealer: Sealer,
    has_invalid_secret: bool,
    pub(crate) limits: Limits,
}

impl EngineBuilder {
    /// Seals stored results with a secret of 64 hex digits. A durable store needs one.
    ///
    /// To rotate, give several, newest first, separated by commas or in further calls. The first seals,
    /// and any of them opens.
    pub fn secret(mut self, secrets: impl AsRef<str>) -> Self {
        self.has_invalid_secret |= self.sealer.add_secrets(secrets.as_ref()).is_none();
        self
    }

    /// Accepts unsealed results. With no secret, results are stored unsealed. With one, new results are
    /// sealed and those stored unsealed still replay.
    pub fn plaintext(mut self) -> Self {
        self.sealer.opens_plaintext = true;
        self
    }

    /// How long a dead owner blocks its key. A live one renews it. The default is 60 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.limits.lease = lease.min(LONGEST);
        self
    }

    /// How long the store has to answer a command. The default is 5 seconds.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.limits.deadline = deadline.min(LONGEST);
        self
    }

    /// How long a run may take before it is dropped and counts as a crash. The default is 10 minutes.
    pub fn max_run(mut self, max_run: Duration) -> Self {
        self.limits.max_run = max_run.min(LONGEST);
        self
    }

    /// How many operations may be in progress before more are refused. As many again may be waiting for
    /// another's result. The default is 10,000.
    ///
    /// One caller can take four fifths of the places that the others leave.
    pub fn max_in_progress(mut self, operations: u32) -> Self {
        self.limits.max_in_progress = operations;
        self
    }

    /// How many bytes may be held for requests being read, responses being stored and replays being
    /// sent. The default is 512 MiB.
    ///
    /// Past it, requests and replays are refused, and a response that is still being made waits. One
    /// caller can take four fifths of what the others leave.
    pub fn max_memory(mut self, bytes: u64) -> Self {
        self.limits.max_memory = bytes;
        self
    }

    /// How long an operation stays interrupted before its [finisher](Engine::finisher) runs. The pause
    /// doubles after each failure, up to an hour. The default is 60 seconds.
    pub fn finish_after(mut self, pause: Duration) -> Self {
        self.limits.finish_after = pause.min(LONGEST);
        self
    }

    /// How often a finisher is run before the operation is left to an operator. The default is 12, which
    /// takes about seven hours.
    pub fn finisher_tries(mut self, tries: u32) -> Self {
        self.limits.finisher_tries = tries;
        self
    }

    /// Starts on the store that `url` names: `memory:`, `memory:?capacity=4GiB`, `sqlite:PATH` (feature
    /// `sqlite`), `postgres://…` (feature `postgres`) or `redis://…` (feature `redis`).
    pub async fn connect(self, url: impl AsRef<str>) -> Result<Engine, StartError> {
        let url = StoreUrl::parse(url.as_ref())?;
        let builder = self.checked(url.is_durable())?;
        builder.start(url.open().await?)
    }

    /// Starts on a store that is already open. Its background work runs on the current Tokio runtime.
    pub fn store(self, store: impl Store) -> Result<Engine, StartError> {
        self.start(Arc::new(store))
    }

    fn start(self, store: Arc<dyn Store>) -> Result<Engine, StartError> {
        let durable = store.profile().durable.is_some();
        let Self { mut sealer, limits, .. } = self.checked(durable)?;
        sealer.opens_plaintext |= !sealer.has_secret();
        let runtime = Handle::try_current().map_err(|_| StartError::NoRuntime)?;
        Context::start(store, sealer, limits, runtime)
            .map(|context| Engine(context, Arc::default()))
            .map_err(StartError::NoThread)
    }

    fn checked(self, durable: bool) -> Result<Self, StartError> {
        self.limits.check()?;
        if self.has_invalid_secret {
            Err(StartError::InvalidSecret)
        } else if durable && !self.sealer.has_secret() && !self.sealer.opens_plaintext {
            Err(StartError::MissingSecret)
        } else {
            Ok(self)
        }
    }
}

impl fmt::Debug for EngineBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EngineBuilder").field("limits", &self.limits).finish_non_exhaustive()
    }
}
