//! `autumn-web` on its memory, Redis or Postgres store.

mod shared;

use autumn_web::config::{DatabaseConfig, IdempotencyConfig};
use autumn_web::db::{RuntimeConnection, create_pool, scoped_transaction};
use autumn_web::idempotency::{
    DbIdempotencyStore, IdempotencyTx, MemoryIdempotencyStore, RedisIdempotencyStore,
};
use autumn_web::reexports::scoped_futures::ScopedFutureExt;
use autumn_web::{AutumnError, AutumnResult};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::post;
use axum::{Json, Router};
use diesel::{ExpressionMethods, PgConnection};
use diesel_async::RunQueryDsl;
use diesel_async::pooled_connection::deadpool::Pool;
use idem_bench_app::NewPayment;

use crate::shared::{RETENTION, Result, create_table, serve};

const CONNECTIONS: usize = 32;

diesel::table! {
    payments {
        id -> BigInt,
        amount -> BigInt,
        currency -> Text,
        customer -> Text,
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let (url, mut routes) = (idem_bench_app::store_url()?, idem_bench_app::payments());
    if url == "memory:" {
        return serve(routes, MemoryIdempotencyStore::new(RETENTION)).await;
    }
    if url.starts_with("redis:") {
        let mut config = IdempotencyConfig::default();
        config.redis.url = Some(url);
        return serve(routes, RedisIdempotencyStore::from_config(&config)?).await;
    }
    create_table::<PgConnection>(&url)?;
    let mut config = DatabaseConfig::default();
    (config.url, config.pool_size) = (Some(url), CONNECTIONS);
    let pool = create_pool(&config)?.ok_or("autumn-web made no pool")?;
    if idem_bench_app::saves_in_transaction() {
        routes = Router::new().route("/payments", post(save_payment)).with_state(pool.clone());
    }
    serve(routes, DbIdempotencyStore::new(pool, RETENTION)).await
}

/// Takes its connection straight from the pool: the `Db` extractor spends a round trip on a `SET`.
async fn save_payment(
    State(pool): State<Pool<RuntimeConnection>>,
    idempotency: IdempotencyTx,
    Json(details): Json<NewPayment>,
) -> AutumnResult<Response> {
    if !idempotency.is_active() {
        return Err(AutumnError::internal_server_error_msg("the transaction would save nothing"));
    }
    let (payment, mut connection) = (details.capture(), pool.get().await?);
    scoped_transaction(&mut *connection, |tx| {
        async move {
            let (amount, currency, customer) = payment.columns();
            let row = (
                payments::amount.eq(amount),
                payments::currency.eq(currency),
                payments::customer.eq(customer),
            );
            diesel::insert_into(payments::table).values(row).execute(tx).await?;
            idempotency.commit(tx, (StatusCode::CREATED, Json(payment))).await
        }
        .scope_boxed()
    })
    .await
}
