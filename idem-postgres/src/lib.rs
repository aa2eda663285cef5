#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod ask;
mod batch;
mod builder;
mod certificates;
mod clock;
mod connections;
mod error;
mod failure;
mod hosts;
mod keeper;
mod pooler;
mod procedures;
mod records;
mod save;
mod scan;
mod schema;
mod session;
mod set_up;
mod source;
mod state;
mod statement;
mod tls;
mod url;
mod write;

use std::num::NonZeroUsize;
use std::sync::Arc;

use idem_core::{
    Action, Command, Outcome, Page, Profile, Purged, Save, Scan, Statement, Store, StoreError,
    async_trait,
};

pub use crate::builder::Builder;
use crate::connections::Connections;
use crate::error::none_failed;
use crate::keeper::{Keeper, Running};
use crate::records::Records;
pub use crate::save::Postgres;

const KIND: &str = "postgres";

/// Keeps records in a Postgres database that any number of servers share.
#[derive(Debug)]
pub struct PostgresStore {
    connections: Arc<Connections>,
    keeper: Keeper,
    _thread: Running,
    records: Arc<Records>,
    calls_in_flight: NonZeroUsize,
}

impl PostgresStore {
    /// Connects to a `postgres://` URL with the default options, and creates the store if it is missing.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::builder().connect(url).await
    }

    /// Starts from the default options.
    pub fn builder() -> Builder {
        Builder::new()
    }
}

#[async_trait]
impl Store for PostgresStore {
    async fn apply(&self, commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        self.keeper.note_use();
        if commands.iter().all(|command| matches!(command.action, Action::Renew { .. })) {
            return self.keeper.renew(commands).await;
        }
        let call = async |client: &_| self.records.apply(client, &commands).await;
        self.connections.lend(call, |outcomes| none_failed(outcomes)).await
    }

    async fn scan(&self, scan: Scan) -> Result<Page, StoreError> {
        self.connections.lend(async |client| self.records.scan(client, &scan).await, |_| true).await
    }

    async fn purge(&self, limit: usize) -> Result<Purged, StoreError> {
        self.connections
            .lend(async |client| self.records.purge(client, limit).await, |_| true)
            .await
    }

    fn statement(&self, saves: &[Save]) -> Statement {
        self.records.statement(saves)
    }

    fn profile(&self) -> Profile {
        Profile {
            durable: Some(self.records.location()),
            calls_in_flight: Some(self.calls_in_flight),
        }
    }
}
