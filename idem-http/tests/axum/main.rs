//! The HTTP behaviour, through axum's real router and extractors.

#![allow(clippy::unwrap_used)]

mod exactly_once;
mod finishers;
mod freeing;
mod keys;
mod old_spellings;
mod openapi;
mod overload;
mod refusals;
mod responses;
mod sameness;
mod scope;
mod settings;
mod streams;
mod support;
mod webhooks;
mod wiring;
