//! warp, through its tower bridge and the `tower` feature of idem-http:
//! `cargo run -p idem-frameworks --features warp --example warp`
//!
//! A filter runs inside the layer, and a replay skips it, so **authentication cannot be a filter**: it
//! is a tower layer. warp has no route templates, so a key is scoped to the path. `warp::serve` takes
//! no layers; the accept loop is in `src/hyper_server.rs`.

use std::io;

use bytes::Bytes;
use idem_frameworks::{Account, Shop, address, drain, hyper_server, interrupted};
use idem_http::{Attempt, Caller, Engine, IdempotencyLayer};
use tokio::net::TcpListener;
use tower::ServiceBuilder;
use tower_http::validate_request::ValidateRequestHeaderLayer;
use warp::http::{Response, StatusCode};
use warp::{Filter, path};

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
    let routes = warp::post()
        .and(path("v1").or(path("v2")).unify())
        .and(path("payments").or(path("orders")).unify())
        .and(path!(String / "refunds"))
        .and(warp::ext::get::<Attempt>())
        .and(warp::body::content_length_limit(1 << 20))
        .and(warp::body::bytes())
        .then(move |id, attempt, body| refund(shop.clone(), id, attempt, body));
    let service = ServiceBuilder::new()
        .layer(ValidateRequestHeaderLayer::custom(hyper_server::authenticate))
        .layer(layer)
        .service(warp::service(routes));
    hyper_server::serve(listener, service).await
}

async fn refund(
    shop: Shop,
    id: String,
    attempt: Attempt,
    body: Bytes,
) -> Result<Response<Bytes>, StatusCode> {
    Ok(shop.refund(attempt, id, body).await?.into())
}
