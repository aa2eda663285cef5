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

/// The request's body.
#[derive(Debug, Deserialize, Serialize)]
pub struct NewPayment {
    amount: i64,
    currency: String,
    customer: String,
    description: String,
}

/// The response's body.
#[derive(Debug, Serialize)]
pub struct Payment {
    /// Differs on every run, which tells a replay from a second run.
    id: u64,
    status: &'static str,
    #[serde(flatten)]
    details: NewPayment,
}

impl NewPayment {
    /// The handler's work, which is only to count a run.
    pub fn capture(self) -> Payment {
        Payment { id: RUNS.fetch_add(1, Ordering::Relaxed) + 1, status: "captured", details: self }
    }
}

impl Payment {
    /// Its `amount`, `currency` and `customer`, for the table `payments`.
    pub fn columns(&self) -> (i64, &str, &str) {
        (self.details.amount, &self.details.currency, &self.details.customer)
    }
}

/// The first argument: `memory:`, `sqlite:PATH`, `postgres://…` or `redis://…`.
///
/// # Errors
///
/// If it is missing.
pub fn store_url() -> io::Result<String> {
    std::env::args()
        .nth(1)
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidInput, "usage: SERVER <store-url>"))
}

/// Whether the second argument asks for a handler that inserts each payment into the store's
/// database, and saves its response in the same transaction.
pub fn saves_in_transaction() -> bool {
    std::env::args().nth(2).is_some_and(|way| way == "in-transaction")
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
    (StatusCode::CREATED, Json(details.capture()))
}
