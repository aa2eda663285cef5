//! Marks a response that idem gave although the store had not yet taken it.
//!
//! That happens only when the store has not answered by the deadline, so the time since the handler returned shows it.

use std::time::Instant;

use axum::http::HeaderValue;
use axum::response::Response;

use crate::bank::UNSAVED;
use crate::control::DEADLINE;

#[derive(Clone)]
struct Returned(Instant);

/// Goes inside idem's layer.
pub(super) async fn note_return(mut response: Response) -> Response {
    response.extensions_mut().insert(Returned(Instant::now()));
    response
}

/// Goes outside it.
pub(super) async fn mark_if_unsaved<B>(mut response: Response<B>) -> Response<B> {
    if response.extensions().get().is_some_and(|Returned(at)| at.elapsed() >= DEADLINE) {
        response.headers_mut().insert(UNSAVED, HeaderValue::from_static("true"));
    }
    response
}
