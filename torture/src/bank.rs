//! The application's messages and tables, which servers write and the audit reads.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use deadpool_postgres::{Manager, Pool};
use serde::{Deserialize, Serialize};

pub(crate) const ROUTE: &str = "/transfers";
/// Begins the body of the handler's own 500, to tell it from any other.
pub(crate) const FAILED: &str = "the transfer failed";
/// The header of a response that was given before it was stored.
pub(crate) const UNSAVED: &str = "torture-unsaved";
pub(crate) const ACCOUNTS: i64 = 1000;

/// Numbers a transfer. Its idempotency key is made from this number alone.
pub(crate) type Operation = i64;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Transfer {
    pub(crate) operation: Operation,
    pub(crate) payer: i64,
    pub(crate) payee: i64,
    pub(crate) amount: i64,
}

impl Transfer {
    /// Each account with its change, in account order so that transactions cannot deadlock.
    pub(crate) fn changes(&self) -> [(i64, i64); 2] {
        let mut changes = [(self.payer, -self.amount), (self.payee, self.amount)];
        changes.sort_unstable();
        changes
    }
}

/// A ledger row, which is also the body of the response.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Entry {
    /// Random. A database may give a rolled-back row's serial number to the next run.
    pub(crate) id: i64,
    pub(crate) transfer: Transfer,
}

impl Entry {
    pub(crate) fn new(transfer: Transfer) -> Self {
        Self { id: rand::random_range(0..i64::MAX), transfer }
    }

    pub(crate) fn columns(&self) -> [i64; 5] {
        let Transfer { operation, payer, payee, amount } = self.transfer;
        [self.id, operation, payer, payee, amount]
    }

    fn from_columns([id, operation, payer, payee, amount]: [i64; 5]) -> Self {
        Self { id, transfer: Transfer { operation, payer, payee, amount } }
    }
}

pub(crate) const ADD_ENTRY: &str = "INSERT INTO ledger VALUES ($1, $2, $3, $4, $5)";
pub(crate) const CHANGE_BALANCE: &str = "UPDATE accounts SET balance = balance + $1 WHERE id = $2";

/// Nothing in the ledger is unique, so that only idem stands in the way of a duplicate.
pub(crate) fn schema() -> String {
    let accounts: Vec<_> = (0..ACCOUNTS).map(|id| format!("({id}, 0)")).collect();
    format!(
        "CREATE TABLE ledger (id bigint, operation bigint, payer bigint, payee bigint, amount bigint);
         CREATE TABLE accounts (id bigint PRIMARY KEY, balance bigint NOT NULL);
         INSERT INTO accounts VALUES {};",
        accounts.join(", ")
    )
}

/// The application's own way into the database.
pub(crate) enum Connection {
    Sqlite(Arc<tokio::sync::Mutex<rusqlite::Connection>>),
    Postgres(Pool),
}

impl Connection {
    pub(crate) fn open(url: &str) -> Result<Self> {
        if let Some(path) = url.strip_prefix("sqlite:") {
            let connection = rusqlite::Connection::open(path)?;
            connection.busy_timeout(Duration::from_secs(30))?;
            // Only a power cut could undo such a commit, and a sync for each would set the run's pace.
            connection.pragma_update(None, "synchronous", "NORMAL")?;
            return Ok(Self::Sqlite(tokio::sync::Mutex::new(connection).into()));
        }
        let manager = Manager::new(url.parse()?, tokio_postgres::NoTls);
        Ok(Self::Postgres(Pool::builder(manager).max_size(8).build()?))
    }

    pub(crate) async fn execute(&self, sql: &str) -> Result<()> {
        match self {
            Self::Sqlite(connection) => connection.lock().await.execute_batch(sql)?,
            Self::Postgres(pool) => pool.get().await?.batch_execute(sql).await?,
        }
        Ok(())
    }

    pub(crate) async fn ledger(&self) -> Result<Vec<Entry>> {
        Ok(self.table("ledger").await?.into_iter().map(Entry::from_columns).collect())
    }

    /// Reads a table of `N` whole numbers.
    pub(crate) async fn table<const N: usize>(&self, name: &str) -> Result<Vec<[i64; N]>> {
        let sql = format!("SELECT * FROM {name}");
        Ok(match self {
            Self::Sqlite(connection) => connection
                .lock()
                .await
                .prepare(&sql)?
                .query_map([], |row| Ok(std::array::from_fn(|column| row.get_unwrap(column))))?
                .collect::<Result<_, _>>()?,
            Self::Postgres(pool) => {
                let rows = pool.get().await?.query(&sql, &[]).await?;
                rows.iter().map(|row| std::array::from_fn(|column| row.get(column))).collect()
            }
        })
    }
}
