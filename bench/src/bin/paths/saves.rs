//! A handler that saves its response in its own transaction, with `save_in` or with `sql()`, beside one
//! that leaves it to the engine.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::http::StatusCode;
use axum::routing::post as on_post;
use idem_bench::{PAYMENT, authenticated, engine, layer, pay_anew};
use idem_http::{Attempt, Reply};
use rusqlite::{Connection, TransactionBehavior};
use tokio::sync::Mutex;

use crate::race::race;

const INSERT: &str = "INSERT INTO bench_payments VALUES (1)";
const CREATE: &str = "CREATE TABLE IF NOT EXISTS bench_payments (amount integer)";

#[derive(Clone, Copy)]
enum Saver {
    Engine,
    SaveIn,
    Sql,
}

pub(crate) async fn run(path: &Path, postgres: Option<&str>) -> Result<()> {
    let db = Connection::open(path)?;
    db.execute(CREATE, [])?;
    let db = Arc::new(Mutex::new(db));
    compare("SQLite", &format!("sqlite:{}", path.display()), move |reply, saver| {
        let db = Arc::clone(&db);
        async move {
            let mut db = db.lock().await;
            let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
            tx.execute(INSERT, [])?;
            match saver {
                Saver::Engine => {}
                Saver::SaveIn => reply.save_in(&tx)?,
                Saver::Sql => tx.execute_batch(&reply.sql())?,
            }
            tx.commit()?;
            Ok(reply)
        }
    })
    .await?;

    let Some(url) = postgres else { return Ok(()) };
    let (db, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    db.batch_execute(CREATE).await?;
    let db = Arc::new(Mutex::new(db));
    compare("Postgres", url, move |reply, saver| {
        let db = Arc::clone(&db);
        async move {
            let mut db = db.lock().await;
            let tx = db.transaction().await?;
            tx.batch_execute(INSERT).await?;
            match saver {
                Saver::Engine => {}
                Saver::SaveIn => reply.save_in(&tx).await?,
                Saver::Sql => tx.batch_execute(&reply.sql()).await?,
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
    write: impl Fn(Reply, Saver) -> F + Clone + Send + Sync + 'static,
) -> Result<()> {
    let layer = layer(engine().connect(store).await?);
    let [plain, saving, scripted] = [Saver::Engine, Saver::SaveIn, Saver::Sql].map(|saver| {
        let write = write.clone();
        let handler = async move |attempt: Attempt| {
            let written =
                async move { write(attempt.json(StatusCode::CREATED, PAYMENT)?, saver).await };
            written.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        };
        authenticated(Router::new().route("/payments", on_post(handler)), layer.clone())
    });
    let save_in = async || pay_anew(&saving).await;
    let path = format!("in-transaction save, {name}");
    race(&path, save_in, "the engine saves", async || pay_anew(&plain).await).await?;
    let path = format!("save through `sql()`, {name}");
    race(&path, async || pay_anew(&scripted).await, "`save_in`", save_in).await
}
