//! The store's tables and procedures, used over whichever connection it is given.

use std::sync::Arc;

use deadpool_postgres::ClientWrapper;
use idem_core::{
    Clock, Command, Location, Outcome, Page, Purged, Save, Scan, Statement, StoreError,
};
use tokio::time::timeout;
use tokio_postgres::Client;

use crate::clock::Timekeeper;
use crate::error::{cannot_open, describe, no_answer};
use crate::failure::Failure;
use crate::procedures::Procedures;
use crate::scan::Skipped;
use crate::schema::Names;
use crate::session::Session;
use crate::set_up::{self, Changes, Unusable};
use crate::source::CONNECT_PATIENCE;
use crate::{KIND, batch, scan, statement};

#[derive(Debug)]
pub(crate) struct Records {
    procedures: Procedures,
    names: Names,
    location: Location,
    /// An SQL comment that follows `CALL` in the calls of this instance, and in no saves.
    pub(crate) tag: String,
    skipped: Skipped,
}

impl Records {
    /// Finds the store, and upgrades or creates it if need be and `changes` allows.
    pub(crate) async fn set_up(
        client: &mut Client,
        schema: Option<&str>,
        table: &str,
        changes: Changes,
        clock: Option<Arc<dyn Clock>>,
    ) -> Result<Self, StoreError> {
        let unusable = |Unusable(reason)| cannot_open(reason);
        // Before the search, in which a name that cannot work would only fail obscurely.
        Names::new("public", table)?;
        let schema = match schema {
            Some(schema) => schema,
            None => &set_up::choose_schema(client, table).await.map_err(unusable)?,
        };
        let names = Names::new(schema, table)?;
        let id = set_up::open(client, &names, changes).await.map_err(unusable)?;
        let tag = format!("/* idem {:016x} */", rand::random::<u64>());
        let procedures = Procedures::new(&names.after_comment(&tag), Timekeeper::new(clock));
        // A step can only be told from an earlier reading.
        procedures.now(client).await.map_err(|failure| cannot_open(failure.into_error()))?;
        let location = Location { kind: KIND, id };
        Ok(Self { procedures, names, location, tag, skipped: Skipped::default() })
    }

    /// The SQL that creates or upgrades the store, for a migration.
    pub(crate) fn set_up_sql(schema: Option<&str>, table: &str) -> Result<String, StoreError> {
        Ok(Names::new(schema.unwrap_or("public"), table)?.set_up_sql())
    }

    /// Gives why it could not, and the fix.
    pub(crate) async fn begin_session(&self, client: ClientWrapper) -> Result<Session, String> {
        let session =
            timeout(CONNECT_PATIENCE, Session::begin(client, &self.procedures.frequent())).await;
        session.map_err(|_| no_answer(CONNECT_PATIENCE))?.map_err(|error| describe(&error))
    }

    pub(crate) async fn apply(
        &self,
        client: &Session,
        commands: &[Command],
    ) -> Result<Vec<Outcome>, StoreError> {
        batch::apply(client, &self.procedures, commands).await
    }

    pub(crate) async fn purge(&self, client: &Session, limit: usize) -> Result<Purged, StoreError> {
        match self.procedures.purge(client, limit).await {
            Ok(purged) => Ok(purged),
            Err(Failure::Locked) => Ok(Purged::default()),
            Err(failure) => Err(failure.into_error()),
        }
    }

    pub(crate) async fn scan(&self, client: &Session, scan: &Scan) -> Result<Page, StoreError> {
        scan::page(client, &self.procedures, scan, &self.skipped).await.map_err(Failure::into_error)
    }

    pub(crate) fn statement(&self, saves: &[Save]) -> Statement {
        statement::write(&self.names, &self.location, self.procedures.time.ask(), saves)
    }

    pub(crate) fn location(&self) -> Location {
        self.location.clone()
    }
}
