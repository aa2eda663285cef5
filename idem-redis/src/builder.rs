//! The store's options, and opening it.

use std::sync::Arc;

use idem_core::{Clock, Location, StoreError};
use redis::Client;

use crate::error::{cannot_open, reason_of};
use crate::identity::identify;
use crate::keeper::Keeper;
use crate::link::Servers;
use crate::pool::Pool;
use crate::routes::Routes;
use crate::safety::Demands;
use crate::shards::Shards;
use crate::{RedisStore, url};

/// Options for a [`RedisStore`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder {
    prefix: Option<String>,
    demands: Demands,
    is_existing_only: bool,
    clock: Option<Arc<dyn Clock>>,
}

impl Builder {
    /// What the store's keys start with. The default is the URL's `prefix`, or else `idem`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: Some(prefix.into()), ..self }
    }

    /// Uses a server that does not sync each write, or will not say. A crash can then lose the latest
    /// responses, whose requests run again if they are retried.
    pub fn accept_loss(mut self) -> Self {
        self.demands.accepts_loss = true;
        self
    }

    /// Waits until this many replicas have each claim and response, or as many as the URL asks for if that is more.
    pub fn replicas(mut self, replicas: u16) -> Self {
        self.demands.replicas = replicas;
        self
    }

    /// Tells the time by `clock` instead of the server's.
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Some(Arc::new(clock)), ..self }
    }

    /// Does not create the store: one that is missing is an error.
    pub fn existing_only(self) -> Self {
        Self { is_existing_only: true, ..self }
    }

    /// Connects to a `redis://`, `rediss://`, `valkey://` or `valkeys://` URL, and creates the store if it is missing.
    pub async fn connect(mut self, url: &str) -> Result<RedisStore, StoreError> {
        let url = url::parse(url).map_err(cannot_open)?;
        self.prefix = self.prefix.or(url.prefix);
        self.demands = Demands {
            accepts_loss: self.demands.accepts_loss || url.accepts_loss,
            replicas: self.demands.replicas.max(url.replicas),
            needs_cluster: url.needs_cluster,
        };
        self.start(url.routes).await
    }

    /// Opens connections of its own with the address, login and TLS settings of `client`, which may
    /// name any node of a cluster. It creates the store if it is missing.
    pub async fn client(self, client: &Client) -> Result<RedisStore, StoreError> {
        let info = client.get_connection_info();
        self.start(Routes::new(info.clone(), vec![info.addr().clone()], None)).await
    }

    async fn start(self, routes: Routes) -> Result<RedisStore, StoreError> {
        let prefix = self.prefix.as_deref().unwrap_or("idem");
        let servers = Servers::new(routes, self.demands, prefix);
        let batches = Pool::new();
        let found = batches
            .lend(async |link| identify(&servers, link, prefix, !self.is_existing_only).await);
        let identity = found.await.map_err(|error| cannot_open(reason_of(&error)))?;
        let shards = Arc::new(Shards::new(servers, identity.layout, self.clock.as_ref()));
        let keeper = Keeper::start(shards.clone()).await?;
        let location = Location { kind: "redis", id: identity.id.clone() };
        Ok(RedisStore { shards, batches, searches: Pool::new(), keeper, identity, location })
    }
}
