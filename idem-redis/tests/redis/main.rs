//! The Redis store against real servers, which each test starts for itself with `scripts/redis`.
#![allow(clippy::unwrap_used)]

mod cluster;
mod conformance;
mod failover;
mod format;
mod opening;
mod outages;
mod safety;
mod shards;
mod support;
