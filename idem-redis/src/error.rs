//! Errors that are fit to log.

use std::fmt::Display;
use std::time::{Duration, Instant};

use idem_core::{RecordId, StoreError};
use parking_lot::Mutex;

const FAILED: &str = "a call to the Redis store failed: ";

/// The call may have taken effect.
pub(crate) fn failed(reason: impl Display) -> StoreError {
    StoreError::new(format!("{FAILED}{reason}"))
}

pub(crate) fn refused(reason: impl Display) -> StoreError {
    failed(reason).with_nothing_applied()
}

pub(crate) fn reason_of(error: &StoreError) -> String {
    error.to_string().trim_start_matches(FAILED).into()
}

pub(crate) fn cannot_open(reason: impl Display) -> StoreError {
    StoreError::new(format!("cannot open the Redis store: {reason}"))
}

pub(crate) fn malformed() -> StoreError {
    failed("its reply is malformed; check that the server is Redis 7.0 or later, or Valkey")
}

pub(crate) fn damaged(id: &RecordId) -> StoreError {
    refused(format!(
        "the record with the id {} is damaged; restore it, or remove its member from its sorted set",
        hex::encode(id.0)
    ))
}

/// Spaces out a line that would otherwise fill the log.
#[derive(Debug, Default)]
pub(crate) struct OnceAMinute(Mutex<Option<Instant>>);

impl OnceAMinute {
    pub(crate) fn is_due(&self) -> bool {
        let mut last = self.0.lock();
        let is_due = last.is_none_or(|last| last.elapsed() >= Duration::from_secs(60));
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }
}
