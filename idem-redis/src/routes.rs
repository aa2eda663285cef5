//! Which server holds which key. It is learned from the servers' redirections, or from the sentinels.

use std::time::Duration;

use idem_core::StoreError;
use parking_lot::Mutex;
use redis::{ConnectionAddr, ConnectionInfo};
use tokio::time::sleep;

use crate::sentinels::Sentinels;

/// The most that a store has.
pub(crate) const SHARDS: usize = 256;
/// The place of the key that identifies the store. Each shard's place is its number.
pub(crate) const IDENTITY: usize = SHARDS;
const ASK_SENTINELS_EVERY: Duration = Duration::from_secs(1);

/// A server, by its position among those that are known.
pub(crate) type Node = usize;

#[derive(Debug)]
pub(crate) struct Routes {
    /// All but the address is the same for every server.
    template: ConnectionInfo,
    sentinels: Option<Sentinels>,
    table: Mutex<Table>,
}

#[derive(Debug)]
struct Table {
    known: Vec<ConnectionAddr>,
    owners: [Option<Node>; IDENTITY + 1],
    /// The server to try first for a key with no owner.
    default_node: Node,
}

impl Routes {
    pub(crate) fn new(
        template: ConnectionInfo,
        known: Vec<ConnectionAddr>,
        sentinels: Option<Sentinels>,
    ) -> Self {
        let table = Table { known, owners: [None; _], default_node: 0 };
        Self { template, sentinels, table: Mutex::new(table) }
    }

    pub(crate) fn info(&self, node: Node) -> ConnectionInfo {
        self.template.clone().set_addr(self.table.lock().known[node].clone())
    }

    pub(crate) fn owner(&self, place: usize) -> Option<Node> {
        self.table.lock().owners[place]
    }

    pub(crate) fn learn(&self, place: usize, node: Node) {
        self.table.lock().owners[place] = Some(node);
    }

    /// Stops counting on a server that failed or fell silent. Its keys may have a new owner.
    pub(crate) fn doubt(&self, node: Node) {
        let mut table = self.table.lock();
        table.owners.iter_mut().for_each(|owner| *owner = owner.filter(|&it| it != node));
        if table.default_node == node {
            table.default_node = (node + 1) % table.known.len();
        }
    }

    /// A server to ask for a key with no owner: one that is not down, if there is any.
    pub(crate) async fn default_node(
        &self,
        is_down: impl Fn(Node) -> bool,
    ) -> Result<Node, StoreError> {
        if let Some(sentinels) = &self.sentinels {
            return self.primary(sentinels).await;
        }
        let table = self.table.lock();
        let mut nodes = (table.default_node..table.known.len()).chain(0..table.default_node);
        Ok(nodes.find(|&node| !is_down(node)).unwrap_or(table.default_node))
    }

    /// The server that a redirection from `sender` names, in words such as `3999 10.0.0.7:6379`.
    pub(crate) fn named_by(&self, sender: Node, redirection: &str) -> Option<Node> {
        let (host, port) = redirection.split_once(' ')?.1.rsplit_once(':')?;
        let beside = self.info(sender);
        Some(self.node(beside.addr(), host.trim_matches(['[', ']']), port.parse().ok()?))
    }

    /// Never ends if there are sentinels. A primary that they have replaced goes on taking writes for a while.
    pub(crate) async fn follow_sentinels(&self) {
        let Some(sentinels) = &self.sentinels else { return };
        loop {
            sleep(ASK_SENTINELS_EVERY).await;
            if let Ok(primary) = self.primary(sentinels).await {
                self.table.lock().owners.fill(Some(primary));
            }
        }
    }

    async fn primary(&self, sentinels: &Sentinels) -> Result<Node, StoreError> {
        let (host, port) = sentinels.primary().await?;
        Ok(self.node(self.template.addr(), &host, port))
    }

    /// An empty host is the host of `like`.
    fn node(&self, like: &ConnectionAddr, new_host: &str, new_port: u16) -> Node {
        let mut address = like.clone();
        if let ConnectionAddr::Tcp(host, port) | ConnectionAddr::TcpTls { host, port, .. } =
            &mut address
        {
            *port = new_port;
            if !new_host.is_empty() {
                *host = new_host.into();
            }
        }
        let known = &mut self.table.lock().known;
        known.iter().position(|it| *it == address).unwrap_or_else(|| {
            known.push(address);
            known.len() - 1
        })
    }
}
