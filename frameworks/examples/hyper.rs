//! Plain hyper, with the `tower` feature of idem-http: `cargo run -p idem-frameworks --example hyper`
//!
//! There is no router, so a key is scoped to the path. The accept loop is in `src/hyper_server.rs`.

use std::convert::Infallible;
use std::io;

use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::{Method, Request, Response, StatusCode};
use idem_frameworks::{Account, Outcome, Shop, address, drain, hyper_server, interrupted};
use idem_http::{Attempt, Body, Caller, Engine, IdempotencyLayer};
use tokio::net::TcpListener;
use tower::ServiceBuilder;
use tower_http::validate_request::ValidateRequestHeaderLayer;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let engine = Engine::builder().connect("memory:").await?;
    let caller = Caller::extension(|account: &Account| ("account", account.id));
    let layer = IdempotencyLayer::new(engine.clone(), caller);

    let listener = TcpListener::bind(address()?).await?;
    tokio::select! {
        served = serve(listener, layer, Shop::numbering()) => served?,
        () = interrupted() => {}
    }
    drain(&engine).await;
    Ok(())
}

pub(crate) async fn serve(
    listener: TcpListener,
    layer: IdempotencyLayer,
    shop: Shop,
) -> io::Result<()> {
    // The layer that is added first runs first.
    let service = ServiceBuilder::new()
        .layer(ValidateRequestHeaderLayer::custom(hyper_server::authenticate))
        .layer(layer)
        .service_fn(move |request| respond(shop.clone(), request));
    hyper_server::serve(listener, service).await
}

async fn respond(
    shop: Shop,
    request: Request<Body<Incoming>>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let outcome = refund(shop, request).await;
    Ok(outcome.map_or_else(hyper_server::empty, |reply| Response::from(reply).map(Full::new)))
}

async fn refund(shop: Shop, request: Request<Body<Incoming>>) -> Outcome {
    let (mut head, body) = request.into_parts();
    let segments: Vec<&str> = head.uri.path().split('/').collect();
    let (&Method::POST, ["", "v1" | "v2", "payments" | "orders", id, "refunds"]) =
        (&head.method, &segments[..])
    else {
        return Err(StatusCode::NOT_FOUND);
    };
    let attempt = head.extensions.remove::<Attempt>().ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
    let body = Limited::new(body, 1 << 20).collect().await.or(Err(StatusCode::BAD_REQUEST))?;
    shop.refund(attempt, id.to_string(), body.to_bytes()).await
}
