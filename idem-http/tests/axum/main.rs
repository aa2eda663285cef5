//! The HTTP behaviour, through axum's real router and extractors.

#![allow(clippy::unwrap_used)]

mod exactly_once;
mod keys;
mod refusals;
mod responses;
mod sameness;
mod scope;
mod support;
mod wiring;
