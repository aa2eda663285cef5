use std::io::{Read, Write};

use axum::Router;
use axum::extract::Request;
use axum::middleware::map_request;
use axum::routing::post;
use idem_http::{Attempt, IdempotencyLayer};
use tower_http::compression::CompressionLayer;
use tower_http::cors::CorsLayer;
use tower_http::decompression::RequestDecompressionLayer;

use crate::support::*;

#[tokio::test]
async fn the_same_layer_applied_twice_is_harmless_even_if_it_was_built_twice() {
    let engine = engine().await;
    let build = || {
        IdempotencyLayer::new(engine.clone(), caller())
            .key_in_body()
            .keep_when(|status| status.is_success())
    };
    let one = build();
    for (key, inner, outer) in [("a", one.clone(), one), ("b", build(), build())] {
        let app = app(inner).layer(outer);
        let first = keyed(key).send(&app).await.ran(1);
        keyed(key).send(&app).await.replays(&first);
        call().send(&app).await.ran(2);
    }
}

#[tokio::test]
async fn two_layers_with_different_settings_fail_loudly_and_spend_no_key() {
    let (logs, _capturing) = capture_logs();
    let outer = layer().await.at_most_once();
    let miswired = app(outer.clone().key_in_body()).layer(outer.clone());
    for call in [keyed("k"), call().body(r#"{"idempotencyKey":"k"}"#)] {
        let answer = call.send(&miswired).await;
        assert!(
            answer.json()["error"]["message"].as_str().unwrap().contains("two idempotency layers")
        );
        answer.refused(500, "IDEMPOTENCY_MISCONFIGURED");
    }
    assert!(logs().contains("two idempotency layers with different settings"));
    keyed("k").send(&app(outer)).await.ran(1);
}

#[tokio::test]
async fn the_layer_outside_authentication_refuses_and_logs_the_cause() {
    let (logs, _capturing) = capture_logs();
    let authenticate = map_request(async |mut request: Request| {
        request.extensions_mut().insert(User("ana"));
        request
    });
    let app = Router::new().route("/things", counting()).layer(authenticate).layer(layer().await);
    keyed("k").user(None).send(&app).await.refused(401, "UNAUTHENTICATED");
    assert!(
        logs().contains("User` extension") && logs().contains("authentication must run before"),
        "{}",
        logs()
    );
}

#[tokio::test]
async fn asking_for_an_attempt_without_the_layer_is_a_loud_500() {
    let answer =
        keyed("k").send(&Router::new().route("/things", post(async |_: Attempt| "ran"))).await;
    assert_eq!(answer.status, 500);
    assert!(String::from_utf8_lossy(&answer.body).contains("no `IdempotencyLayer`"));
}

#[tokio::test]
async fn a_replay_decodes_with_compression_and_cors_on_either_side() {
    let text = "a body that is long enough to be worth compressing";
    let route = || Router::new().route("/things", answering(move || text));
    let decorate = |app: Router| app.layer(CompressionLayer::new()).layer(CorsLayer::permissive());
    for app in [decorate(route().layer(layer().await)), decorate(route()).layer(layer().await)] {
        for is_replay in [false, true] {
            let answer = keyed("k")
                .header("accept-encoding", "gzip")
                .header("origin", "https://shop.example")
                .send(&app)
                .await;
            let mut decoded = String::new();
            flate2::read::GzDecoder::new(&answer.body[..]).read_to_string(&mut decoded).unwrap();
            assert_eq!((decoded.as_str(), answer.is_replay()), (text, is_replay));
            assert_eq!(answer.headers["content-encoding"], "gzip");
            assert_eq!(answer.headers["access-control-allow-origin"], "*");
        }
    }
}

#[tokio::test]
async fn with_decompression_outside_a_compressed_body_key_is_honoured() {
    let (app, body) = (
        app(layer().await.key_in_body()).layer(RequestDecompressionLayer::new()),
        r#"{"idempotencyKey":"k"}"#,
    );
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(body.as_bytes()).unwrap();
    let first = call()
        .header("content-encoding", "gzip")
        .body(gzip.finish().unwrap())
        .send(&app)
        .await
        .ran(1);
    call().body(body).send(&app).await.replays(&first);
}

#[tokio::test]
async fn no_key_caller_credential_or_body_is_logged_or_shown_by_debug() {
    let (logs, _capturing) = capture_logs();
    let layer = layer().await;
    let private = |body: &'static str| {
        keyed("private-key")
            .user(Some("private-user"))
            .header("authorization", "private-token")
            .body(body)
    };
    let handler = async |attempt: Attempt| {
        let reply = attempt.json(201_u16, "private-response").unwrap();
        tracing::info!("handling {attempt:?} {reply:?}");
        reply
    };
    let app = app_of(post(handler), layer.clone());
    for body in ["private-body", "private-body", "private-other"] {
        private(body).send(&app).await;
    }
    let shown =
        format!("{} {layer:?} {:?}", logs(), layer.admit(private("private-body").0, None).await);
    assert!(
        shown.contains("handling") && shown.contains("mismatch") && !shown.contains("private"),
        "{shown}"
    );
}
