use std::path::PathBuf;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use idem_http::{Attempt, Engine, IdempotencyLayer, Key, SaveError, ScopedKey, generate_secret};
use rusqlite::{Connection, TransactionBehavior};
use tempfile::TempDir;
use tower_http::catch_panic::CatchPanicLayer;

use crate::support::*;

#[derive(Clone)]
struct Shop {
    data: PathBuf,
    engine: Engine,
}

/// The `Then` header says what goes wrong.
async fn refund(State(shop): State<Shop>, attempt: Attempt, headers: HeaderMap) -> Response {
    let then = headers.get("then").map_or("", |then| then.to_str().unwrap());
    if then == "lose-lease" {
        let key = ScopedKey::new(("user", "ana"), "POST", "/things", Key::new("k").unwrap());
        shop.engine.forget(&key).await.unwrap();
    }
    let mut db = Connection::open(shop.data).unwrap();
    let tx = db.transaction_with_behavior(TransactionBehavior::Immediate).unwrap();
    tx.execute("INSERT INTO refunds DEFAULT VALUES", []).unwrap();
    let mut reply = attempt.json(StatusCode::CREATED, &[tx.last_insert_rowid()]).unwrap();
    reply.headers_mut().insert("location", "/refunds/1".parse().unwrap());
    match reply.save_in(&tx) {
        Ok(()) => tx.commit().unwrap(),
        Err(SaveError::LeaseLost) => {
            return (StatusCode::INTERNAL_SERVER_ERROR, "lease lost").into_response();
        }
        Err(error) => {
            return (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response();
        }
    }
    match then {
        "fail" => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        "panic" => panic!("on purpose"),
        _ => ([("set-cookie", "seen=1")], reply).into_response(),
    }
}

/// `store` is a URL in which `@` stands for the shop's folder.
async fn shop(store: &str) -> (TempDir, Shop) {
    let folder = tempfile::tempdir().unwrap();
    let store = store.replace('@', folder.path().to_str().unwrap());
    let engine = Engine::builder().secret(generate_secret()).connect(store).await.unwrap();
    let data = folder.path().join("data.db");
    Connection::open(&data)
        .unwrap()
        .execute("CREATE TABLE refunds (id INTEGER PRIMARY KEY)", [])
        .unwrap();
    (folder, Shop { data, engine })
}

impl Shop {
    fn layer(&self) -> IdempotencyLayer {
        IdempotencyLayer::new(self.engine.clone(), caller())
    }

    fn app(&self, layer: IdempotencyLayer) -> Router {
        app_of(post(refund).with_state(self.clone()), layer).layer(CatchPanicLayer::new())
    }

    fn refunds(&self) -> u32 {
        Connection::open(&self.data)
            .unwrap()
            .query_row("SELECT count(*) FROM refunds", [], |row| row.get(0))
            .unwrap()
    }
}

#[tokio::test]
async fn one_handler_serves_keyed_and_keyless_requests_on_sqlite_and_in_memory() {
    for store in ["sqlite:@/data.db", "memory:"] {
        let (_folder, shop) = shop(store).await;
        let app = shop.app(shop.layer());
        let first = keyed("k").send(&app).await;
        assert_eq!((first.status, &first.body[..]), (201, &b"[1]"[..]));
        assert_eq!(first.headers["set-cookie"], "seen=1");
        assert_eq!(keyed("k").send(&app).await.replays(&first).headers["location"], "/refunds/1");
        assert_eq!(call().send(&app).await.body, "[2]");
    }
}

#[tokio::test]
async fn once_committed_the_saved_response_stands_whatever_the_handler_does_next() {
    for then in ["fail", "panic"] {
        let (_folder, shop) = shop("sqlite:@/data.db").await;
        let app = shop.app(shop.layer().at_most_once());
        for call in [keyed("k").header("then", then), keyed("k")] {
            let answer = call.send(&app).await;
            assert_eq!((answer.status, &answer.body[..], shop.refunds()), (201, &b"[1]"[..], 1));
        }
    }
}

#[tokio::test]
async fn a_lost_lease_or_another_database_commits_nothing() {
    for (store, then, message) in [
        ("sqlite:@/data.db", "lose-lease", "lease lost"),
        ("sqlite:@/other.db", "", "store's database"),
    ] {
        let (_folder, shop) = shop(store).await;
        let answer = keyed("k").header("then", then).send(&shop.app(shop.layer())).await;
        assert!(String::from_utf8_lossy(&answer.body).contains(message), "{answer:?}");
        assert_eq!(shop.refunds(), 0);
    }
}

#[tokio::test]
async fn a_saved_response_over_the_limit_reaches_its_caller_and_spends_the_key() {
    let (_folder, shop) = shop("sqlite:@/data.db").await;
    let app = shop.app(shop.layer().response_limit(2));
    assert_eq!(keyed("k").send(&app).await.body, "[1]");
    keyed("k").send(&app).await.spent(201);
}

#[tokio::test]
async fn a_unit_test_can_call_the_handler_directly() {
    let (_folder, shop) = shop("memory:").await;
    assert_eq!(
        refund(State(shop.clone()), Attempt::for_test(), HeaderMap::new()).await.status(),
        201
    );
    assert_eq!((shop.refunds(), Attempt::takeover_for_test().is_takeover()), (1, true));
}
