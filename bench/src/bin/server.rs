//! The shared handler behind idem on the given store, or bare if the store is `none`.

use anyhow::Result;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Json, Router};
use deadpool_postgres::{Manager, Pool};
use idem_bench::app::{NewPayment, payments, saves_in_transaction, serve, store_url};
use idem_bench::{authenticated, engine, layer};
use idem_http::{Attempt, Reply};
use tokio_postgres::NoTls;

/// As many as its peer has.
const CONNECTIONS: usize = 32;
const INSERT: &str = "INSERT INTO payments (amount, currency, customer) VALUES ($1, $2, $3)";

#[tokio::main]
async fn main() -> Result<()> {
    let url = store_url()?;
    let routes = if saves_in_transaction() { saved_payments(&url)? } else { payments() };
    let app = match url.as_str() {
        "none" => routes,
        url => authenticated(routes, layer(engine().connect(url).await?)),
    };
    Ok(serve(app).await?)
}

fn saved_payments(url: &str) -> Result<Router> {
    let db = Pool::builder(Manager::new(url.parse()?, NoTls)).max_size(CONNECTIONS).build()?;
    let handler = async |State(db), attempt, Json(details)| {
        let saved = save_payment(db, attempt, details).await;
        saved.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")))
    };
    Ok(Router::new().route("/payments", post(handler)).with_state(db))
}

async fn save_payment(db: Pool, attempt: Attempt, details: NewPayment) -> Result<Reply> {
    let (payment, mut connection) = (details.capture(), db.get().await?);
    let (amount, currency, customer) = payment.columns();
    let tx = connection.transaction().await?;
    tx.execute(&tx.prepare_cached(INSERT).await?, &[&amount, &currency, &customer]).await?;
    let reply = attempt.json(StatusCode::CREATED, &payment)?;
    reply.save_in(&tx).await?;
    tx.commit().await?;
    Ok(reply)
}
