//! salvo, on the neutral entry point: `cargo run -p idem-frameworks --features salvo --example salvo`

use std::convert::Infallible;
use std::mem::take;
use std::sync::Arc;

use http_body::Body as _;
use http_body_util::BodyExt;
use idem_frameworks::{Account, Shop, address, drain, interrupted};
use idem_http::{Admission, Attempt, Body, Caller, Engine, IdempotencyLayer};
use salvo::catcher::write_error_default;
use salvo::http::{ReqBody, ResBody};
use salvo::prelude::*;
use tokio::sync::Mutex;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let engine = Engine::builder().connect("memory:").await?;
    let caller = Caller::extension(|account: &Account| ("account", account.id));
    let app = app(IdempotencyLayer::new(engine.clone(), caller), Shop::numbering());

    let server = Server::new(TcpListener::new(address()?).try_bind().await?);
    tokio::select! {
        served = server.try_serve(app) => served?,
        () = interrupted() => {}
    }
    drain(&engine).await;
    Ok(())
}

pub(crate) fn app(layer: IdempotencyLayer, shop: Shop) -> Router {
    let refunds = |path| Router::with_path(path).post(Refund(shop.clone()));
    let api = |prefix| {
        Router::with_path(prefix)
            .push(refunds("payments/{id}/refunds"))
            .push(refunds("orders/{id}/refunds"))
    };
    // The hoop that is added first runs first.
    Router::new().hoop(authenticate).hoop(Idempotent(layer)).push(api("v1")).push(api("v2"))
}

#[handler]
async fn authenticate(req: &mut Request) -> Result<(), StatusError> {
    let account = Account::authenticate(req.headers().get("authorization"));
    req.extensions_mut().insert(account.ok_or_else(StatusError::unauthorized)?);
    Ok(())
}

struct Refund(Shop);

#[handler]
impl Refund {
    async fn handle(&self, req: &mut Request, res: &mut Response) -> Result<(), StatusError> {
        let bug = StatusError::internal_server_error;
        let attempt = req.extensions().get::<Attempt>().cloned().ok_or_else(bug)?;
        let id = req.param("id").ok_or_else(bug)?;
        let body = req.payload().await.map_err(|_| StatusError::bad_request())?.clone();
        let outcome = self.0.refund(attempt, id, body).await;
        let reply = outcome.map_err(|status| StatusError::from_code(status).unwrap_or_else(bug))?;
        answer(res, http::Response::from(reply).map(Body::from));
        Ok(())
    }
}

/// The glue.
struct Idempotent(IdempotencyLayer);

#[async_trait]
impl Handler for Idempotent {
    async fn handle(
        &self,
        req: &mut Request,
        depot: &mut Depot,
        res: &mut Response,
        ctrl: &mut FlowCtrl,
    ) {
        let template = format!("/{}", req.matched_path());
        // A hoop outside that read the body, to check a signature say, has left it in a cache.
        let body = match req.body() {
            ReqBody::None => req.payload().await.cloned().unwrap_or_default().into(),
            _ => req.take_body(),
        };
        let mut neutral = http::Request::new(body);
        *neutral.method_mut() = req.method().clone();
        *neutral.uri_mut() = req.uri().clone();
        *neutral.headers_mut() = req.headers().clone();
        *neutral.extensions_mut() = req.extensions().clone();

        let response = match self.0.admit(neutral, Some(&template)).await {
            Admission::Pass(neutral) => return refill(req, neutral),
            Admission::Refused(refusal) => refusal.map(Body::from),
            Admission::Keyed(keyed) => {
                // salvo drops a handler whose client has gone, so the rest of the chain moves to the
                // task that `run` starts. It comes back afterwards, for the hoops outside.
                let lent = Arc::new(Mutex::new((take(req), take(depot), take(ctrl))));
                let borrowed = Arc::clone(&lent);
                let handler = async move |neutral| {
                    let (req, depot, ctrl) = &mut *borrowed.lock().await;
                    refill(req, neutral);
                    // A new response, so that what the hoops outside have set is not stored.
                    let mut res = Response::new();
                    ctrl.call_next(req, depot, &mut res).await;
                    res.status_code.get_or_insert(StatusCode::OK);
                    // The catcher runs after every hoop, which is too late for its page to be stored.
                    if res.body.is_error() {
                        write_error_default(req, &mut res, None);
                    }
                    Ok::<_, Infallible>(res.into_hyper())
                };
                let Ok(response) = keyed.run(handler).await;
                (*req, *depot, *ctrl) = take(&mut *lent.lock().await);
                response
            }
        };
        answer(res, response);
        // Without this, salvo would go on to the handler after a replay.
        ctrl.skip_rest();
    }
}

fn refill(req: &mut Request, neutral: http::Request<Body<ReqBody>>) {
    let (head, body) = neutral.into_parts();
    *req.extensions_mut() = head.extensions;
    req.replace_body(ReqBody::Boxed {
        inner: Box::pin(body.map_err(Into::into)),
        fuse_config: None,
    });
}

fn answer(res: &mut Response, response: http::Response<Body<ResBody>>) {
    let (head, body) = response.into_parts();
    res.status_code(head.status).headers.extend(head.headers);
    res.extensions.extend(head.extensions);
    if !body.is_end_stream() {
        res.body(ResBody::Boxed(Box::pin(body.map_err(Into::into))));
    }
}
