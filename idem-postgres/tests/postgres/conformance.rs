//! The conformance kit, by each way of reaching a database.

use idem_core::StoreError;
use idem_postgres::PostgresStore;
use idem_testkit::{FakeClock, Fixture};

use crate::support::{DIRECT, Database, PGBOUNCER, TLS};

const ODD_DEFAULTS: [&str; 5] = [
    "default_transaction_isolation = serializable",
    "timezone = 'Pacific/Chatham'",
    "datestyle = 'German'",
    "bytea_output = escape",
    "synchronous_commit = off",
];

macro_rules! suite {
    ($name:ident, $server:expr, $defaults:expr) => {
        mod $name {
            use super::*;

            struct Postgres(Database);

            impl Fixture for Postgres {
                type Store = PostgresStore;
                const DURABLE: bool = true;

                async fn create(clock: FakeClock) -> Result<Self, StoreError> {
                    let mut database = Database::on($server, $defaults).await;
                    database.clock = clock;
                    Ok(Self(database))
                }

                async fn open(&self) -> Result<PostgresStore, StoreError> {
                    self.0.builder().connect(&self.0.url).await
                }
            }

            idem_testkit::conformance!(Postgres);
        }
    };
}

suite!(direct, DIRECT, &[]);
suite!(through_pgbouncer, PGBOUNCER, &[]);
suite!(over_tls, TLS, &[]);
suite!(with_odd_defaults_through_pgbouncer, PGBOUNCER, &ODD_DEFAULTS);
