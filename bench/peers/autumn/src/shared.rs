//! What the programs for both databases do alike.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use autumn_web::idempotency::{IdempotencyLayer, IdempotencyStore};
use autumn_web::migrate::FRAMEWORK_MIGRATIONS;
use axum::Router;
use diesel::Connection;
use diesel::migration::MigrationSource;

pub type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

pub const RETENTION: Duration = Duration::from_secs(24 * 60 * 60);

/// With its layer alone. An application also pays for the framework's other middleware.
pub async fn serve(routes: Router, store: impl IdempotencyStore) -> Result<()> {
    Ok(idem_bench_app::serve(routes.layer(IdempotencyLayer::new(Arc::new(store)))).await?)
}

/// Runs the one migration of the framework that its store needs.
pub fn create_table<C: Connection<Backend = autumn_web::RuntimeBackend> + 'static>(
    database: &str,
) -> Result<()> {
    let migrations = MigrationSource::<C::Backend>::migrations(&FRAMEWORK_MIGRATIONS)?;
    let migration = migrations
        .iter()
        .find(|migration| migration.name().to_string().ends_with("create_idempotency_keys"))
        .ok_or("autumn-web has no migration for its idempotency table")?;
    migration.run(&mut C::establish(database)?)
}
