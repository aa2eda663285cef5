//! Judges a handler's response, and buffers it if it is to be kept.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::response::Parts;
use http::{Response, StatusCode};
use http_body::Body as HttpBody;
use idem_core::{Disposition, Ending, wire};
use idem_engine::{Attempt, Settlement};

use crate::layer::Settings;
use crate::{Body, grpc, kept_by_default, stored};

/// How axum's extractors begin the 422 for a body of the wrong shape. It carries no other mark.
const AXUM_REJECTION: &[u8] = b"Failed to deserialize";
/// A slow body stops being buffered this long before the run's limit, so that it spends the key and is not a crash.
const BEFORE_THE_LIMIT: Duration = Duration::from_millis(50);

impl Settings {
    pub(crate) async fn capture<B: HttpBody<Data = Bytes>>(
        &self,
        attempt: &Attempt,
        response: Response<B>,
    ) -> (Response<Body<B>>, Settlement) {
        let (mut head, body) = response.into_parts();
        // One that the handler passed on from another service would be untrue here.
        head.headers.remove(wire::REPLAYED_HEADER);

        let needs_body = grpc::is_grpc(&head.headers)
            || may_be_axum_rejection(&head)
            || attempt.disposition(self.ending(head.status)) == Disposition::Complete;
        let body = if needs_body && !has_type(&head, "text/event-stream") {
            Body::buffer(
                body,
                self.response_limit,
                attempt.deadline().checked_sub(BEFORE_THE_LIMIT),
            )
            .await
        } else {
            Body::passing(body)
        };

        let encode = || {
            stored::encode(head.status, &head.headers, body.whole().ok(), &self.unreplayed_headers)
        };
        let settlement = attempt.settlement(self.ending(meant_status(&head, &body)), encode);
        (Response::from_parts(head, body), settlement)
    }

    fn ending(&self, status: StatusCode) -> Ending {
        // The handler has run, so a rule that panics must not free the key.
        let by_rule = self
            .keep
            .as_ref()
            .and_then(|rule| catch_unwind(AssertUnwindSafe(|| rule(status))).ok());
        let kept = by_rule.unwrap_or_else(|| kept_by_default(status));
        Ending::of_status(status.as_u16(), kept)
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
