//! `Sandbox-Delay-Ms` holds a response back, after the handler's work is done and before idem sees it.

use std::future::ready;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::http::Request;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either};
use tower::Service;

use crate::sandbox::setting::setting;

/// A service and not `from_fn`, which would box and clone for the requests that ask for no delay too.
#[derive(Clone)]
pub(crate) struct Delayed<S>(pub(crate) S);

impl<S, B> Service<Request<B>> for Delayed<S>
where
    S: Service<Request<B>, Response = Response, Error: Send + 'static, Future: Send + 'static>,
{
    type Response = Response;
    type Error = S::Error;
    type Future = Either<S::Future, BoxFuture<'static, Result<Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        match setting(request.headers(), "sandbox-delay-ms") {
            Ok(None) => Either::Left(self.0.call(request)),
            Ok(Some(millis)) => {
                let delayed = self.0.call(request).then(async move |response| {
                    tokio::time::sleep(Duration::from_millis(millis)).await;
                    response
                });
                Either::Right(delayed.boxed())
            }
            Err(invalid) => Either::Right(ready(Ok(invalid.into_response())).boxed()),
        }
    }
}
