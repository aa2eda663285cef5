//! What the benchmark programs share.

pub mod app;
pub mod bulk;
pub mod operations;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use anyhow::{Result, bail, ensure};
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::response::Response;
use futures_util::TryStreamExt;
use idem_engine::{Attempt, Job, RunError};
use idem_http::{Caller, Engine, EngineBuilder, IdempotencyLayer};
use tower::ServiceExt;
use tower::util::MapRequestLayer;

/// A request body of about 250 bytes.
pub const PAYMENT: &str = r#"{"amount":12950,"currency":"EUR","customer":"cus_4f9a1c7e52d8b3607e1d","description":"Order 20417: two pairs of walking boots, wool socks and a tin of wax, to be collected from the shop on Friday, before closing","metadata":{"channel":"web","till":7}}"#;

const SECRET: [u8; 32] = [0x5a; 32];

#[derive(Clone)]
struct ApiKey(u32);

/// The default settings, with sealing on and one secret for all servers.
pub fn engine() -> EngineBuilder {
    Engine::builder().secret(hex::encode(SECRET))
}

/// The default layer, for callers that [`authenticated`] names.
pub fn layer(engine: Engine) -> IdempotencyLayer {
    IdempotencyLayer::new(engine, Caller::extension(|key: &ApiKey| ("api-key", key.0)))
}

/// Puts `layer` around `routes`, behind authentication.
pub fn authenticated(routes: Router, layer: IdempotencyLayer) -> Router {
    let authenticate = MapRequestLayer::new(|mut request: Request| {
        if request
            .headers()
            .get(AUTHORIZATION)
            .is_some_and(|credential| credential == "Bearer bench")
        {
            request.extensions_mut().insert(ApiKey(1));
        }
        request
    });
    routes.route_layer((authenticate, layer))
}

/// A key as long as a UUID that has not been used yet, even by an earlier process on the same store.
pub fn new_key() -> String {
    static MADE: LazyLock<AtomicU64> =
        LazyLock::new(|| AtomicU64::new(rand::random_range(0..1 << 47)));
    format!("00000000-0000-4000-8000-{:012x}", MADE.fetch_add(1, Relaxed))
}

/// Posts JSON to `/payments` with no socket in between.
pub async fn post(app: &Router, key: Option<&str>, body: impl Into<Body>) -> Result<Response> {
    let mut request = Request::post("/payments")
        .header(AUTHORIZATION, "Bearer bench")
        .header(CONTENT_TYPE, "application/json");
    if let Some(key) = key {
        request = request.header("idempotency-key", key);
    }
    Ok(app.clone().oneshot(request.body(body.into())?).await?)
}

/// Posts a payment under a new key, and fails unless it runs.
pub async fn pay_anew(app: &Router) -> Result<()> {
    expect(post(app, Some(&new_key()), PAYMENT).await?, false).await
}

/// Reads a response to its end, and fails unless it is a success and is, or is not, a replay.
pub async fn expect(response: Response, replay: bool) -> Result<()> {
    let (status, replayed) =
        (response.status(), response.headers().contains_key("idempotent-replayed"));
    ensure!(status.is_success() && replayed == replay, "got {status}, with replayed = {replayed}");
    Ok(response.into_body().into_data_stream().try_for_each(async |_: Bytes| Ok(())).await?)
}

/// The job that [`interrupt`] begins.
pub fn job(key: &str) -> Job {
    Job::new("pay", key, PAYMENT)
}

/// Runs that job's one step, unless it is recorded.
pub async fn charge(attempt: &Attempt) -> Result<u32> {
    attempt.step("charge", async |_| Ok(1)).await
}

/// Leaves a job that has failed after its step, and that names `finisher`.
pub async fn interrupt(engine: &Engine, key: &str, finisher: Option<&'static str>) -> Result<()> {
    const FAILURE: &str = "the provider is away";
    let work = async move |attempt: Attempt| -> Result<u32> {
        if let Some(name) = finisher {
            attempt.finish_with(name, &()).await?;
        }
        charge(&attempt).await?;
        bail!(FAILURE)
    };
    match engine.run(job(key), work).await {
        Err(RunError::Failed(error)) if error.to_string() == FAILURE => Ok(()),
        other => bail!("the job was to fail after its step, and gave {other:?}"),
    }
}
