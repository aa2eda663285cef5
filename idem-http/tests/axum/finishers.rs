//! Which answers to a retry call off the finisher of a run that failed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::post;
use idem_core::{Clock, Timestamp};
use idem_http::{Attempt, Engine, IdempotencyLayer, MemoryStore};
use tokio::time::sleep;

use crate::support::*;

/// Follows Tokio's paused time.
#[derive(Debug)]
struct TokioClock(Instant);

impl Clock for TokioClock {
    fn now(&self) -> Timestamp {
        Timestamp(0).after(tokio::time::Instant::now().into_std() - self.0)
    }
}

/// Does what the request's headers say.
async fn handler(attempt: Attempt, headers: HeaderMap) -> impl IntoResponse {
    if headers.contains_key("name-finisher") {
        attempt.finish_with("checkout", &()).await.unwrap();
    }
    if headers.contains_key("nothing-happened") {
        attempt.nothing_happened();
    }
    let advice = headers.get("retry-after").map(|after| [("retry-after", after.clone())]);
    (StatusCode::from_bytes(headers["status"].as_bytes()).unwrap(), advice, ())
}

async fn is_finished_after(status: u16, headers: &[&'static str]) -> bool {
    let store = MemoryStore::new().clock(TokioClock(tokio::time::Instant::now().into_std()));
    let layer = IdempotencyLayer::new(Engine::builder().store(store).unwrap(), caller());
    let is_finished = Arc::new(AtomicBool::new(false));
    let finished = Arc::clone(&is_finished);
    layer.finisher("checkout", async move |attempt: Attempt, (): ()| {
        finished.store(true, SeqCst);
        attempt.json(StatusCode::CREATED, &())
    });
    let app = app_of(post(handler), layer);
    for (status, headers) in [(500, &["name-finisher"][..]), (status, headers)] {
        let call = keyed("k").header("status", status.to_string());
        let call = headers.iter().fold(call, |call, name| call.header(name, "1"));
        assert_eq!(call.send(&app).await.status, status);
    }
    sleep(Duration::from_secs(300)).await;
    is_finished.load(SeqCst)
}

#[tokio::test(start_paused = true)]
async fn a_refusal_calls_the_finisher_off() {
    for headers in [&["name-finisher"][..], &[]] {
        for status in [400, 402, 403] {
            assert!(!is_finished_after(status, headers).await, "{status} {headers:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_says_to_try_again_leaves_the_finisher_to_run() {
    for named in [&["name-finisher"][..], &[]] {
        for (status, headers) in [
            (429, &[][..]),
            (429, &["nothing-happened"]),
            (425, &[]),
            (403, &["retry-after"]),
            (409, &["retry-after"]),
            (500, &[]),
            (503, &["nothing-happened"]),
        ] {
            let headers = [named, headers].concat();
            assert!(is_finished_after(status, &headers).await, "{status} {headers:?}");
        }
    }
}
