//! What the SQLite store does beyond the conformance suite.

#![allow(clippy::unwrap_used)]

mod damage;
mod file;
#[cfg(target_os = "linux")]
mod flushing;
mod saving;
mod support;
#[cfg(unix)]
mod tampering;
mod upgrade;
