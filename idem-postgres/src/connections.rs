//! The connections that batches, purges and scans share, and the cap on them.
//!
//! A backend outlives its connection while it waits, as for a synchronous standby. So the connection of a
//! dropped call keeps its place until it answers, or the server shows that nothing is running for it.
//!
//! Such a call is never cancelled. That would make its commit visible though no standby has it, and the
//! next call would read it and report success.

use std::fmt;
use std::iter::from_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use idem_core::StoreError;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;

use crate::ask::is_writable;
use crate::error::{no_answer, not_sent, still_waiting};
use crate::keeper::{Keeper, close};
use crate::pooler::greeted_pid;
use crate::records::Records;
use crate::session::Session;
use crate::source::{Driver, Source};

/// Less than a call's deadline, so that the engine hears that nothing was sent.
const BORROW_PATIENCE: Duration = Duration::from_secs(4);
/// How often the server is asked about a connection that has not answered.
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub(crate) struct Connections {
    source: Arc<Source>,
    records: Arc<Records>,
    keeper: Keeper,
    idle: Mutex<Vec<Session>>,
    /// Each connection that is not idle holds one. A new one is opened only when none is idle.
    places: Arc<Semaphore>,
    most: usize,
    /// How many places are held by connections that were set aside and have not answered.
    overdue: AtomicUsize,
}

impl Connections {
    pub(crate) fn new(
        source: Arc<Source>,
        records: Arc<Records>,
        keeper: Keeper,
        idle: Vec<Session>,
        most: usize,
    ) -> Arc<Self> {
        let places = Arc::new(Semaphore::new(most));
        Arc::new(Self {
            source,
            records,
            keeper,
            idle: Mutex::new(idle),
            places,
            most,
            overdue: AtomicUsize::new(0),
        })
    }

    /// Runs `call` on a connection of its own, which is examined afterwards unless all went well.
    pub(crate) async fn lend<T>(
        self: &Arc<Self>,
        call: impl AsyncFnOnce(&Session) -> Result<T, StoreError>,
        went_well: impl FnOnce(&T) -> bool,
    ) -> Result<T, StoreError> {
        let place = self.place().await?;
        let connection = match self.take_idle() {
            Some(client) => Connection { client, _place: place },
            None => self.open(place).await?,
        };
        let mut loan = Loan { connections: self, connection: None };
        let answer = call(&loan.connection.insert(connection).client).await?;
        if let Some(connection) = loan.connection.take_if(|_| went_well(&answer)) {
            self.put_back(connection);
        }
        Ok(answer)
    }

    /// First come, first served, so that batches cannot starve a purge.
    async fn place(&self) -> Result<OwnedSemaphorePermit, StoreError> {
        let mut turn = pin!(self.places.clone().acquire_owned());
        loop {
            match timeout(BORROW_PATIENCE, &mut turn).await {
                Ok(place) => return place.map_err(not_sent),
                Err(_) if self.overdue.load(Relaxed) < self.most => {}
                Err(_) => return Err(still_waiting()),
            }
        }
    }

    /// Opens on a task, so that a slow connection is there for the next call if this one cannot wait.
    async fn open(self: &Arc<Self>, place: OwnedSemaphorePermit) -> Result<Connection, StoreError> {
        let (reply, opened) = oneshot::channel();
        let this = self.clone();
        tokio::spawn(async move {
            let opened = match this.source.open(Driver::AnyRuntime).await {
                Ok(client) => this.records.begin_session(client).await,
                Err(reason) => Err(reason),
            };
            if let Err(Ok(unwanted)) =
                reply.send(opened.map(|client| Connection { client, _place: place }))
            {
                this.put_back(unwanted);
            }
        });
        let opened = timeout(BORROW_PATIENCE, opened)
            .await
            .map_err(|_| not_sent(no_answer(BORROW_PATIENCE)))?;
        opened.map_err(not_sent)?.map_err(not_sent)
    }

    fn take_idle(&self) -> Option<Session> {
        let mut idle = self.idle.lock();
        idle.retain(|client| !client.is_closed());
        idle.pop()
    }

    fn put_back(&self, connection: Connection) {
        self.idle.lock().push(connection.client);
    }

    /// What broke one connection has probably broken the idle ones, and each would cost a deadline.
    fn set_aside_with_the_idle(self: &Arc<Self>, connection: Connection) {
        let idle = from_fn(|| {
            let place = self.places.clone().try_acquire_owned().ok()?;
            Some(Connection { client: self.take_idle()?, _place: place })
        });
        for connection in idle.chain([connection]).collect::<Vec<_>>() {
            self.keeper.spawn(self.clone().examine(connection));
        }
    }

    /// The question waits its turn behind any call, so an answer means that the call is over.
    async fn examine(self: Arc<Self>, connection: Connection) {
        let is_fit = tokio::select! {
            answer = is_writable(&connection.client) => answer.unwrap_or(false),
            () = self.found_unreachable(&connection.client) => false,
        };
        if is_fit { self.put_back(connection) } else { close(connection.client).await }
    }

    /// Ends once the server shows that it is running no call for `client`.
    ///
    /// It looks twice, because a server that has just resumed may not have begun a call yet.
    async fn found_unreachable(&self, client: &Client) {
        sleep(LOOK_EVERY).await;
        let pid = greeted_pid(client).await;
        let _counted = Counted::among(&self.overdue);
        let mut was_silent = false;
        loop {
            let stalled = self.keeper.find_stalled(pid).await;
            let is_silent = stalled.is_some_and(|it| it.shows_silence(self.overdue.load(Relaxed)));
            if is_silent && was_silent {
                return;
            }
            was_silent = is_silent;
            sleep(LOOK_EVERY).await;
        }
    }
}

/// Leaves out the source, whose settings may hold a credential.
impl fmt::Debug for Connections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connections").field("idle", &self.idle.lock().len()).finish_non_exhaustive()
    }
}

struct Connection {
    client: Session,
    _place: OwnedSemaphorePermit,
}

/// Sets aside the connection that it still holds when it is dropped.
struct Loan<'a> {
    connections: &'a Arc<Connections>,
    connection: Option<Connection>,
}

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take() {
            self.connections.set_aside_with_the_idle(connection);
        }
    }
}

struct Counted<'a>(&'a AtomicUsize);

impl<'a> Counted<'a> {
    fn among(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
