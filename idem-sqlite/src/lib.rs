#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod batch;
mod checkpoint;
mod database;
mod error;
mod files;
#[cfg(target_os = "linux")]
mod flush;
mod keeper;
mod open;
mod purge;
mod queue;
mod room;
mod rows;
mod save;
mod scan;
mod schema;
mod shared;
mod time;
mod url;
mod volume;
mod witness;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;

use idem_core::{
    Action, Clock, Command, Location, Outcome, Page, Profile, Purged, Save, Scan, Statement, Store,
    StoreError, async_trait,
};
use tokio::sync::oneshot;

use crate::keeper::Keeper;
use crate::open::Create;
use crate::queue::Job;
pub use crate::save::Sqlite;
use crate::shared::Shared;
use crate::time::{SystemClock, Time};

const KIND: &str = "sqlite";

/// Keeps records in a SQLite file, in tables whose names begin with `idem_`.
#[derive(Debug)]
pub struct SqliteStore {
    /// The connection has a thread of its own, so a full blocking pool cannot hold up renewals.
    jobs: mpsc::Sender<Job>,
    scans: mpsc::Sender<scan::Request>,
    location: Location,
    shared: Arc<Shared>,
}

impl SqliteStore {
    /// Opens the file, creating it and the tables if they are missing, and upgrading tables that an
    /// earlier idem made.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        Self::start(path.as_ref().to_owned(), Create::FileAndTables, Time::watching(SystemClock))
            .await
    }

    /// Opens the file that `sqlite:PATH`, `sqlite://PATH` or `file:PATH` names. With `?mode=rw` the file
    /// must exist.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        let (path, create) = url::parse(url)?;
        let create = if create { Create::FileAndTables } else { Create::Tables };
        Self::start(path, create, Time::watching(SystemClock)).await
    }

    /// Like [`connect`](Self::connect), but fails where that would create or upgrade anything.
    pub async fn connect_existing(url: &str) -> Result<Self, StoreError> {
        Self::start(url::parse(url)?.0, Create::Nothing, Time::watching(SystemClock)).await
    }

    /// The file that [`connect`](Self::connect) would open for `url`.
    pub fn path_in(url: &str) -> Result<PathBuf, StoreError> {
        Ok(url::parse(url)?.0)
    }

    /// The SQL that [`open`](Self::open) runs, as a script. It creates a store or upgrades one, and changes
    /// nothing in one that is up to date.
    pub fn setup_sql() -> String {
        schema::script()
    }

    /// Tells the time by `clock` instead of the system's. Its jumps are believed at once.
    #[must_use]
    pub fn clock(self, clock: impl Clock) -> Self {
        self.shared.time.trust(clock);
        self
    }

    async fn start(path: PathBuf, create: Create, time: Time) -> Result<Self, StoreError> {
        let (jobs, queue) = mpsc::channel();
        let (report, opened) = oneshot::channel();
        let shared = Arc::new(Shared::new(time));
        let keepers = Arc::clone(&shared);
        let serve = move || match open::open(&path, create, open::PATIENCE) {
            Ok(opened) => {
                let id = opened.witness.store_id().to_owned();
                let mut keeper = Keeper::new(opened, keepers, create);
                let _ = report.send(Ok(id));
                queue::serve(&queue, &mut keeper);
                keeper.close();
            }
            Err(error) => drop(report.send(Err(error))),
        };
        thread::Builder::new().name("idem-sqlite".into()).spawn(serve).map_err(StoreError::new)?;
        let id = opened.await.map_err(|_| stopped())??;
        let scans = scan::start(Arc::clone(&shared)).map_err(StoreError::new)?;
        Ok(Self { jobs, scans, location: Location { kind: KIND, id }, shared })
    }

    async fn call<T: Send + 'static>(
        &self,
        is_urgent: bool,
        work: impl FnOnce(&mut Keeper) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        let work = Box::new(move |keeper: &mut Keeper| {
            if !reply.is_closed() {
                let _ = reply.send(work(keeper));
            }
        });
        self.jobs.send(Job { is_urgent, work }).map_err(|_| stopped().with_nothing_applied())?;
        answer.await.map_err(|_| stopped())?
    }
}

fn stopped() -> StoreError {
    StoreError::new("the SQLite store's thread has stopped")
}

#[async_trait]
impl Store for SqliteStore {
    async fn apply(&self, commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        let only_renews =
            commands.iter().all(|command| matches!(command.action, Action::Renew { .. }));
        self.call(only_renews, move |keeper| keeper.apply(&commands)).await
    }

    async fn scan(&self, scan: Scan) -> Result<Page, StoreError> {
        let (reply, answer) = oneshot::channel();
        self.scans.send((scan, reply)).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?
    }

    async fn purge(&self, limit: usize) -> Result<Purged, StoreError> {
        self.call(false, move |keeper| keeper.purge(limit)).await
    }

    fn statement(&self, saves: &[Save]) -> Statement {
        save::statement(saves, self.shared.store_id().as_deref(), self.shared.time.now().latest)
    }

    fn profile(&self) -> Profile {
        Profile { durable: Some(self.location.clone()), calls_in_flight: Some(NonZeroUsize::MIN) }
    }
}

#[cfg(test)]
mod tests;
