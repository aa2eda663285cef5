//! What the examples share: accounts, and the application behind their handlers.
//!
//! Every HTTP example serves `POST /{v1,v2}/{payments,orders}/{id}/refunds`. Run one, and send this twice:
//!
//! ```sh
//! curl -i http://127.0.0.1:3000/v1/payments/7/refunds -d '{"amount": 500}' \
//!     -H 'Authorization: Bearer alice-token' -H 'Idempotency-Key: refund-1'
//! ```

pub mod hyper_server;
pub mod rpc;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::StatusCode;
use idem_http::{Attempt, Engine, Reply};
use serde_json::json;

/// An authenticated caller.
#[derive(Clone, Copy, Debug)]
pub struct Account {
    /// Stays the same when the account's token changes.
    pub id: u64,
}

impl Account {
    /// Looks up an `Authorization` header. An application would ask its database.
    pub fn authenticate(header: Option<impl AsRef<[u8]>>) -> Option<Self> {
        match header?.as_ref() {
            b"Bearer alice-token" | b"Bearer alice-spare-token" => Some(Self { id: 1 }),
            b"Bearer bob-token" => Some(Self { id: 2 }),
            _ => None,
        }
    }
}

/// A response, or a status for the handler to report in its framework's own way.
pub type Outcome = Result<Reply, StatusCode>;

type Refund = dyn Fn(Attempt, String, Bytes) -> BoxFuture<'static, Outcome> + Send + Sync;

/// The application behind the handlers. The tests put a scripted one in its place.
#[derive(Clone)]
pub struct Shop(Arc<Refund>);

impl Shop {
    /// A shop that refunds with this function.
    pub fn new<F: Future<Output = Outcome> + Send + 'static>(
        refund: impl Fn(Attempt, String, Bytes) -> F + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |attempt, id, body| refund(attempt, id, body).boxed()))
    }

    /// A shop that numbers its refunds, so that a second run would show.
    pub fn numbering() -> Self {
        let count = AtomicU64::new(0);
        Self::new(move |attempt, id, _| {
            let number = count.fetch_add(1, Ordering::Relaxed) + 1;
            let refund =
                json!({ "refund": number, "of": id, "bank_key": attempt.derived_key("bank") });
            let reply = attempt.json(StatusCode::CREATED, &refund);
            std::future::ready(reply.or(Err(StatusCode::INTERNAL_SERVER_ERROR)))
        })
    }

    /// Refunds the payment or order `id`.
    pub async fn refund(&self, attempt: Attempt, id: String, body: Bytes) -> Outcome {
        (self.0)(attempt, id, body).await
    }
}

impl fmt::Debug for Shop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shop").finish_non_exhaustive()
    }
}

/// Where to listen: the first argument, or `127.0.0.1:3000`.
pub fn address() -> anyhow::Result<std::net::SocketAddr> {
    let address = std::env::args().nth(1).as_deref().unwrap_or("127.0.0.1:3000").parse()?;
    println!("serving on {address}");
    Ok(address)
}

/// Waits for Ctrl-C.
pub async fn interrupted() {
    if let Err(error) = tokio::signal::ctrl_c().await {
        eprintln!("stopping, because Ctrl-C cannot be watched: {error}");
    }
}

/// Waits for keyed handlers. A server's own shutdown misses those whose clients have gone.
pub async fn drain(engine: &Engine) {
    let unfinished = engine.drain(Duration::from_secs(30)).await;
    println!("stopped with {unfinished} operations unfinished");
}
