//! `autumn-web` on its SQLite store.

mod shared;

use autumn_web::db::RuntimeConnection;
use autumn_web::idempotency::DbIdempotencyStore;
use diesel::{ConnectionError, ConnectionResult, SqliteConnection};
use diesel_async::pooled_connection::deadpool::Pool;
use diesel_async::pooled_connection::{
    AsyncDieselConnectionManager, ManagerConfig, RecyclingMethod,
};
use diesel_async::{AsyncConnection, SimpleAsyncConnection};

use crate::shared::{RETENTION, Result, create_table, serve};

const CONNECTIONS: usize = 4;
/// The framework's own pool has `synchronous = NORMAL`, which can lose commits when the power fails.
const PRAGMAS: &str =
    "PRAGMA busy_timeout = 60000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";

#[tokio::main]
async fn main() -> Result<()> {
    let url = idem_bench_app::store_url()?;
    let path = url.strip_prefix("sqlite:").ok_or("the store must be sqlite:PATH")?;
    create_table::<SqliteConnection>(path)?;
    let mut config = ManagerConfig::default();
    config.custom_setup = Box::new(|path| Box::pin(connect(path)));
    // By default each use of a connection begins with a ping.
    config.recycling_method = RecyclingMethod::Fast;
    let manager = AsyncDieselConnectionManager::new_with_config(path, config);
    let pool = Pool::builder(manager).max_size(CONNECTIONS).build()?;
    // Connections that open together would race to turn WAL on.
    drop(pool.get().await?);
    serve(idem_bench_app::payments(), DbIdempotencyStore::new(pool, RETENTION)).await
}

async fn connect(path: &str) -> ConnectionResult<RuntimeConnection> {
    let mut connection = RuntimeConnection::establish(path).await?;
    connection.batch_execute(PRAGMAS).await.map_err(ConnectionError::CouldntSetupConfiguration)?;
    Ok(connection)
}
