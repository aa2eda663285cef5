use std::time::Duration;

use axum::http::Response;
use axum::routing::post;
use idem_http::{Dialect, Engine, IdempotencyLayer, MemoryStore};
use idem_testkit::{FailingStore, Health};
use serde_json::json;
use tokio::time::sleep;

use crate::support::*;

const SECOND: Duration = Duration::from_secs(1);

fn slow(layer: IdempotencyLayer) -> axum::Router {
    app_of(post(async || sleep(2 * SECOND).await), layer)
}

/// An invalid key, in use, and a mismatch.
async fn refusals(dialect: Dialect) -> [Answer; 3] {
    let app = slow(layer().await.dialect(dialect));
    let others = async {
        sleep(SECOND).await;
        let mismatch = keyed("k\"<")
            .body("[]")
            .header("x-request-id", "req-7")
            .header("accept-language", "es");
        [keyed("a b").send(&app).await, keyed("k\"<").send(&app).await, mismatch.send(&app).await]
    };
    let (_, answers) = tokio::join!(keyed("k\"<").send(&app), others);
    let retry_after = answers
        .each_ref()
        .map(|answer| answer.headers.get("retry-after").map(|value| value.as_bytes()));
    assert_eq!(retry_after, [None, Some(&b"1"[..]), None]);
    answers
}

#[tokio::test(start_paused = true)]
async fn the_envelope_dialect_echoes_the_key_and_the_request_id() {
    let [_, in_use, mismatch] = refusals(Dialect::default()).await;
    assert_eq!(mismatch.headers["content-type"], "application/json");
    assert_eq!(mismatch.json()["error"]["request_id"], "req-7");
    assert_eq!(in_use.json()["error"]["request_id"].as_str().map(str::len), Some(36));
    assert_eq!(in_use.refused(409, "IDEMPOTENCY_KEY_IN_USE"), json!({ "idempotency_key": "k\"<" }));
    assert_eq!(
        mismatch.refused(422, "IDEMPOTENCY_KEY_REUSED"),
        json!({ "idempotency_key": "k\"<" })
    );
}

#[tokio::test(start_paused = true)]
async fn the_conflict_and_ietf_dialects_are_problem_details() {
    for (dialect, statuses, member) in
        [("conflict", [400, 409, 409], "code"), ("ietf", [400, 409, 422], "type")]
    {
        let answers = refusals(dialect.parse().unwrap()).await;
        for (answer, status) in answers.iter().zip(statuses) {
            let problem = answer.json();
            assert_eq!((answer.status, &problem["status"]), (status, &json!(status)));
            assert_eq!(answer.headers["content-type"], "application/problem+json");
            assert!(
                ["title", "detail", member].iter().all(|name| problem[name].is_string()),
                "{problem}"
            );
            assert_eq!(problem.as_object().unwrap().len(), 4);
        }
        assert_eq!(answers[2].json()["code"] == "IDEMPOTENCY_KEY_CONFLICT", dialect == "conflict");
    }
}

#[tokio::test(start_paused = true)]
async fn the_stripe_dialect_says_whether_to_retry() {
    let answers = refusals(Dialect::stripe()).await;
    let seen = answers.map(|answer| {
        json!([
            answer.status,
            answer.json()["error"]["type"],
            answer.json()["error"]["code"],
            answer.headers["stripe-should-retry"] == "true"
        ])
    });
    assert_eq!(seen[0], json!([400, "invalid_request_error", "validation_error", false]));
    assert_eq!(seen[1], json!([409, "idempotency_error", "idempotency_key_in_use", true]));
    assert_eq!(seen[2], json!([400, "idempotency_error", null, false]));
}

#[tokio::test(start_paused = true)]
async fn an_application_can_bring_its_own_dialect() {
    let own = Dialect::custom(|refusal| {
        Response::new(format!("{:?} {}", refusal.accept_language, refusal.reason.code()))
    });
    assert_eq!(refusals(own).await[2].body, r#"Some("es") IDEMPOTENCY_KEY_REUSED"#);
}

#[tokio::test(start_paused = true)]
async fn a_waiting_route_gives_the_first_response_if_it_comes_in_time() {
    for (wait, expected) in [(3 * SECOND, (200, true)), (SECOND, (409, false))] {
        let app = slow(layer().await.wait(wait));
        let (_, second) = tokio::join!(keyed("k").send(&app), keyed("k").send(&app));
        assert_eq!((second.status, second.is_replay()), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_store_refuses_keyed_requests_only_and_loses_nothing() {
    let store = FailingStore::new(MemoryStore::new());
    let app = app(IdempotencyLayer::new(Engine::builder().store(store.clone()).unwrap(), caller()));
    let first = keyed("old").send(&app).await.ran(1);
    store.set(Health::Hang);
    let refusal = keyed("new").send(&app).await;
    assert_eq!(refusal.headers["retry-after"], "1");
    refusal.refused(503, "IDEMPOTENCY_UNAVAILABLE");
    call().send(&app).await.ran(2);
    store.set(Health::Healthy);
    keyed("old").send(&app).await.replays(&first);
}

#[tokio::test(start_paused = true)]
async fn a_handler_that_is_stopped_at_the_time_limit_is_answered_as_a_crash_would_be() {
    let layer = IdempotencyLayer::new(
        Engine::builder().max_run(SECOND).connect("memory:").await.unwrap(),
        caller(),
    );
    keyed("a").send(&slow(layer.clone())).await.refused(503, "IDEMPOTENCY_UNAVAILABLE");
    keyed("b").send(&slow(layer.at_most_once())).await.refused(409, "IDEMPOTENCY_OUTCOME_UNKNOWN");
}
