//! What is particular to actix-web.

use std::cell::Cell;
use std::future::{Ready, ready};
use std::rc::Rc;
use std::sync::Arc;

use actix_web::body::BoxBody;
use actix_web::dev::{Payload, Service, ServiceRequest, ServiceResponse};
use actix_web::error::{
    ErrorConflict, ErrorInternalServerError, ErrorServiceUnavailable, ErrorUnauthorized,
};
use actix_web::http::StatusCode;
use actix_web::http::header::{HeaderName, HeaderValue};
use actix_web::middleware::{Next, from_fn};
use actix_web::web::{self, Bytes, Data, ServiceConfig};
use actix_web::{App, Error, FromRequest, HttpRequest, HttpResponse, HttpServer, Result};
use futures_util::{TryFutureExt, stream};
use idem_frameworks::{Account, Shop};
use idem_http::{Attempt, Caller, IdempotencyLayer, KeyState, Reply, ScopedKey};
use tokio::sync::oneshot;

use crate::client::*;
use crate::examples;
use crate::scene::{Leaving, Scene, engine, layer, patiently};
use crate::servers::{Framework, listen};
use crate::shop::{Script, Step, long};

const ROUTE: &str = "/v1/payments/{id}/refunds";

/// Authentication as an extractor.
struct Authenticated(Account);

impl FromRequest for Authenticated {
    type Error = Error;
    type Future = Ready<Result<Self>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let account = Account::authenticate(request.headers().get("authorization"));
        ready(account.map(Self).ok_or_else(|| ErrorUnauthorized("unknown token")))
    }
}

async fn refund(
    shop: Data<Shop>,
    request: HttpRequest,
    attempt: Attempt,
    body: Bytes,
) -> Result<Reply> {
    let id = request.match_info().query("id").to_owned();
    shop.refund(attempt, id, body).await.map_err(ErrorConflict)
}

/// Serves `routes` on one worker, with a layer whose caller comes from [`Authenticated`].
async fn serve(routes: fn(&mut ServiceConfig, IdempotencyLayer)) -> Scene {
    let caller = Caller::actix_extractor(|Authenticated(account)| ("account", account.id));
    serve_with(caller, routes).await
}

async fn serve_with(caller: Caller, routes: fn(&mut ServiceConfig, IdempotencyLayer)) -> Scene {
    let (engine, script) = (engine().await, Arc::<Script>::default());
    let (layer, shop) = (IdempotencyLayer::new(engine.clone(), caller), Data::new(script.shop()));
    let app =
        move || App::new().app_data(shop.clone()).configure(|config| routes(config, layer.clone()));
    let (listener, address) = listen().await;
    let server = listener.into_std().and_then(|listener| HttpServer::new(app).listen(listener));
    tokio::spawn(server.expect("a server").workers(1).disable_signals().run());
    Scene { framework: Framework::Actix, address, engine, script }
}

fn on_resource(config: &mut ServiceConfig, layer: IdempotencyLayer) {
    config.service(web::resource(ROUTE).post(refund).wrap(layer));
}

/// Checks that [`CALL`] is replayed, and is recorded under the whole of [`ROUTE`].
async fn assert_protected(scene: &Scene) {
    let first = scene.send(CALL).await;
    first.assert_ran();
    scene.send(CALL).await.assert_replay_of(&first);
    scene.send(Call { id: "8", ..CALL }).await.assert_refusal(MISMATCH);
    assert_eq!(scene.script.runs(), 1);
    assert_eq!(state(scene).await, Some(KeyState::Completed));
}

async fn state(scene: &Scene) -> Option<KeyState> {
    let key = idem_http::Key::new("refund-1").expect("a key");
    let key = ScopedKey::new(("account", 1), "POST", ROUTE, key);
    scene.engine.inspect(&key).await.expect("a store").map(|info| info.state)
}

#[tokio::test]
async fn the_route_is_the_same_wherever_the_layer_is_placed() {
    let placements: [fn(&mut ServiceConfig, IdempotencyLayer); 4] = [
        on_resource,
        |config, layer| {
            config.route(ROUTE, web::post().to(refund).wrap(layer));
        },
        |config, layer| {
            let inner = web::scope("/payments/{id}").route("/refunds", web::post().to(refund));
            config.service(web::scope("/v1").service(inner.wrap(layer)));
        },
        |config, layer| {
            let inner = web::scope("/payments/{id}").route("/refunds", web::post().to(refund));
            config.service(web::scope("/v1").service(inner).wrap(layer));
        },
    ];
    for placement in placements {
        assert_protected(&serve(placement).await).await;
    }
    // The example has it on the `App`.
    assert_protected(&Scene::start(Framework::Actix).await).await;
}

#[tokio::test]
async fn a_path_that_is_spelled_with_escapes_does_not_run_again() {
    let scene = Scene::start(Framework::Actix).await;
    let first = scene.send(CALL).await;
    scene.send(Call { collection: "%70ayments", ..CALL }).await.assert_replay_of(&first);
}

#[tokio::test]
async fn a_handler_need_not_be_send() {
    let scene = serve(|config, layer| {
        let count = Rc::new(Cell::new(0));
        let handler = move || {
            let count = Rc::clone(&count);
            async move {
                tokio::task::yield_now().await;
                count.set(count.get() + 1);
                count.get().to_string()
            }
        };
        config.service(web::resource(ROUTE).post(handler).wrap(layer));
    })
    .await;
    let first = scene.send(CALL).await;
    scene.send(CALL).await.assert_replay_of(&first);
    assert_eq!(scene.send(Call { key: None, ..CALL }).await.body, "2");
}

#[tokio::test]
async fn an_extractor_names_the_caller_and_its_rejection_gets_no_replay() {
    let scene = serve(on_resource).await;
    scene.send(CALL).await.assert_ran();
    scene.send(Call { token: "bob-token", ..CALL }).await.assert_ran();
    scene.send(Call { token: "revoked", ..CALL }).await.assert_refusal(UNKNOWN_CALLER);
    assert_eq!(scene.script.runs(), 2);
}

#[tokio::test]
async fn a_function_of_the_head_names_the_caller() {
    let caller = Caller::from_head(async |head| {
        Account::authenticate(head.headers.get("authorization"))
            .map(|account| ("account", account.id))
    });
    let scene = serve_with(caller, on_resource).await;
    assert_protected(&scene).await;
    scene.send(Call { token: "revoked", ..CALL }).await.assert_refusal(UNKNOWN_CALLER);
}

#[tokio::test]
async fn an_error_from_an_inner_middleware_is_judged_by_its_status() {
    async fn fail_after(request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse> {
        match next.call(request).await?.status() {
            StatusCode::CONFLICT => Err(ErrorConflict("lasting")),
            _ => Err(ErrorServiceUnavailable("passing")),
        }
    }
    let scene = serve(|config, layer| {
        config.service(web::resource(ROUTE).post(refund).wrap(from_fn(fail_after)).wrap(layer));
    })
    .await;
    let passing = scene.send(CALL).await;
    assert_eq!((passing.status, &passing.body[..]), (Status::Http(503), &b"passing"[..]));

    scene.script.next(Step::Answer(409));
    let lasting = scene.send(CALL).await;
    assert_eq!((lasting.status, &lasting.body[..]), (Status::Http(409), &b"lasting"[..]));
    scene.send(CALL).await.assert_replay_of(&lasting);
    assert_eq!(scene.script.runs(), 2);
}

#[tokio::test]
async fn an_outer_middleware_still_sees_the_request_and_the_handlers_error() {
    let scene = serve(|config, layer| {
        let resource = web::resource(ROUTE).post(refund).wrap(layer).wrap_fn(|request, inner| {
            inner.call(request).map_ok(|mut response| {
                let id = response.request().match_info().query("id");
                let seen = format!("{id} {}", response.response().error().is_some());
                let seen = HeaderValue::try_from(seen).expect("a header");
                response.headers_mut().insert(HeaderName::from_static("x-seen"), seen);
                response
            })
        });
        config.service(resource);
    })
    .await;
    scene.script.next(Step::Fail(409));
    assert_eq!(scene.send(CALL).await.values("x-seen"), [b"7 true"]);
    assert_eq!(scene.send(CALL).await.values("x-seen"), [b"7 false"]);
}

#[tokio::test]
async fn a_streamed_response_is_replayed_unless_it_is_too_long() {
    let scene = serve(|config, layer| {
        let handler = async |chunks: web::Path<usize>| {
            let chunks = std::iter::repeat_n(long(251), *chunks).map(Ok::<_, Error>);
            HttpResponse::Created().streaming(stream::iter(chunks))
        };
        config.service(web::resource(ROUTE).post(handler).wrap(layer.response_limit(1000)));
    })
    .await;
    let short = Call { id: "3", ..CALL };
    let first = scene.send(short).await;
    assert_eq!(first.body, long(3 * 251));
    scene.send(short).await.assert_replay_of(&first);

    let too_long = Call { id: "9", key: Some(b"refund-2"), ..CALL };
    assert_eq!(scene.send(too_long).await.body, long(9 * 251));
    scene.send(too_long).await.assert_refusal(SPENT);
}

#[tokio::test]
async fn a_reply_is_a_responder_and_no_content_is_replayed_as_such() {
    let scene = serve(|config, layer| {
        let json = async |attempt: Attempt| {
            attempt.json(StatusCode::CREATED, &[1, 2]).map_err(ErrorInternalServerError)
        };
        config.service(web::resource(ROUTE).post(json).wrap(layer.clone()));
        config.service(web::resource("/v2/{rest:.*}").post(HttpResponse::NoContent).wrap(layer));
    })
    .await;
    let json = scene.send(CALL).await;
    json.assert_ran();
    assert_eq!(json.values("content-type"), [b"application/json"]);
    assert_eq!(json.body, "[1,2]");

    let first = scene.send(Call { prefix: "v2", ..CALL }).await;
    let replay = scene.send(Call { prefix: "v2", ..CALL }).await;
    replay.assert_replay_of(&first);
    assert_eq!(replay.status, Status::Http(204));
    assert!(
        replay.values("content-length").is_empty() && replay.values("transfer-encoding").is_empty()
    );
}

#[tokio::test]
async fn asking_for_an_attempt_without_the_layer_is_a_500_that_says_so() {
    let scene = serve(|config, _| {
        config.route(ROUTE, web::post().to(refund));
    })
    .await;
    let answer = scene.send(CALL).await;
    assert_eq!(answer.status, Status::Http(500));
    assert!(String::from_utf8_lossy(&answer.body).contains("IdempotencyLayer"));
}

#[tokio::test]
async fn the_same_layer_twice_counts_once() {
    let scene = serve(|config, layer| {
        config.service(web::resource(ROUTE).post(refund).wrap(layer.clone()).wrap(layer));
    })
    .await;
    assert_protected(&scene).await;
}

#[tokio::test]
async fn two_layers_that_differ_are_refused_and_nothing_is_kept() {
    let scene = serve(|config, layer| {
        config.service(
            web::resource(ROUTE).post(refund).wrap(layer.clone().require_key()).wrap(layer),
        );
    })
    .await;
    scene.send(CALL).await.assert_refusal(MISCONFIGURED);
    scene.send(Call { key: None, ..CALL }).await.assert_refusal(MISCONFIGURED);
    assert_eq!((scene.script.runs(), state(&scene).await), (0, None));
}

#[tokio::test]
async fn shutdown_keeps_the_workers_until_a_run_without_a_client_is_saved() {
    let (engine, script) = (engine().await, Arc::<Script>::default());
    let (listener, address) = listen().await;
    let (stop, stopped) = oneshot::channel::<()>();
    let stopped = async { stopped.await.unwrap() };
    let listener = listener.into_std().unwrap();
    let server =
        examples::actix::serve(listener, engine.clone(), layer(&engine), script.shop(), stopped);
    let server = tokio::spawn(server.unwrap());
    let scene = Scene { framework: Framework::Actix, address, engine, script };

    scene.abandon(Leaving::Reset).await;
    stop.send(()).unwrap();
    let other = Call { key: Some(b"refund-2"), ..CALL };
    patiently(async { while !scene.send(other).await.is_refusal(UNAVAILABLE) {} }).await;
    assert_eq!(state(&scene).await, Some(KeyState::Running));

    scene.script.release.notify_one();
    patiently(server).await.unwrap().unwrap();
    assert_eq!(state(&scene).await, Some(KeyState::Completed));
}
