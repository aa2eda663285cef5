//! A connection that is ready for the store's calls.
//!
//! One that leads to Postgres itself is the store's alone, so its settings are made once and the calls of
//! requests are prepared. Behind a pooler, each call may reach another backend, so each is parsed afresh
//! and makes its own settings.

use std::ops::Deref;

use deadpool_postgres::ClientWrapper;
use futures_util::future::try_join_all;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error, Row, Statement};

use crate::pooler::is_direct;

/// What `sql/begin.sql` would otherwise set in each call. For the time limit, see `sql/end.sql`.
const SETTINGS: &str = "SET default_transaction_isolation = 'read committed'; \
    SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan; SET lock_timeout = '100ms'; \
    SET jit = off; SET statement_timeout = 0; SET idem.is_set_up = on";

pub(crate) type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub(crate) struct Session {
    client: ClientWrapper,
    pub(crate) is_direct: bool,
    prepared: Vec<(String, Statement)>,
}

impl Session {
    pub(crate) async fn begin(client: ClientWrapper, frequent: &[&str]) -> Result<Self, Error> {
        let (is_direct, mut prepared) = (is_direct(&client).await?, Vec::new());
        if is_direct {
            client.batch_execute(SETTINGS).await?;
            let statements = try_join_all(frequent.iter().map(|sql| client.prepare(sql))).await?;
            prepared = frequent.iter().map(|&sql| sql.to_owned()).zip(statements).collect();
        }
        Ok(Self { client, is_direct, prepared })
    }

    /// Takes one round trip.
    pub(crate) async fn call(
        &self,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<Row>, Error> {
        match self.prepared.iter().find(|(text, _)| text == sql) {
            Some((_, statement)) => {
                let values: Vec<_> = parameters.iter().map(|&(value, _)| value).collect();
                self.client.query(statement, &values).await
            }
            None => self.client.query_typed(sql, parameters).await,
        }
    }
}

impl Deref for Session {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
