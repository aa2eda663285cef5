//! The handler and serving loop that every benchmarked server shares, so that servers differ only
//! in their idempotency layer.
//!
//! A server opens the store that [`store_url`] names, puts its layer around [`payments`], and
//! hands the result to [`serve`].

use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU64, Ordering};

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router};
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;

static RUNS: AtomicU64 = AtomicU64::new(0);

#[derive(Deserialize, Serialize)]
struct NewPayment {
    amount: u64,
    currency: String,
    customer: String,
    description: String,
}

#[derive(Serialize)]
struct Payment {
    /// Differs on every run, which tells a replay from a second run.
    id: u64,
    status: &'static str,
    #[serde(flatten)]
    details: NewPayment,
}

/// The only argument: `memory:`, `sqlite:PATH` or `postgres://…`.
///
/// # Errors
///
/// If it is missing.
pub fn store_url() -> io::Result<String> {
    std::env::args()
        .nth(1)
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "usage: SERVER <store-url>"))
}

/// `POST /payments`, which counts a run and answers 201.
pub fn payments() -> Router {
    Router::new().route("/payments", post(create_payment))
}

/// Serves `app` and `GET /runs` on a free loopback port, which it prints, until the process ends.
///
/// # Errors
///
/// If no port can be bound.
pub async fn serve(app: Router) -> io::Result<()> {
    let runs = get(|| async { Json(RUNS.load(Ordering::Relaxed)) });
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    println!("listening on http://{}", listener.local_addr()?);
    let listener = listener.tap_io(|stream| {
        if let Err(error) = stream.set_nodelay(true) {
            eprintln!("cannot set TCP_NODELAY: {error}");
        }
    });
    axum::serve(listener, app.route("/runs", runs)).await
}

async fn create_payment(Json(details): Json<NewPayment>) -> (StatusCode, Json<Payment>) {
    let payment =
        Payment { id: RUNS.fetch_add(1, Ordering::Relaxed) + 1, status: "captured", details };
    (StatusCode::CREATED, Json(payment))
}
