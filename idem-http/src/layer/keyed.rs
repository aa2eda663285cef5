//! Runs a keyed request's handler through the engine.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body as HttpBody;
use idem_core::Ending;
use idem_engine::{Operation, Settlement};

use crate::attempt::Attempt;
use crate::body::Body;
use crate::config::settings::Settings;
use crate::refusal::render::RefusalHeaders;
use crate::request::identify::Identified;
use crate::request::route::Routing;
use crate::response::capture::{Delivery, capture};
use crate::response::early::Early;
use crate::response::replay::{Handled, Ran, Responder};

/// A request with a key, ready to be run at most once. See [`admit`](crate::IdempotencyLayer::admit).
#[must_use = "call `run` with the handler"]
pub struct Keyed<B: HttpBody>(Box<Work<B>>, Responder);

impl<B: HttpBody<Data = Bytes>> Keyed<B> {
    pub(crate) fn new(
        settings: &Arc<Settings>,
        Identified { operation, key, routing }: Identified,
        request: Request<Body<B>>,
    ) -> Self {
        let responder = Responder {
            settings: Arc::clone(settings),
            refusal_headers: RefusalHeaders::of(request.headers()),
            key,
        };
        // Boxed, because every future on the way to the handler would otherwise hold its own copy.
        Self(
            Box::new(Work { settings: Arc::clone(settings), operation, routing, request }),
            responder,
        )
    }

    /// Gives the handler's response, a replay or a refusal. The handler runs in a task of its own, so it
    /// finishes and is saved even if this future is dropped. An `Err` counts as a server error.
    pub async fn run<R, E, F>(
        self,
        handler: impl FnOnce(Request<Body<B>>) -> F + Send + 'static,
    ) -> Handled<R, E>
    where
        B: HttpBody<Error: Send> + Send + 'static,
        R: HttpBody<Data = Bytes, Error: Send> + Send + 'static,
        E: Send + 'static,
        F: Future<Output = Result<Response<R>, E>> + Send + 'static,
    {
        let Self(work, responder) = self;
        let ([early, stream], engine) = (Early::pair(), responder.settings.engine.clone());
        let operation = work.operation.clone();
        let perform = |run| work.perform(run, handler, Delivery::EarlyIfStream(early));
        // Boxed, to keep each of a request's futures under 1 kB, where allocators are much faster.
        responder.stream_or_answer(stream, Box::pin(engine.execute(operation, perform))).await
    }

    /// [`run`](Self::run) for a handler that is not `Send`. It must be called inside a `LocalSet`.
    pub async fn run_local<R, E, F>(
        self,
        handler: impl FnOnce(Request<Body<B>>) -> F + 'static,
    ) -> Handled<R, E>
    where
        B: 'static,
        R: HttpBody<Data = Bytes> + 'static,
        E: 'static,
        F: Future<Output = Result<Response<R>, E>> + 'static,
    {
        let Self(work, responder) = self;
        let ([early, stream], engine) = (Early::pair(), responder.settings.engine.clone());
        let operation = work.operation.clone();
        let perform = |run| work.perform(run, handler, Delivery::EarlyIfStream(early));
        responder.stream_or_answer(stream, Box::pin(engine.execute_local(operation, perform))).await
    }

    /// [`run`](Self::run) for a handler that borrows. It has no task of its own, so dropping this future
    /// counts as a crash: use it only in a framework that finishes a request whose client has gone.
    /// For the same reason, a stream is held back until it ends.
    pub async fn run_in_place<R, E, F>(
        self,
        handler: impl FnOnce(Request<Body<B>>) -> F,
    ) -> Handled<R, E>
    where
        R: HttpBody<Data = Bytes>,
        F: Future<Output = Result<Response<R>, E>>,
    {
        let Self(work, responder) = self;
        let execution = responder
            .settings
            .engine
            .execute_in_place(work.operation.clone(), |run| {
                work.perform(run, handler, Delivery::AtTheEnd)
            })
            .await;
        responder.answer(execution)
    }
}

/// The half of a keyed request that goes to the handler's task.
struct Work<B: HttpBody> {
    settings: Arc<Settings>,
    operation: Operation,
    routing: Routing,
    request: Request<Body<B>>,
}

impl<B: HttpBody> Work<B> {
    async fn perform<R: HttpBody<Data = Bytes>, E, F: Future<Output = Result<Response<R>, E>>>(
        mut self: Box<Self>,
        run: idem_engine::Attempt,
        handler: impl FnOnce(Request<Body<B>>) -> F,
        mut delivery: Delivery<R>,
    ) -> (Box<Ran<R, E>>, Settlement) {
        let attempt = Attempt { run: run.clone(), settings: Some(Arc::clone(&self.settings)) };
        self.request.extensions_mut().insert(attempt);
        let (handled, settlement) = match handler(self.request).await {
            Ok(response) => {
                let capture = capture(&self.settings, &run, self.routing, response, &mut delivery);
                let (response, settlement) = Box::pin(capture).await;
                (response.map(Ok), settlement)
            }
            Err(error) => (Some(Err(error)), run.settlement(Ending::Failed, Vec::new)),
        };
        (Box::new(Ran { handled, _delivery: delivery }), settlement)
    }
}

impl<B: HttpBody> fmt::Debug for Keyed<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyed").field("operation", &self.0.operation).finish_non_exhaustive()
    }
}
