//! Turns the engine's answer into a response: the handler's own, a replay or a refusal.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::Either;
use http::{HeaderValue, Response, StatusCode};
use http_body::Body as HttpBody;
use idem_core::{Key, wire};
use idem_engine::{Execution, Refused};

use crate::body::Body;
use crate::config::settings::Settings;
use crate::grpc;
use crate::headers::is_per_exchange;
use crate::refusal::reason::Reason;
use crate::refusal::render::RefusalHeaders;
use crate::response::capture::Delivery;
use crate::response::early::Early;
use crate::stored::{self, Stored};

pub(crate) type Handled<R, E> = Result<Response<Body<R>>, E>;

/// What a run leaves for its caller.
pub(crate) struct Ran<R: HttpBody, E> {
    /// `None` if the response has already gone out as a stream.
    pub(crate) handled: Option<Handled<R, E>>,
    /// Kept until the key is settled, so that a caller who sees a stream end can at once replay it.
    pub(crate) _delivery: Delivery<R>,
}

type Executed<R, E> = Result<Execution<Box<Ran<R, E>>>, Refused>;

/// The half of a keyed request that stays with its caller while the handler runs.
pub(crate) struct Responder {
    pub(crate) settings: Arc<Settings>,
    pub(crate) refusal_headers: RefusalHeaders,
    pub(crate) key: Key,
}

impl Responder {
    /// Gives a stream as soon as it begins, and leaves its run to go on in its own task.
    pub(crate) async fn stream_or_answer<R: HttpBody<Data = Bytes>, E>(
        self,
        stream: Early<Response<Body<R>>>,
        mut execution: impl Future<Output = Executed<R, E>> + Unpin,
    ) -> Handled<R, E> {
        let first = poll_fn(|context| {
            let executed = execution.poll_unpin(context);
            // Looked at second, so that a stream is never missed when its run has already ended.
            match stream.poll_take(context) {
                Poll::Ready(stream) => Poll::Ready(Either::Left(stream)),
                Poll::Pending => executed.map(Either::Right),
            }
        });
        match first.await {
            Either::Left(stream) => Ok(stream),
            Either::Right(executed) => self.answer(executed),
        }
    }

    pub(crate) fn answer<R: HttpBody<Data = Bytes>, E>(
        self,
        executed: Executed<R, E>,
    ) -> Handled<R, E> {
        let settings = &self.settings;
        let reason = match executed {
            Ok(Execution::Ran(ran)) => match ran.handled {
                Some(handled) => return handled,
                None => Reason::Unavailable,
            },
            Ok(Execution::Saved { value, stored }) => match (restore(stored), value.handled) {
                (Ok(saved), Some(Ok(returned))) => {
                    return Ok(self.with_exchange_of(returned, saved));
                }
                (Ok(saved), _) => return Ok(saved),
                // One that was too long to store still reaches this caller.
                (Err(_), Some(handled)) => return handled,
                (Err(reason), None) => reason,
            },
            Ok(Execution::Replayed(stored)) => match restore(stored).and_then(|it| self.replay(it))
            {
                Ok(replay) => return Ok(replay),
                Err(reason) => reason,
            },
            Err(Refused::InUse) => Reason::InUse,
            Err(Refused::Mismatch) => Reason::Mismatch,
            Err(Refused::OutcomeUnknown) => Reason::OutcomeUnknown,
            Err(Refused::Stopped) if settings.policy.at_most_once => Reason::OutcomeUnknown,
            // The handler said that its effect took place, and then gave no response.
            Err(Refused::NotReplayable) => Reason::NotReplayable(StatusCode::INTERNAL_SERVER_ERROR),
            Err(_) => Reason::Unavailable,
        };
        Ok(self.refusal_headers.refuse(&settings.dialect, reason, Some(self.key)).map(Body::from))
    }

    /// Gives `saved` the cookies and the like of the response that the handler `returned` after saving it.
    fn with_exchange_of<B>(&self, returned: Response<B>, mut saved: Response<B>) -> Response<B> {
        let (returned, unreplayed) = (returned.into_parts().0, &self.settings.unreplayed_headers);
        let headers = &returned.headers;
        let own = headers.iter().filter(|(name, _)| is_per_exchange(name, headers, unreplayed));
        saved.headers_mut().extend(own.map(|(name, value)| (name.clone(), value.clone())));
        *saved.extensions_mut() = returned.extensions;
        saved
    }

    fn replay<B>(&self, mut stored: Response<B>) -> Result<Response<B>, Reason> {
        let status = stored.status();
        let headers = stored.headers_mut();
        if grpc::status(headers, None).unwrap_or(status).as_u16() >= 400 {
            self.settings.dialect.mark_final(headers);
        }
        let marked = headers.try_insert(wire::REPLAYED_HEADER, HeaderValue::from_static("true"));
        marked.map(|_| stored).map_err(|_| Reason::NotReplayable(status))
    }
}

fn restore<R: HttpBody<Data = Bytes>>(stored: Bytes) -> Result<Response<Body<R>>, Reason> {
    match stored::decode(stored) {
        Some(Stored::Response { status, headers, trailers, body }) => {
            let mut response = Response::new(Body::complete(body, trailers));
            (*response.status_mut(), *response.headers_mut()) = (status, headers);
            Ok(response)
        }
        Some(Stored::Spent(status)) => Err(Reason::NotReplayable(status)),
        None => {
            tracing::error!(
                "a stored response is in a format that this version of idem cannot read"
            );
            Err(Reason::Unavailable)
        }
    }
}
