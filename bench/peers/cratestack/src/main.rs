//! `cratestack-axum` on the Postgres store of `cratestack-sqlx`.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use cratestack_axum::idempotency::IdempotencyLayer;
use cratestack_sqlx::SqlxIdempotencyStore;
use cratestack_sqlx::sqlx::postgres::PgPoolOptions;

const CONNECTIONS: u32 = 32;
const RETENTION: Duration = Duration::from_secs(24 * 60 * 60);

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let pool = PgPoolOptions::new()
        .max_connections(CONNECTIONS)
        // By default sqlx spends a round trip on a ping before every statement.
        .test_before_acquire(false)
        .connect(&idem_bench_app::store_url()?)
        .await?;
    let store = SqlxIdempotencyStore::new(pool);
    store.ensure_schema().await?;
    let layer = IdempotencyLayer::new(Arc::new(store), RETENTION);
    Ok(idem_bench_app::serve(idem_bench_app::payments().layer(layer)).await?)
}
