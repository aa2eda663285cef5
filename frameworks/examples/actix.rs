//! actix-web, with the `actix` feature of idem-http: `cargo run -p idem-frameworks --example actix`

use std::io;
use std::net::TcpListener;

use actix_web::body::MessageBody;
use actix_web::dev::{Server, ServiceRequest, ServiceResponse};
use actix_web::error::{ErrorUnauthorized, InternalError};
use actix_web::http::StatusCode;
use actix_web::http::header::AUTHORIZATION;
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, Bytes, Data, Path};
use actix_web::{App, HttpMessage, HttpServer, Result};
use idem_frameworks::{Account, Shop, address, drain, interrupted};
use idem_http::{Attempt, Caller, Engine, IdempotencyLayer, Reply};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let engine = Engine::builder().connect("memory:").await?;
    let caller = Caller::extension(|account: &Account| ("account", account.id));
    let layer = IdempotencyLayer::new(engine.clone(), caller);

    let listener = TcpListener::bind(address()?)?;
    Ok(serve(listener, engine, layer, Shop::numbering(), interrupted())?.await?)
}

pub(crate) fn serve(
    listener: TcpListener,
    engine: Engine,
    layer: IdempotencyLayer,
    shop: Shop,
    stop: impl Future<Output = ()> + Send + 'static,
) -> io::Result<Server> {
    let app = move || {
        let api = |prefix| {
            web::scope(prefix)
                .route("/payments/{id}/refunds", web::post().to(refund))
                .route("/orders/{id}/refunds", web::post().to(refund))
        };
        // The middleware that is added last runs first.
        App::new()
            .app_data(Data::new(shop.clone()))
            .service(api("/v1"))
            .service(api("/v2"))
            .wrap(layer.clone())
            .wrap(from_fn(authenticate))
    };
    // Handlers run on the workers and end with them, so drain before the server stops.
    let drained = async move {
        stop.await;
        drain(&engine).await;
    };
    Ok(HttpServer::new(app).shutdown_signal(drained).listen(listener)?.run())
}

async fn authenticate(
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> Result<ServiceResponse<impl MessageBody>> {
    let account = Account::authenticate(request.headers().get(AUTHORIZATION));
    request.extensions_mut().insert(account.ok_or_else(|| ErrorUnauthorized("unknown token"))?);
    next.call(request).await
}

async fn refund(
    shop: Data<Shop>,
    id: Path<String>,
    attempt: Attempt,
    body: Bytes,
) -> Result<Reply> {
    shop.refund(attempt, id.into_inner(), body).await.map_err(|status| {
        let status = status.as_u16().try_into().unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        InternalError::new("no refund was made", status).into()
    })
}
