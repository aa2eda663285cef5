//! poem, on the neutral entry point: `cargo run -p idem-frameworks --features poem --example poem`

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::BodyExt;
use http_body_util::combinators::BoxBody;
use idem_frameworks::{Account, Shop, address, drain, interrupted};
use idem_http::{Admission, Attempt, Body, Caller, Engine, IdempotencyLayer};
use poem::http::StatusCode;
use poem::listener::TcpListener;
use poem::web::{Data, Path};
use poem::{
    Endpoint, EndpointExt, IntoResponse, PathPattern, Request, Response, ResponseParts, Result,
    Route, Server, handler, post,
};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let engine = Engine::builder().connect("memory:").await?;
    let caller = Caller::extension(|account: &Account| ("account", account.id));
    let app = app(IdempotencyLayer::new(engine.clone(), caller), Shop::numbering());

    let server = Server::new(TcpListener::bind(address()?));
    server.run_with_graceful_shutdown(app, interrupted(), None).await?;
    drain(&engine).await;
    Ok(())
}

pub(crate) fn app(layer: IdempotencyLayer, shop: Shop) -> impl Endpoint {
    // Wrap each route's endpoint: outside a `Route`, the template is not yet known.
    let refunds = || {
        let layer = layer.clone();
        post(refund).around(move |next, request| idempotent(layer.clone(), next, request))
    };
    let api =
        || Route::new().at("/payments/:id/refunds", refunds()).at("/orders/:id/refunds", refunds());
    Route::new().nest("/v1", api()).nest("/v2", api()).data(shop).before(authenticate)
}

async fn authenticate(mut request: Request) -> Result<Request> {
    let account = Account::authenticate(request.header("authorization"));
    request.set_data(account.ok_or(StatusCode::UNAUTHORIZED)?);
    Ok(request)
}

#[handler]
async fn refund(
    Data(shop): Data<&Shop>,
    Data(attempt): Data<&Attempt>,
    Path(id): Path<String>,
    body: Bytes,
) -> Result<Response> {
    let reply = shop.refund(attempt.clone(), id, body).await?;
    Ok(respond(http::Response::from(reply).map(Streamed::from)))
}

type Streamed = Body<BoxBody<Bytes, io::Error>>;

/// The glue. poem drops a handler whose client has gone, so it must be `run`, in a task of its own.
async fn idempotent(
    layer: IdempotencyLayer,
    next: Arc<impl Endpoint + 'static>,
    mut request: Request,
) -> Result<Response> {
    let template = request.data::<PathPattern>().map(|pattern| Arc::clone(&pattern.0));
    let mut neutral = http::Request::new(BoxBody::from(request.take_body()));
    *neutral.method_mut() = request.method().clone();
    *neutral.uri_mut() = request.original_uri().clone();
    *neutral.headers_mut() = request.headers().clone();
    *neutral.extensions_mut() = std::mem::take(request.extensions_mut());

    let refill = move |neutral: http::Request<Streamed>| {
        let (head, body) = neutral.into_parts();
        *request.extensions_mut() = head.extensions;
        request.set_body(body.boxed());
        request
    };
    match layer.admit(neutral, template.as_deref()).await {
        Admission::Pass(neutral) => {
            next.call(refill(neutral)).await.map(IntoResponse::into_response)
        }
        Admission::Refused(refusal) => Ok(respond(refusal.map(Streamed::from))),
        Admission::Keyed(keyed) => {
            // An error becomes a response here, so that a 404 can be kept. `catch_error` belongs inside.
            let handler = async move |neutral| {
                Ok::<_, Infallible>(http::Response::from(next.get_response(refill(neutral)).await))
            };
            let Ok(response) = keyed.run(handler).await;
            Ok(respond(response))
        }
    }
}

/// poem's own conversion forgets the body's length.
fn respond(response: http::Response<Streamed>) -> Response {
    let (http::response::Parts { status, version, headers, extensions, .. }, body) =
        response.into_parts();
    Response::from_parts(
        ResponseParts { status, version, headers, extensions },
        body.boxed().into(),
    )
}
