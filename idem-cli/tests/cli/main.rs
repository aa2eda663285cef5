//! The `idem` binary, on stores that a server is using.

#![allow(clippy::unwrap_used)]

mod changing;
mod failing;
mod postgres;
mod reading;
mod redis;
mod support;
