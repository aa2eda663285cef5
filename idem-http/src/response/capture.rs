//! Judges a handler's response, and buffers it if it is to be kept.

use std::mem;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::response::Parts;
use http::{Response, StatusCode};
use http_body::Body as HttpBody;
use idem_core::{Disposition, Ending, wire};
use idem_engine::{Attempt, Settlement};

use crate::body::Body;
use crate::config::settings::{Settings, kept_by_default};
use crate::headers::says_to_retry;
use crate::reading::{Purpose, Reading};
use crate::request::route::Routing;
use crate::response::early::Early;
use crate::stream::{self, Writer};
use crate::{grpc, stored};

/// How axum's extractors begin the 422 for a body of the wrong shape. It carries no other mark.
const AXUM_REJECTION: &[u8] = b"Failed to deserialize";
/// These turn a request down only for now, with or without a header that says so.
const TRY_AGAIN: [StatusCode; 2] = [StatusCode::TOO_EARLY, StatusCode::TOO_MANY_REQUESTS];
/// A slow body stops being buffered this long before the run's limit, so that it spends the key and is not a crash.
const BEFORE_THE_LIMIT: Duration = Duration::from_millis(50);

/// A response extension for a handler that passes on another service's answer. A 408 or 5xx that has it
/// frees the key as a plain handler's does, even on an at-most-once route or after a derived key was asked for.
///
/// A run that gets no answer, and so returns no such response, still counts as a crash.
#[derive(Clone, Copy, Debug)]
pub struct Relayed;

/// How a response reaches its first caller.
pub(crate) enum Delivery<B: HttpBody> {
    /// When the run has ended.
    AtTheEnd,
    /// A stream can be sent here as soon as it begins.
    EarlyIfStream(Early<Response<Body<B>>>),
    /// The stream has been sent. It ends when this is dropped, which is after it is stored.
    Streaming(#[expect(dead_code, reason = "it is held to be dropped")] Writer<Box<Body<B>>>),
}

/// Gives the response back, unless `delivery` has taken it as a stream.
pub(crate) async fn capture<B: HttpBody<Data = Bytes>>(
    settings: &Settings,
    attempt: &Attempt,
    routing: Routing,
    response: Response<B>,
    delivery: &mut Delivery<B>,
) -> (Option<Response<Body<B>>>, Settlement) {
    let (mut head, body) = response.into_parts();
    // One that the handler passed on from another service would be untrue here.
    head.headers.remove(wire::REPLAYED_HEADER);

    let needs_body = grpc::is_grpc(&head.headers)
        || may_be_axum_rejection(&head)
        || attempt.disposition(judge(settings, head.status)) == Disposition::Complete;
    let mut writer = if needs_body { delivery.begin_stream(&head) } else { None };
    let body = if needs_body {
        let deadline =
            || attempt.deadline().checked_sub(BEFORE_THE_LIMIT).unwrap_or(attempt.deadline());
        let purpose = if writer.is_some() { Purpose::Stream } else { Purpose::Response };
        let room = || attempt.room();
        let reading = Reading { limit: settings.response_limit, deadline, room, purpose };
        let pass_on = |data: &[u8]| writer.iter_mut().for_each(|writer| writer.write(data));
        Body::buffer(body, reading, pass_on).await
    } else {
        Body::passing(body)
    };

    let status = meant_status(&head, &body);
    let asks_for_retry = status.is_client_error() && says_to_retry(&head.headers);
    let ending = match judge(settings, status) {
        _ if is_routers_own(routing, &head, &body) => Ending::Rejected,
        Ending::Result if asks_for_retry => Ending::of_status(status.as_u16(), false),
        ending => ending,
    };
    let is_relayed = head.extensions.get::<Relayed>().is_some();
    let ending = match ending {
        Ending::Failed if is_relayed || attempt.disposition(ending) == Disposition::Release => {
            Ending::Deferred
        }
        Ending::Rejected if asks_for_retry || TRY_AGAIN.contains(&status) => Ending::Deferred,
        ending => ending,
    };
    let encode = || {
        stored::encode(head.status, &head.headers, body.whole().ok(), &settings.unreplayed_headers)
    };
    let settlement = attempt.settlement(ending, encode);
    let Some(mut writer) = writer else {
        return (Some(Response::from_parts(head, body)), settlement);
    };
    writer.end_with(Box::new(body.unseen()));
    *delivery = Delivery::Streaming(writer);
    (None, settlement)
}

fn judge(settings: &Settings, status: StatusCode) -> Ending {
    // The handler has run, so a rule that panics must not free the key.
    let by_rule = settings
        .keep
        .as_ref()
        .and_then(|rule| catch_unwind(AssertUnwindSafe(|| rule(status))).ok());
    let kept = by_rule.unwrap_or_else(|| kept_by_default(status));
    Ending::of_status(status.as_u16(), kept)
}

impl<B: HttpBody<Data = Bytes>> Delivery<B> {
    /// Sends the head now if the response is a stream, and gives the way to send its body.
    fn begin_stream(&mut self, head: &Parts) -> Option<Writer<Box<Body<B>>>> {
        head.headers.get(CONTENT_TYPE).filter(|value| wire::is_stream(value.as_bytes()))?;
        let Self::EarlyIfStream(caller) = mem::replace(self, Self::AtTheEnd) else { return None };
        let (writer, reader) = stream::channel();
        // The run goes on even if the caller has gone.
        caller.give(Response::from_parts(head.clone(), Body::streaming(reader)));
        Some(writer)
    }
}

/// Whether the response says that no route matched. A newer server may have the route.
fn is_routers_own<B: HttpBody<Data = Bytes>>(
    routing: Routing,
    head: &Parts,
    body: &Body<B>,
) -> bool {
    let is_not_found = head.status == StatusCode::NOT_FOUND;
    match routing {
        Routing::Matched => false,
        _ if grpc::is_unknown_method(&head.headers) => true,
        Routing::Unmatched => is_not_found,
        Routing::Unknown => is_not_found && body.whole().is_ok_and(|whole| whole.data.is_empty()),
    }
}

/// The status that the rule is applied to.
fn meant_status<B: HttpBody<Data = Bytes>>(head: &Parts, body: &Body<B>) -> StatusCode {
    let whole = body.whole().ok();
    if grpc::is_grpc(&head.headers) {
        grpc::status(&head.headers, whole.and_then(|whole| whole.trailers)).unwrap_or(head.status)
    } else if may_be_axum_rejection(head)
        && whole.is_some_and(|whole| whole.data.starts_with(AXUM_REJECTION))
    {
        StatusCode::BAD_REQUEST
    } else {
        head.status
    }
}

fn may_be_axum_rejection(head: &Parts) -> bool {
    head.status == StatusCode::UNPROCESSABLE_ENTITY && has_type(head, "text/plain")
}

fn has_type(head: &Parts, essence: &str) -> bool {
    let start =
        head.headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..essence.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(essence.as_bytes()))
}
