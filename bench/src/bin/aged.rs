//! `aged STORE RECORDS`: the server, on a store that already holds that many records, one of which
//! expires for each new key. `GET /backlog` says how many have expired and are not purged yet.
//!
//! The store's clock is the count of claims, so the balance holds at any speed.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Json;
use axum::routing::get;
use idem_bench::app::{payments, serve, store_url};
use idem_bench::{authenticated, engine, layer};
use idem_core::{
    Action, Clock, Command, Outcome, Profile, Store, StoreError, Timestamp, async_trait,
};
use idem_http::{PostgresStore, SqliteStore};

const TICK: Duration = Duration::from_millis(1);
/// What the handler's response takes once it is sealed.
const SEALED_BYTES: usize = 330;

#[derive(Clone, Debug, Default)]
struct Claims(Arc<AtomicI64>);

impl Clock for Claims {
    fn now(&self) -> Timestamp {
        Timestamp(self.0.load(Relaxed) * TICK.as_micros() as i64)
    }
}

struct Counted {
    store: Box<dyn Store>,
    claims: Claims,
    purged: AtomicI64,
}

#[async_trait]
impl Store for Counted {
    async fn apply(&self, commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        let claims =
            commands.iter().filter(|command| matches!(command.action, Action::Claim(_))).count();
        self.claims.0.fetch_add(claims as i64, Relaxed);
        self.store.apply(commands).await
    }

    async fn purge(&self, limit: usize) -> Result<usize, StoreError> {
        let purged = self.store.purge(limit).await?;
        self.purged.fetch_add(purged as i64, Relaxed);
        Ok(purged)
    }

    fn profile(&self) -> Profile {
        self.store.profile()
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = store_url()?;
    let records: u32 = std::env::args().nth(2).context("usage: aged STORE RECORDS")?.parse()?;
    let claims = Claims::default();
    let store: Box<dyn Store> = if url.starts_with("sqlite:") {
        Box::new(SqliteStore::connect(&url).await?.clock(claims.clone()))
    } else {
        Box::new(PostgresStore::builder().clock(claims.clone()).connect(&url).await?)
    };
    let store = Arc::new(Counted { store, claims, purged: AtomicI64::new(0) });
    fill(&url, records).await?;

    let layer = layer(engine().store(Arc::clone(&store))?).retention(records * TICK);
    let backlog = async move || Json(store.claims.0.load(Relaxed) - store.purged.load(Relaxed));
    Ok(serve(authenticated(payments(), layer).route("/backlog", get(backlog))).await?)
}

/// Adds completed records that expire one a tick. Through the store, ten million would take half an hour.
async fn fill(url: &str, records: u32) -> Result<()> {
    let insert =
        "INSERT INTO idem_records (id, fingerprint, owner, expires_at, taken_over, response)";
    let tick = TICK.as_micros();
    if let Some(path) = url.strip_prefix("sqlite:") {
        rusqlite::Connection::open(path)?.execute_batch(&format!(
            "PRAGMA cache_size = -16000000;
             WITH RECURSIVE series (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM series WHERE n < {records})
             {insert} SELECT randomblob(32), randomblob(32), randomblob(16), n * {tick}, 0,
                             randomblob({SEALED_BYTES}) FROM series;
             PRAGMA wal_checkpoint(TRUNCATE);"
        ))?;
        return Ok(());
    }
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    let rows = format!(
        "{insert} SELECT sha256(int8send(n)), sha256(''), substr(sha256(''), 17), n * {tick}, false,
                         repeat('x', {SEALED_BYTES})::bytea FROM generate_series(1::bigint, {records}) n"
    );
    for statement in [&rows, "VACUUM ANALYZE idem_records", "CHECKPOINT"] {
        client.batch_execute(statement).await?;
    }
    Ok(())
}
