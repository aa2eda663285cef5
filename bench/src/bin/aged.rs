//! `aged STORE RECORDS`: the server, on a store that already holds that many records, one of which
//! expires for each new key. `GET /backlog` says how many have expired and are not purged yet.
//!
//! The store's clock is the count of claims, so the balance holds at any speed.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Json;
use axum::routing::get;
use idem_bench::app::{payments, serve, store_url};
use idem_bench::{authenticated, engine, layer};
use idem_core::{
    Action, Claim, Clock, Command, Fingerprint, Outcome, Profile, RecordId, Sealed, Store,
    StoreError, Timestamp, Token, async_trait,
};
use idem_http::{PostgresStore, SqliteStore};

const TICK: Duration = Duration::from_millis(1);
const FILL_BATCH: u32 = 10_000;
/// What the handler's response takes once it is sealed.
const SEALED_BYTES: usize = 330;

#[derive(Clone, Debug, Default)]
struct Claims(Arc<AtomicI64>);

impl Clock for Claims {
    fn now(&self) -> Timestamp {
        Timestamp(self.0.load(Relaxed) * TICK.as_micros() as i64)
    }
}

struct Counted {
    store: Box<dyn Store>,
    claims: Claims,
    purged: AtomicI64,
}

#[async_trait]
impl Store for Counted {
    async fn apply(&self, commands: Vec<Command>) -> Result<Vec<Outcome>, StoreError> {
        let claims =
            commands.iter().filter(|command| matches!(command.action, Action::Claim(_))).count();
        self.claims.0.fetch_add(claims as i64, Relaxed);
        self.store.apply(commands).await
    }

    async fn purge(&self, limit: usize) -> Result<usize, StoreError> {
        let purged = self.store.purge(limit).await?;
        self.purged.fetch_add(purged as i64, Relaxed);
        Ok(purged)
    }

    fn profile(&self) -> Profile {
        self.store.profile()
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let url = store_url()?;
    let records: u32 = std::env::args().nth(2).context("usage: aged STORE RECORDS")?.parse()?;
    let claims = Claims::default();
    let store: Box<dyn Store> = if url.starts_with("sqlite:") {
        Box::new(SqliteStore::connect(&url).await?.clock(claims.clone()))
    } else {
        Box::new(PostgresStore::builder().clock(claims.clone()).connect(&url).await?)
    };
    let store = Arc::new(Counted { store, claims, purged: AtomicI64::new(0) });
    for filled in (0..records).step_by(FILL_BATCH as usize) {
        fill(&store, FILL_BATCH.min(records - filled), records).await?;
    }

    let layer = layer(engine().store(Arc::clone(&store))?).retention(records * TICK);
    let backlog = async move || {
        Json(store.claims.0.load(Relaxed) - i64::from(records) - store.purged.load(Relaxed))
    };
    Ok(serve(authenticated(payments(), layer).route("/backlog", get(backlog))).await?)
}

async fn fill(store: &Counted, count: u32, records: u32) -> Result<()> {
    let (token, response) = (Token(rand::random()), Sealed(vec![7; SEALED_BYTES].into()));
    let ids: Vec<_> = (0..count).map(|_| RecordId(rand::random())).collect();
    let claims = (0..count).zip(&ids).map(|(index, &id)| {
        // The whole batch is claimed at one moment, and must still expire one by one.
        let retention = ((records - index) * TICK).into();
        let claim = Claim {
            fingerprint: Fingerprint(rand::random()),
            token,
            lease: TICK,
            retention,
            take_over: false,
        };
        Command { id, action: Action::Claim(claim) }
    });
    let acquired = store.apply(claims.rev().collect()).await?;
    ensure!(
        acquired.iter().all(|outcome| matches!(outcome, Outcome::Acquired { .. })),
        "a claim failed"
    );
    let complete =
        |&id| Command { id, action: Action::Complete { token, response: response.clone() } };
    let completed = store.apply(ids.iter().rev().map(complete).collect()).await?;
    ensure!(completed.iter().all(|outcome| *outcome == Outcome::Applied), "a save failed");
    Ok(())
}
