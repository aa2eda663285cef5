//! axum, with the `axum` feature of idem-http: `cargo run -p idem-frameworks --example axum`

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::middleware::map_request;
use axum::routing::post;
use idem_frameworks::{Account, Shop, address, drain, interrupted};
use idem_http::{Attempt, Caller, Engine, IdempotencyLayer, Reply};
use tokio::net::TcpListener;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let engine = Engine::builder().connect("memory:").await?;
    let caller = Caller::extension(|account: &Account| ("account", account.id));
    let app = app(IdempotencyLayer::new(engine.clone(), caller), Shop::numbering());

    let listener = TcpListener::bind(address()?).await?;
    axum::serve(listener, app).with_graceful_shutdown(interrupted()).await?;
    drain(&engine).await;
    Ok(())
}

pub(crate) fn app(layer: IdempotencyLayer, shop: Shop) -> Router {
    let api = Router::new()
        .route("/payments/{id}/refunds", post(refund))
        .route("/orders/{id}/refunds", post(refund))
        .route_layer(layer)
        .with_state(shop);
    // The layer that is added last runs first.
    Router::new().nest("/v1", api.clone()).nest("/v2", api).layer(map_request(authenticate))
}

async fn authenticate(mut request: Request) -> Result<Request, StatusCode> {
    let account = Account::authenticate(request.headers().get(AUTHORIZATION));
    request.extensions_mut().insert(account.ok_or(StatusCode::UNAUTHORIZED)?);
    Ok(request)
}

async fn refund(
    State(shop): State<Shop>,
    Path(id): Path<String>,
    attempt: Attempt,
    body: Bytes,
) -> Result<Reply, StatusCode> {
    shop.refund(attempt, id, body).await
}
