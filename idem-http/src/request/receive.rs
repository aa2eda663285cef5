//! Reads a request's body, or says why not.

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use http_body::Body as HttpBody;
use idem_engine::{Room, UNCOUNTED_BYTES};
use tokio::time::sleep;

use crate::body::Body;
use crate::config::settings::Settings;
use crate::reading::{Cut, Purpose, Reading};
use crate::refusal::reason::Reason;

pub(super) fn declared_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Gives the body to pass on, and its bytes.
pub(super) async fn receive<B: HttpBody<Data = Bytes>>(
    settings: &Settings,
    headers: &HeaderMap,
    body: B,
    room: impl Fn() -> Room,
) -> Result<(Body<B>, Bytes), Reason> {
    let (limit, promised) = (settings.request_limit, body.size_hint().lower());
    let declared = declared_length(headers).unwrap_or(0).max(promised);
    if declared > limit as u64 {
        return Err(Reason::TooLarge(limit));
    }
    if declared > UNCOUNTED_BYTES as u64 && !room().has_room_for(declared as usize) {
        return Err(Reason::Unavailable);
    }
    // By way of `sleep`, which copes with a duration too long for the clock.
    let deadline = || sleep(settings.request_timeout).deadline();
    let room = || Some(room());
    let reading = Reading { limit, deadline, room, purpose: Purpose::Request };
    let body = Box::pin(Body::buffer(body, reading, |_| ())).await;
    let bytes = match body.whole() {
        // Some servers report a cancelled stream as a clean end.
        Ok(whole) if whole.data.len() as u64 >= promised => whole.data.clone(),
        Ok(_) | Err(Cut::Failed) => return Err(Reason::IncompleteBody),
        Err(Cut::TooLong) => return Err(Reason::TooLarge(limit)),
        Err(Cut::TooSlow) => return Err(Reason::SlowBody),
        Err(Cut::NoRoom) => return Err(Reason::Unavailable),
    };
    Ok((body, bytes))
}
