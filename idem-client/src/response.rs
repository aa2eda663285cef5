//! What a response says about its call.

use idem_core::{Key, wire};
use reqwest::Response;

use crate::{CallError, verdict};

/// The response extension that holds the call's key.
#[derive(Clone)]
pub(crate) struct SentKey(pub(crate) Key);

/// Methods for a response that came through [`Idempotency`](crate::Idempotency).
pub trait ResponseExt: Sized {
    /// The key that the call was sent with. A safe method has none.
    fn idempotency_key(&self) -> Option<&Key>;

    /// Whether the server sent a stored response, and did not run the request for this attempt.
    fn is_replay(&self) -> bool;

    /// Turns a 4xx or 5xx into an error that holds the key, which `error_for_status` would lose.
    fn error_for_status_with_key(self) -> crate::Result<Self>;
}

impl ResponseExt for Response {
    fn idempotency_key(&self) -> Option<&Key> {
        self.extensions().get().map(|SentKey(key)| key)
    }

    fn is_replay(&self) -> bool {
        verdict::flag(self.headers(), wire::REPLAYED_HEADER) == Some(true)
    }

    fn error_for_status_with_key(self) -> crate::Result<Self> {
        let key = self.idempotency_key().cloned();
        self.error_for_status().map_err(|error| CallError::new(key, error.into()).into())
    }
}
