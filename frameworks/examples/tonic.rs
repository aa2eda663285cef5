//! Unary gRPC calls, with the `tonic` feature of idem-http: `cargo run -p idem-frameworks --example tonic`
//!
//! It starts a server and makes one call twice. The key travels in the metadata.

use http::StatusCode;
use idem_frameworks::rpc::refunds_client::RefundsClient;
use idem_frameworks::rpc::refunds_server::{Refunds, RefundsServer};
use idem_frameworks::rpc::{NewRefund, Receipt};
use idem_frameworks::{Account, Shop, drain};
use idem_http::{Attempt, Caller, Engine, IdempotencyLayer};
use tonic::metadata::MetadataMap;
use tonic::service::InterceptorLayer;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Error, Server};
use tonic::{Request, Response, Status};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let engine = Engine::builder().connect("memory:").await?;
    let caller = Caller::extension(|account: &Account| ("account", account.id));
    let layer = IdempotencyLayer::new(engine.clone(), caller);

    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
    let url = format!("http://{}", incoming.local_addr()?);
    tokio::spawn(serve(incoming, layer, Shop::numbering()));

    let mut client = RefundsClient::connect(url).await?;
    for _ in 0..2 {
        let mut request = Request::new(NewRefund { id: "7".into(), details: "500".into() });
        request.metadata_mut().insert("authorization", "Bearer alice-token".parse()?);
        request.metadata_mut().insert("idempotency-key", "refund-1".parse()?);
        let response = client.refund_payment(request).await?;
        let replayed = response.metadata().contains_key("idempotent-replayed");
        println!("{} (replayed: {replayed})", str::from_utf8(&response.get_ref().details)?);
    }
    drain(&engine).await;
    Ok(())
}

pub(crate) async fn serve(
    incoming: TcpIncoming,
    layer: IdempotencyLayer,
    shop: Shop,
) -> Result<(), Error> {
    // The layer that is added first runs first. `RefundsServer::with_interceptor` would run too late.
    Server::builder()
        .layer(InterceptorLayer::new(authenticate))
        .layer(layer)
        .add_service(RefundsServer::new(Api(shop)))
        .serve_with_incoming(incoming)
        .await
}

pub(crate) fn authenticate(mut request: Request<()>) -> Result<Request<()>, Status> {
    let account = Account::authenticate(request.metadata().get("authorization"));
    request
        .extensions_mut()
        .insert(account.ok_or_else(|| Status::unauthenticated("unknown token"))?);
    Ok(request)
}

pub(crate) struct Api(pub(crate) Shop);

#[tonic::async_trait]
impl Refunds for Api {
    async fn refund_payment(
        &self,
        request: Request<NewRefund>,
    ) -> Result<Response<Receipt>, Status> {
        let (_, mut extensions, NewRefund { id, details }) = request.into_parts();
        let attempt = extensions.remove::<Attempt>().ok_or_else(|| Status::internal("no layer"))?;
        let reply = self.0.refund(attempt, id, details).await.map_err(failure)?;

        let (head, details) = http::Response::from(reply).into_parts();
        let metadata = MetadataMap::from_headers(head.headers);
        Ok(Response::from_parts(metadata, Receipt { details }, head.extensions))
    }

    async fn refund_order(&self, request: Request<NewRefund>) -> Result<Response<Receipt>, Status> {
        self.refund_payment(request).await
    }
}

fn failure(status: StatusCode) -> Status {
    match status {
        // These are kept and replayed.
        StatusCode::NOT_FOUND => Status::not_found("no such payment"),
        StatusCode::CONFLICT => Status::already_exists("already refunded"),
        StatusCode::UNPROCESSABLE_ENTITY => Status::failed_precondition("not captured"),
        // These free the key.
        StatusCode::BAD_REQUEST => Status::invalid_argument("no amount"),
        StatusCode::FORBIDDEN => Status::permission_denied("not your payment"),
        StatusCode::TOO_MANY_REQUESTS => Status::resource_exhausted("too many refunds"),
        _ => Status::internal("no refund was made"),
    }
}
