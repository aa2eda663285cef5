//! The store's options, and start-up.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::Pool;
use idem_core::{Clock, StoreError};
use tokio::time::timeout;

use crate::connections::Connections;
use crate::error::{cannot_open, no_answer};
use crate::hosts::Hosts;
use crate::keeper::Keeper;
use crate::records::Records;
use crate::set_up::Changes;
use crate::source::{Driver, Source};
use crate::url::Url;
use crate::{PostgresStore, url};

/// Long, as servers that start together take turns.
const SET_UP_PATIENCE: Duration = Duration::from_secs(10);

/// The options of a [`PostgresStore`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    schema: Option<String>,
    table: String,
    calls_in_flight: u16,
    changes: Changes,
    clock: Option<Arc<dyn Clock>>,
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self {
            schema: None,
            table: "idem_records".into(),
            calls_in_flight: 4,
            changes: Changes::Allowed,
            clock: None,
        }
    }

    /// The schema to keep everything in, which is created if it is missing.
    /// The default is the URL's `schema`, or else the first on the search path that holds a store,
    /// or else the connection's current schema.
    pub fn schema(self, name: impl Into<String>) -> Self {
        Self { schema: Some(name.into()), ..self }
    }

    /// The table of records, `idem_records` by default. The store's other names begin with it.
    /// It is taken as written, and may be up to 51 bytes long.
    pub fn table(self, name: impl Into<String>) -> Self {
        Self { table: name.into(), ..self }
    }

    /// The most batches at a time, 4 by default. The store uses a connection for each, and one to renew leases.
    pub fn calls_in_flight(self, calls: u16) -> Self {
        Self { calls_in_flight: calls, ..self }
    }

    /// Tells the time by `clock` instead of the database's.
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Some(Arc::new(clock)), ..self }
    }

    /// Neither creates nor upgrades the store: one that is missing or old is an error.
    pub fn existing_only(self) -> Self {
        Self { changes: Changes::Forbidden, ..self }
    }

    /// The SQL that creates or upgrades the store, for a migration. The store then starts with no DDL rights.
    ///
    /// Its schema is `public` unless [`schema`](Self::schema) names another.
    pub fn setup_sql(&self) -> Result<String, StoreError> {
        Records::set_up_sql(self.schema.as_deref(), &self.table)
    }

    /// Like [`setup_sql`](Self::setup_sql), and heeds the URL's `schema`. It does not connect.
    pub fn setup_sql_for(&self, url: &str) -> Result<String, StoreError> {
        let in_url = url::parse(url).map_err(cannot_open)?.options.take("schema");
        Records::set_up_sql(self.schema.as_deref().or(in_url.as_deref()), &self.table)
    }

    /// Connects to a `postgres://` URL, and creates or upgrades the store if need be.
    pub async fn connect(mut self, url: &str) -> Result<PostgresStore, StoreError> {
        let Url { config, addresses, mut options } = url::parse(url).map_err(cannot_open)?;
        self.schema = self.schema.or(options.take("schema"));
        let hosts = Hosts::new(config, addresses, &mut options).map_err(cannot_open)?;
        options.refuse_the_rest().map_err(cannot_open)?;
        self.start(Source::Url(Box::new(hosts))).await
    }

    /// Takes connections out of `pool` for good, and creates or upgrades the store if need be.
    ///
    /// The pool opens others in their place. While it is exhausted the store connects through the pool's
    /// manager, which runs none of the pool's hooks.
    pub async fn pool(self, pool: Pool) -> Result<PostgresStore, StoreError> {
        self.start(Source::Pool(pool)).await
    }

    async fn start(self, source: Source) -> Result<PostgresStore, StoreError> {
        let calls_in_flight = NonZeroUsize::new(self.calls_in_flight.into())
            .ok_or_else(|| cannot_open("`calls_in_flight` is 0; allow at least 1"))?;
        let source = Arc::new(source);
        let open = async || source.open(Driver::AnyRuntime).await.map_err(cannot_open);

        let mut first = open().await?;
        let set_up = Records::set_up(
            &mut first,
            self.schema.as_deref(),
            &self.table,
            self.changes,
            self.clock,
        );
        let records = timeout(SET_UP_PATIENCE, set_up)
            .await
            .map_err(|_| cannot_open(no_answer(SET_UP_PATIENCE)))??;
        let records = Arc::new(records);
        let (keeper, thread) =
            Keeper::start(source.clone(), records.clone()).await.map_err(cannot_open)?;
        let begin = async |client| records.begin_session(client).await.map_err(cannot_open);
        let mut idle = vec![begin(first).await?];
        // Later, handlers may have emptied the pool.
        while matches!(*source, Source::Pool(_)) && idle.len() < calls_in_flight.get() {
            idle.push(begin(open().await?).await?);
        }
        let connections =
            Connections::new(source, records.clone(), keeper.clone(), idle, calls_in_flight.get());
        Ok(PostgresStore { connections, keeper, _thread: thread, records, calls_in_flight })
    }
}
