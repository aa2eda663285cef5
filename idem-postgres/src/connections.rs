//! The connections that the store keeps for itself.

use std::fmt;
use std::time::Duration;

use deadpool::managed::Manager as _;
use deadpool_postgres::{ClientWrapper, Manager, Object, Pool, Timeouts};
use idem_core::StoreError;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;
use tokio_postgres::Error;

use crate::error::failed;

/// How long a connection from the application's pool has to show that it is alive.
const POOL_PATIENCE: Duration = Duration::from_secs(2);

/// Where new connections come from.
pub(crate) enum Source {
    /// `plaintext` is the second try of `sslmode=prefer`.
    Url {
        manager: Box<Manager>,
        plaintext: Option<Box<Manager>>,
    },
    Pool(Pool),
}

impl Source {
    pub(crate) async fn open(&self) -> Result<ClientWrapper, Error> {
        match self {
            Self::Url { manager, plaintext } => match (manager.create().await, plaintext) {
                (Err(error), Some(plaintext)) => plaintext.create().await.or(Err(error)),
                (opened, _) => opened,
            },
            Self::Pool(pool) => match timeout(POOL_PATIENCE, detach(pool)).await {
                Ok(Some(client)) => Ok(client),
                _ => pool.manager().create().await,
            },
        }
    }
}

/// Never queues behind handlers, which would let them starve renewals.
async fn detach(pool: &Pool) -> Option<ClientWrapper> {
    let at_once = Timeouts { wait: Some(Duration::ZERO), ..pool.timeouts() };
    let client = Object::take(pool.timeout_get(&at_once).await.ok()?);
    client.batch_execute("").await.ok()?;
    Some(client)
}

pub(crate) struct Connections {
    source: Source,
    idle: Mutex<Vec<ClientWrapper>>,
    room: Semaphore,
}

impl Connections {
    pub(crate) fn new(source: Source, idle: Vec<ClientWrapper>, most: usize) -> Self {
        Self { source, idle: Mutex::new(idle), room: Semaphore::new(most) }
    }

    pub(crate) async fn borrow(&self) -> Result<Loan<'_>, StoreError> {
        let permit = self.room.acquire().await.map_err(StoreError::new)?;
        let client = match self.take_idle() {
            Some(client) => client,
            None => self.source.open().await.map_err(|error| failed(&error))?,
        };
        Ok(Loan { client, others: CloseOnDrop(Some(&self.idle)), _permit: permit })
    }

    fn take_idle(&self) -> Option<ClientWrapper> {
        let mut idle = self.idle.lock();
        idle.retain(|client| !client.is_closed());
        idle.pop()
    }
}

/// Leaves out the source, whose settings may hold a credential.
impl fmt::Debug for Connections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connections").field("idle", &self.idle.lock().len()).finish_non_exhaustive()
    }
}

/// A connection for one call. Unless it is given back it is closed, as its call may still be running.
pub(crate) struct Loan<'a> {
    pub(crate) client: ClientWrapper,
    /// What broke one connection has probably broken the idle ones, and each would cost a deadline.
    others: CloseOnDrop<'a>,
    _permit: SemaphorePermit<'a>,
}

impl Loan<'_> {
    pub(crate) fn give_back(mut self) {
        if let Some(idle) = self.others.0.take() {
            idle.lock().push(self.client);
        }
    }
}

struct CloseOnDrop<'a>(Option<&'a Mutex<Vec<ClientWrapper>>>);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(idle) = self.0 {
            idle.lock().clear();
        }
    }
}
