//! The API's own data.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::Json;
use backon::{BlockingRetryable, ConstantBuilder};
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, params_from_iter};
use serde_json::{Value, json};

use crate::error::Result;

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS transactions (id TEXT PRIMARY KEY, owner TEXT, amount TEXT, status TEXT, note TEXT);
    CREATE TABLE IF NOT EXISTS webhooks (id TEXT PRIMARY KEY, owner TEXT, url TEXT, secret TEXT);
    CREATE TABLE IF NOT EXISTS deliveries (id TEXT PRIMARY KEY, webhook TEXT);
    CREATE TABLE IF NOT EXISTS ledger (owner TEXT, path TEXT, entry TEXT);
    CREATE INDEX IF NOT EXISTS transactions_owner ON transactions (owner);
    CREATE INDEX IF NOT EXISTS webhooks_owner ON webhooks (owner);
    CREATE INDEX IF NOT EXISTS ledger_owner ON ledger (owner, path);
";

#[derive(Clone)]
pub(crate) struct Database {
    connection: Arc<Mutex<Connection>>,
    /// Whether idem's store is this same file, so that handlers can save their response with their writes.
    pub(crate) holds_store: bool,
}

impl Database {
    pub(crate) fn open(path: &Path, holds_store: bool) -> anyhow::Result<Self> {
        let open = || {
            Connection::open(path)
                .and_then(|connection| connection.execute_batch(SCHEMA).map(|()| connection))
        };
        // Switching to WAL does not wait for another server that is starting.
        let connection = open
            .retry(ConstantBuilder::new().with_delay(Duration::from_millis(20)).with_max_times(100))
            .when(|error| error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy))
            .call()
            .with_context(|| format!("cannot open --data {}", path.display()))?;
        Ok(Self { connection: Arc::new(Mutex::new(connection)), holds_store })
    }

    pub(crate) async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let connection = Arc::clone(&self.connection);
        tokio::task::spawn_blocking(move || work(&mut connection.lock())).await?
    }

    /// Gives `{"data": […]}` for a query whose one column is JSON.
    pub(crate) async fn list<const N: usize>(
        &self,
        query: &'static str,
        parameters: [String; N],
    ) -> Result<Json<Value>> {
        let list = move |db: &mut Connection| {
            let mut select = db.prepare(query)?;
            let rows =
                select.query_map(params_from_iter(parameters), |row| row.get::<_, String>(0))?;
            rows.map(|row| Ok(serde_json::from_str(&row?)?)).collect::<Result<Vec<Value>>>()
        };
        Ok(Json(json!({ "data": self.call(list).await? })))
    }
}

pub(crate) fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", uuid::Uuid::new_v4().simple())
}
