//! Tests against real servers, which `scripts/test` starts.
#![allow(clippy::unwrap_used)]

mod batches;
mod cluster;
mod conformance;
mod outages;
mod proxy;
mod saving;
mod set_up;
mod support;
mod tls;
