#![doc = include_str!("../README.md")]
#![cfg_attr(docsrs, feature(doc_cfg))]

mod checkpoint;
mod database;
mod open;
mod rows;
mod save;
mod url;

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::SystemTime;

use idem_core::{
    Clock, Command, Location, Outcome, Profile, Store, StoreError, Timestamp, async_trait,
};
use tokio::sync::oneshot;

use crate::database::Database;
pub use crate::save::Sqlite;

const KIND: &str = "sqlite";

type Job = Box<dyn FnOnce(&mut Database) + Send>;

/// Keeps records in a SQLite file, in tables whose names begin with `idem_`.
#[derive(Debug)]
pub struct SqliteStore {
    /// The connection has a thread of its own, so a full blocking pool cannot hold up renewals.
    jobs: mpsc::Sender<Job>,
    location: Location,
    clock: Option<Arc<dyn Clock>>,
}

impl SqliteStore {
    /// Opens the file, creating it and the tables if they are missing.
    pub async fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let path = path.as_ref().to_owned();
        let (jobs, queue) = mpsc::channel::<Job>();
        let (report, opened) = oneshot::channel();
        let serve = move || match open::open(&path) {
            Ok((mut database, id)) => {
                let _ = report.send(Ok(id));
                queue.into_iter().for_each(|job| job(&mut database));
            }
            Err(error) => drop(report.send(Err(error))),
        };
        thread::Builder::new().name("idem-sqlite".into()).spawn(serve).map_err(StoreError::new)?;
        let id = opened.await.map_err(|_| stopped())??;
        Ok(Self {
            jobs,
            location: Location { kind: KIND, name: "idem_records".into(), id },
            clock: None,
        })
    }

    /// Opens the file that `sqlite:PATH` or `sqlite://PATH` names.
    pub async fn connect(url: &str) -> Result<Self, StoreError> {
        Self::open(url::path(url)?).await
    }

    /// Tells the time by `clock` instead of the system's.
    #[must_use]
    pub fn clock(self, clock: impl Clock) -> Self {
        Self { clock: Some(Arc::new(clock)), ..self }
    }

    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Database, &dyn Fn() -> Timestamp) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let (reply, answer) = oneshot::channel();
        let clock = self.clock.clone();
        let now =
            move || clock.as_ref().map_or_else(|| SystemTime::now().into(), |clock| clock.now());
        let job: Job = Box::new(move |database| {
            if !reply.is_closed() {
                let _ = reply.send(work(database, &now));
            }
        });
        self.jobs.send(job).map_err(|_| stopped())?;
        answer.await.map_err(|_| stopped())?.map_err(StoreError::new)
    }
}

fn stopped() -> StoreError {
    StoreError::new("the SQLite store's thread has stopped")
}

#[async_trait]
impl Store for SqliteStore {
    async fn apply(&self, commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        self.call(move |database, now| database.apply(&commands, now)).await
    }

    async fn purge(&self, limit: usize) -> Result<usize, StoreError> {
        self.call(move |database, now| database.purge(limit, now())).await
    }

    fn profile(&self) -> Profile {
        Profile { durable: Some(self.location.clone()), calls_in_flight: Some(NonZeroUsize::MIN) }
    }
}
