//! The layer as a tower `Layer`.

use std::any::type_name;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, mem};

use bytes::Bytes;
use futures_util::TryFutureExt;
use futures_util::future::{BoxFuture, Either};
use http::{Request, Response};
use http_body::Body as HttpBody;
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use crate::body::Body;
use crate::layer::IdempotencyLayer;
use crate::layer::admit::{Admission, admit, bypass};
use crate::request::identify::Hints;

/// A tower service inside an [`IdempotencyLayer`]. The inner service gets requests with a [`Body`].
#[derive(Clone, Debug)]
pub struct Idempotency<S> {
    layer: IdempotencyLayer,
    inner: S,
}

impl<S> Layer<S> for IdempotencyLayer {
    type Service = Idempotency<S>;

    /// # Panics
    /// Inside an axum router without the `axum` feature, where requests to different nested routes
    /// would look the same.
    fn layer(&self, inner: S) -> Idempotency<S> {
        assert!(
            cfg!(feature = "axum") || !is_axum_route::<S>(),
            "turn on idem-http's `axum` feature to use it in an axum router"
        );
        Idempotency { layer: self.clone(), inner }
    }
}

#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for Idempotency<S> {
    const NAME: &'static str = S::NAME;
}

impl<S, B, R> Service<Request<B>> for Idempotency<S>
where
    S: Service<Request<Body<B>>, Response = Response<R>> + Clone + Send + 'static,
    S::Error: Send,
    S::Future: Send,
    B: HttpBody<Data = Bytes, Error: Send> + Send + 'static,
    R: HttpBody<Data = Bytes, Error: Send> + Send + 'static,
{
    type Response = Response<Body<R>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, R, S::Error>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, mut request: Request<B>) -> Self::Future {
        let has_header = |name: &_| request.headers().contains_key(name);
        if let Some(attempt) =
            bypass(&self.layer.0, request.method().as_str(), has_header, request.extensions().get())
        {
            request.extensions_mut().insert(attempt);
            return ResponseFuture {
                kind: Kind::Passing { future: self.inner.call(request.map(Body::passing)) },
            };
        }
        // The service that was made ready is the one that must be called.
        let Self { layer, mut inner } = mem::replace(self, self.clone());
        let future = Box::pin(async move {
            // Awaited outside the `match`, so that this future does not also hold the admission.
            let answer = match admit(&layer.0, request, Hints::default()).await {
                Admission::Pass(request) => {
                    Either::Left(inner.call(request).map_ok(|it| it.map(Body::passing)))
                }
                Admission::Keyed(keyed) => {
                    Either::Right(keyed.run(move |request| inner.call(request)))
                }
                Admission::Refused(response) => return Ok(response.map(Body::from)),
            };
            answer.await
        });
        ResponseFuture { kind: Kind::Admitting { future } }
    }
}

pin_project! {
    /// The response of [`Idempotency`].
    pub struct ResponseFuture<F, R: HttpBody, E> {
        #[pin]
        kind: Kind<F, R, E>,
    }
}

pin_project! {
    #[project = KindProjection]
    enum Kind<F, R: HttpBody, E> {
        Passing { #[pin] future: F },
        Admitting { future: BoxFuture<'static, Result<Response<Body<R>>, E>> },
    }
}

impl<F: Future<Output = Result<Response<R>, E>>, R: HttpBody<Data = Bytes>, E> Future
    for ResponseFuture<F, R, E>
{
    type Output = Result<Response<Body<R>>, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        match self.project().kind.project() {
            KindProjection::Passing { future } => {
                future.poll(context).map_ok(|response| response.map(Body::passing))
            }
            KindProjection::Admitting { future } => future.as_mut().poll(context),
        }
    }
}

impl<F, R: HttpBody, E> fmt::Debug for ResponseFuture<F, R, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}

fn is_axum_route<S>() -> bool {
    type_name::<S>().contains("axum::routing::route::Route")
}

#[cfg(test)]
mod tests {
    use super::is_axum_route;

    #[test]
    fn a_route_inside_axum_is_recognised_and_a_whole_router_is_not() {
        assert!(is_axum_route::<tower::util::MapRequest<axum::routing::Route, ()>>());
        assert!(!is_axum_route::<axum::Router>());
    }
}
