//! A handler that saves its response in its own transaction, beside one that leaves it to the engine.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::post as on_post;
use idem_bench::{PAYMENT, authenticated, engine, expect, layer, new_key, post};
use idem_http::{Attempt, Reply};
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::Mutex;

use crate::race::race;

const INSERT: &str = "INSERT INTO bench_payments VALUES (1)";
const CREATE: &str = "CREATE TABLE IF NOT EXISTS bench_payments (amount integer)";

pub(crate) async fn run(postgres: Option<String>) -> Result<()> {
    // Not the temporary folder, which may be in memory.
    let folder = tempfile::tempdir_in(".")?;
    let path = folder.path().join("bench.db");
    let db = Connection::open(&path)?;
    db.execute(CREATE, [])?;
    let db = Arc::new(Mutex::new(db));
    compare("SQLite", &format!("sqlite:{}", path.display()), move |reply, saves| {
        let db = Arc::clone(&db);
        async move {
            let mut db = db.lock().await;
            let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            tx.execute(INSERT, [])?;
            if saves {
                reply.save_in(&tx)?;
            }
            tx.commit()?;
            Ok(reply)
        }
    })
    .await?;

    let Some(url) = postgres else {
        eprintln!("Postgres was not measured: give the URL of a scratch database after the group");
        return Ok(());
    };
    let (db, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    db.batch_execute(CREATE).await?;
    let db = Arc::new(Mutex::new(db));
    compare("Postgres", &url, move |reply, saves| {
        let db = Arc::clone(&db);
        async move {
            let mut db = db.lock().await;
            let tx = db.transaction().await?;
            tx.batch_execute(INSERT).await?;
            if saves {
                reply.save_in(&tx).await?;
            }
            tx.commit().await?;
            Ok(reply)
        }
    })
    .await
}

async fn compare<F: Future<Output = Result<Reply>> + Send>(
    name: &str,
    store: &str,
    write: impl Fn(Reply, bool) -> F + Clone + Send + Sync + 'static,
) -> Result<()> {
    let layer = layer(engine().connect(store).await?);
    let [saving, plain] = [true, false].map(|saves| {
        let write = write.clone();
        let handler = async move |attempt: Attempt| {
            let written =
                async move { write(attempt.json(StatusCode::CREATED, PAYMENT)?, saves).await };
            written.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        };
        authenticated(Router::new().route("/payments", on_post(handler)), layer.clone())
    });
    let send = async |app| expect(post(app, Some(&new_key()), PAYMENT).await?, false).await;
    let path = format!("in-transaction save, {name}");
    race(&path, async || send(&saving).await, "the engine saves", async || send(&plain).await).await
}
