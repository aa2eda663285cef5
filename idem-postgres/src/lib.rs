#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod batch;
mod builder;
mod connections;
mod error;
mod procedures;
mod save;
mod schema;
mod set_up;
mod state;
mod tls;
mod url;

use std::num::NonZeroUsize;
use std::sync::Arc;

use idem_core::{Clock, Command, Location, Outcome, Profile, Store, StoreError, async_trait};

pub use crate::builder::Builder;
use crate::connections::Connections;
use crate::error::Failure;
use crate::procedures::Procedures;
pub use crate::save::Postgres;

const KIND: &str = "postgres";

/// Keeps records in a Postgres database that any number of servers share.
#[derive(Debug)]
pub struct PostgresStore {
    connections: Connections,
    procedures: Procedures,
    location: Location,
    calls_in_flight: NonZeroUsize,
    clock: Option<Arc<dyn Clock>>,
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
        let loan = self.connections.borrow().await?;
        let outcomes =
            batch::apply(&loan.client, &self.procedures, self.clock.as_deref(), &commands).await?;
        loan.give_back();
        Ok(outcomes)
    }

    async fn purge(&self, limit: usize) -> Result<usize, StoreError> {
        let loan = self.connections.borrow().await?;
        let now = self.clock.as_deref().map(Clock::now);
        let purged = match self.procedures.purge(&loan.client, limit, now).await {
            Ok(purged) => purged,
            Err(Failure::Locked) => 0,
            Err(Failure::Other(error)) => return Err(error),
        };
        loan.give_back();
        Ok(purged)
    }

    fn profile(&self) -> Profile {
        Profile {
            durable: Some(self.location.clone()),
            calls_in_flight: Some(self.calls_in_flight),
        }
    }
}
