//! `rustango` on its database cache, in SQLite or Postgres.

use std::error::Error;
use std::sync::Arc;

use rustango::cache::DatabaseCache;
use rustango::idempotency::{IdempotencyLayer, IdempotencyRouterExt};
use rustango::sql::Pool;
use sqlx::pool::PoolOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{Database, Postgres, Sqlite};

const SQLITE_CONNECTIONS: u32 = 4;
const POSTGRES_CONNECTIONS: u32 = 16;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let pool = connect(&idem_bench_app::store_url()?).await?;
    let cache = DatabaseCache::new(pool, "idempotency");
    cache.ensure_table().await?;
    let app = idem_bench_app::payments().idempotency(IdempotencyLayer::new(Arc::new(cache)));
    Ok(idem_bench_app::serve(app).await?)
}

async fn connect(url: &str) -> sqlx::Result<Pool> {
    let Some(path) = url.strip_prefix("sqlite:") else {
        let pool = pool_of::<Postgres>(POSTGRES_CONNECTIONS);
        return Ok(pool.connect(url).await?.into());
    };
    let options = SqliteConnectOptions::new()
        .filename(path)
        .create_if_missing(true)
        .journal_mode(SqliteJournalMode::Wal)
        .synchronous(SqliteSynchronous::Full);
    let pool = pool_of::<Sqlite>(SQLITE_CONNECTIONS);
    Ok(pool.connect_with(options).await?.into())
}

fn pool_of<D: Database>(connections: u32) -> PoolOptions<D> {
    PoolOptions::new()
        .max_connections(connections)
        // By default sqlx spends a round trip on a ping before every statement.
        .test_before_acquire(false)
}
