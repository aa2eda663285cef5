//! The time that each adapter adds to a request: `cargo bench -p idem-frameworks [-- REQUESTS]`
//!
//! Each service is called in process, one request at a time on one thread, with and without the layer,
//! on `memory:` with a secret. Requests and responses have 250 bytes of JSON. A round times one batch of
//! REQUESTS (2,000) for each side, and a figure is the median of the rounds' differences.

use std::convert::Infallible;
use std::fmt::Debug;
use std::time::Instant;

use actix_web::dev::ServiceResponse;
use actix_web::{App, HttpMessage, test, web};
use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Full};
use idem_frameworks::Account;
use idem_frameworks::rpc::refunds_server::{Refunds, RefundsServer};
use idem_frameworks::rpc::{NewRefund, Receipt};
use idem_http::{Caller, Engine, IdempotencyLayer, generate_secret};
use prost::Message;
use tokio::task::LocalSet;
use tower::{Layer, Service, ServiceExt, service_fn};

const ROUNDS: usize = 15;
const BODY_BYTES: usize = 250;
const ROUTE: &str = "/v1/payments/{id}/refunds";
const PATH: &str = "/v1/payments/7/refunds";
const JSON: &str = "application/json";
const KEY: &str = "idempotency-key";
const REPLAYED: &str = "idempotent-replayed";
const ACCOUNT: Account = Account { id: 1 };

#[derive(Clone, Copy, PartialEq)]
enum Case {
    NoKey,
    NewKey,
    Replay,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    // Only `cargo bench` passes `--bench`, so `cargo test --all-targets` makes a short run.
    let usual = if std::env::args().any(|argument| argument == "--bench") { 2000 } else { 5 };
    let requests = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(usual);
    anyhow::ensure!(requests > 0, "ask for at least one request");

    let build = if cfg!(debug_assertions) { "DEBUG build" } else { "release build" };
    println!("µs added to a request; median of {ROUNDS} rounds of {requests} requests; {build}\n");
    println!(
        "| adapter | no key | new key | replay | the service alone |\n| --- | ---: | ---: | ---: | ---: |"
    );
    let run = async {
        tower(requests, layer().await?).await;
        axum(requests, layer().await?).await;
        actix(requests, layer().await?).await;
        tonic(requests, layer().await?).await;
        Ok(())
    };
    LocalSet::new().run_until(run).await
}

async fn layer() -> anyhow::Result<IdempotencyLayer> {
    let engine = Engine::builder().secret(generate_secret()).connect("memory:").await?;
    Ok(IdempotencyLayer::new(
        engine,
        Caller::extension(|account: &Account| ("account", account.id)),
    ))
}

fn json() -> Bytes {
    let start =
        r#"{"amount":500,"currency":"EUR","metadata":{"order":17,"lines":[1,2,3]},"reason":""#;
    format!("{start:x<width$}\"}}", width = BODY_BYTES - 2).into()
}

async fn tower(requests: usize, layer: IdempotencyLayer) {
    async fn echo(
        request: Request<impl Body<Error: Debug>>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        Ok(Response::new(request.collect().await.expect("a body").to_bytes().into()))
    }
    let (mut bare, mut layered) = (service_fn(echo), layer.layer(service_fn(echo)));
    let request = |key| http_request(PATH, JSON, key, json());
    let bare = async |request| call(&mut bare, request).await;
    report("tower, hyper", requests, request, bare, async |request| {
        call(&mut layered, request).await
    })
    .await;
}

async fn axum(requests: usize, layer: IdempotencyLayer) {
    let router = axum::Router::new().route(ROUTE, axum::routing::post(async |body: Bytes| body));
    // As `axum::serve` does, `with_state` builds the routes once and not for every request.
    let mut layered: axum::Router = router.clone().route_layer(layer).with_state(());
    let mut bare: axum::Router = router.with_state(());
    let request = |key| http_request(PATH, JSON, key, json());
    let bare = async |request| call(&mut bare, request).await;
    report("axum", requests, request, bare, async |request| call(&mut layered, request).await)
        .await;
}

async fn actix(requests: usize, layer: IdempotencyLayer) {
    async fn read(response: ServiceResponse<impl actix_web::body::MessageBody>) -> bool {
        let replayed = response.headers().contains_key(REPLAYED);
        assert!(response.status().is_success());
        assert_eq!(test::read_body(response).await.len(), BODY_BYTES);
        replayed
    }
    let app = || App::new().route(ROUTE, web::post().to(async |body: Bytes| body));
    let (bare, layered) =
        (test::init_service(app()).await, test::init_service(app().wrap(layer)).await);
    let request = |key: Option<String>| {
        let builder = test::TestRequest::post().uri(PATH).insert_header(("content-type", JSON));
        let builder =
            key.into_iter().fold(builder, |builder, key| builder.insert_header((KEY, key)));
        let request = builder.set_payload(json()).to_request();
        request.extensions_mut().insert(ACCOUNT);
        request
    };
    let bare = async |request| read(test::call_service(&bare, request).await).await;
    let layered = async |request| read(test::call_service(&layered, request).await).await;
    report("actix-web", requests, request, bare, layered).await;
}

struct Echo;

#[tonic::async_trait]
impl Refunds for Echo {
    async fn refund_payment(
        &self,
        request: tonic::Request<NewRefund>,
    ) -> tonic::Result<tonic::Response<Receipt>> {
        Ok(Receipt { details: request.into_inner().details }.into())
    }

    async fn refund_order(
        &self,
        request: tonic::Request<NewRefund>,
    ) -> tonic::Result<tonic::Response<Receipt>> {
        self.refund_payment(request).await
    }
}

async fn tonic(requests: usize, layer: IdempotencyLayer) {
    let (mut bare, mut layered) = (RefundsServer::new(Echo), layer.layer(RefundsServer::new(Echo)));
    let message = NewRefund { id: "7".into(), details: json() }.encode_to_vec();
    let frame = Bytes::from([&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat());
    let request =
        |key| http_request("/shop.Refunds/RefundPayment", "application/grpc", key, frame.clone());
    let bare = async |request| call(&mut bare, request).await;
    report("tonic", requests, request, bare, async |request| call(&mut layered, request).await)
        .await;
}

fn http_request(
    path: &str,
    content_type: &str,
    key: Option<String>,
    body: Bytes,
) -> Request<Full<Bytes>> {
    let builder = Request::post(path).header("content-type", content_type).extension(ACCOUNT);
    let builder = key.into_iter().fold(builder, |builder, key| builder.header(KEY, key));
    builder.body(body.into()).expect("a request")
}

/// Reads the whole response, and says whether it was a replay.
async fn call<R, B: Body<Error: Debug>>(
    service: &mut impl Service<R, Response = Response<B>, Error = Infallible>,
    request: R,
) -> bool {
    let Ok(service) = service.ready().await;
    let Ok(response) = service.call(request).await;
    let replayed = response.headers().contains_key(REPLAYED);
    assert!(response.status().is_success());
    assert!(response.collect().await.expect("a body").to_bytes().len() >= BODY_BYTES);
    replayed
}

/// Prints one adapter's row. `bare` and `layered` say whether their response was a replay.
async fn report<R>(
    name: &str,
    requests: usize,
    request: impl Fn(Option<String>) -> R,
    mut bare: impl AsyncFnMut(R) -> bool,
    mut layered: impl AsyncFnMut(R) -> bool,
) {
    let (mut added, mut alone) = ([Vec::new(), Vec::new(), Vec::new()], Vec::new());
    // Round 0 warms up. The replays are of the keys that were new in the same round.
    for round in 0..=ROUNDS {
        for (case, added) in [Case::NoKey, Case::NewKey, Case::Replay].into_iter().zip(&mut added) {
            let key = |index| {
                (case != Case::NoKey).then(|| format!("{round:08}-0000-4000-8000-{index:012}"))
            };
            let batch = || (0..requests).map(|index| request(key(index))).collect();
            let is_replay = case == Case::Replay;
            let (without, with) = if round % 2 == 0 {
                (
                    time(batch(), &mut bare, false).await,
                    time(batch(), &mut layered, is_replay).await,
                )
            } else {
                let with = time(batch(), &mut layered, is_replay).await;
                (time(batch(), &mut bare, false).await, with)
            };
            if round > 0 {
                added.push(with - without);
                alone.push(without);
            }
        }
    }
    let [no_key, new_key, replay] = added.map(median);
    println!("| {name} | {no_key:.2} | {new_key:.2} | {replay:.2} | {:.2} |", median(alone));
}

/// The mean time of a request, in microseconds.
async fn time<R>(batch: Vec<R>, call: &mut impl AsyncFnMut(R) -> bool, is_replay: bool) -> f64 {
    let (count, start) = (batch.len(), Instant::now());
    for request in batch {
        assert_eq!(call(request).await, is_replay, "the response is not the kind being measured");
    }
    start.elapsed().as_secs_f64() * 1e6 / count as f64
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}
