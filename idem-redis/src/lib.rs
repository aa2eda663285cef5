#![doc = include_str!("../README.md")]

mod batch;
mod builder;
mod connection;
mod error;
mod identity;
mod keeper;
mod link;
mod member;
mod pool;
mod purge;
mod routes;
mod safety;
mod scan;
mod scripts;
mod sentinels;
mod shards;
mod url;

use std::num::NonZeroUsize;
use std::sync::Arc;

use idem_core::{
    Action, Command, Location, Outcome, Page, Profile, Purged, Scan, Store, StoreError, async_trait,
};

pub use crate::builder::Builder;
use crate::identity::Identity;
use crate::keeper::Keeper;
use crate::pool::{LINKS, Pool};
use crate::shards::Shards;

/// Keeps records in Redis or Valkey, which any number of servers share.
#[derive(Debug)]
pub struct RedisStore {
    shards: Arc<Shards>,
    batches: Pool,
    /// For scans and purges, which must not hold batches up.
    searches: Pool,
    keeper: Keeper,
    identity: Identity,
    location: Location,
}

impl RedisStore {
    /// Connects to a `redis://` URL with the default options, and creates the store if it is missing.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::builder().connect(url).await
    }

    /// Starts from the default options.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn apply(&self, commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        if commands.iter().all(|command| matches!(command.action, Action::Renew { .. })) {
            return self.keeper.renew(commands).await;
        }
        self.batches.lend(async |link| batch::apply(&self.shards, link, &commands).await).await
    }

    async fn scan(&self, scan: Scan) -> Result<Page, StoreError> {
        self.searches.lend(async |link| scan::page(&self.shards, link, &scan).await).await
    }

    async fn purge(&self, limit: usize) -> Result<Purged, StoreError> {
        let purge = async |link: &mut _| {
            self.identity.restore(&self.shards.servers, link).await;
            purge::purge(&self.shards, link, limit).await
        };
        self.searches.lend(purge).await
    }

    fn profile(&self) -> Profile {
        Profile { durable: Some(self.location.clone()), calls_in_flight: NonZeroUsize::new(LINKS) }
    }
}
