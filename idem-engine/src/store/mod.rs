//! The way to the store, which `url` opens.
//!
//! A run gives a command to the `client`, which puts it in the queue in `batch`. Whatever has gathered
//! there goes to the store as one call. If the store answers that it is busy, the client sends the
//! command again after a `backoff`. Every call is reported to `health`, which follows outages
//! and keeps the `outage_log`.
//!
//! In the background, `withdraw` takes back failed claims. Unless the engine is `idle`, `purge` deletes
//! expired records and `watch` makes sure that there are calls to report.

pub(crate) mod backoff;
pub(crate) mod batch;
pub(crate) mod client;
pub(crate) mod health;
pub(crate) mod idle;
mod outage_log;
pub(crate) mod purge;
pub(crate) mod url;
pub(crate) mod watch;
pub(crate) mod withdraw;
