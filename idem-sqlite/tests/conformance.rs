//! The SQLite store passes the conformance suite, with several connections on one file.

use idem_core::StoreError;
use idem_sqlite::SqliteStore;
use idem_testkit::{FakeClock, Fixture};
use tempfile::TempDir;

struct File {
    folder: TempDir,
    clock: FakeClock,
}

impl Fixture for File {
    type Store = SqliteStore;
    const DURABLE: bool = true;

    async fn create(clock: FakeClock) -> Result<Self, StoreError> {
        Ok(Self { folder: TempDir::new().map_err(StoreError::new)?, clock })
    }

    async fn open(&self) -> Result<SqliteStore, StoreError> {
        Ok(SqliteStore::open(self.folder.path().join("idem.db")).await?.clock(self.clock.clone()))
    }
}

idem_testkit::conformance!(File);
