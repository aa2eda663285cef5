//! Turns a handler's response into something to store, and what was stored into a response.
//!
//! `capture` runs in the handler's task: it judges the response, and buffers it if it is to be kept.
//! `replay` runs in the caller's: it turns whatever the engine answered into the response to send.

pub(crate) mod capture;
pub(crate) mod early;
pub(crate) mod replay;
