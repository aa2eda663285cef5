//! /v2: one handler that saves its response in its own transaction, and so takes effect exactly once.

use axum::extract::{MatchedPath, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Extension, Json, Router};
use idem_http::{Attempt, Reply};
use rusqlite::TransactionBehavior;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::auth::Account;
use crate::database::{Database, new_id};
use crate::error::Result;

#[derive(Deserialize, Serialize)]
struct Money {
    amount: Number,
    #[serde(skip_serializing_if = "Option::is_none")]
    metadata: Option<Value>,
}

#[derive(Deserialize, Serialize)]
struct Name {
    name: String,
}

pub(super) fn money_routes() -> Router<Database> {
    routes::<Money>(&[
        "/transactions",
        "/payment-intents",
        "/settlements",
        "/refunds",
        "/withdrawals",
        "/events",
    ])
}

pub(super) fn name_routes() -> Router<Database> {
    routes::<Name>(&["/organizations", "/applications"])
}

fn routes<T: DeserializeOwned + Serialize + Send + 'static>(paths: &[&str]) -> Router<Database> {
    paths.iter().fold(Router::new(), |router, path| router.route(path, post(create::<T>).get(list)))
}

async fn create<T: Serialize>(
    State(database): State<Database>,
    Extension(account): Extension<Account>,
    path: MatchedPath,
    attempt: Attempt,
    Json(request): Json<T>,
) -> Result<Reply> {
    let mut entry = serde_json::to_value(request)?;
    entry["id"] = new_id("led").into();
    let holds_store = database.holds_store;
    let write = move |db: &mut rusqlite::Connection| {
        let tx = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        tx.execute(
            "INSERT INTO ledger VALUES (?, ?, ?)",
            (account.owner(), path.as_str(), entry.to_string()),
        )?;
        let reply = attempt.json(StatusCode::CREATED, &entry)?;
        if holds_store {
            reply.save_in(&tx)?; // fails if the lease was lost, so nothing commits
        }
        tx.commit()?;
        Ok(reply)
    };
    database.call(write).await
}

async fn list(
    State(database): State<Database>,
    Extension(account): Extension<Account>,
    path: MatchedPath,
) -> Result<Json<Value>> {
    database
        .list(
            "SELECT entry FROM ledger WHERE owner = ? AND path = ?",
            [account.owner(), path.as_str().into()],
        )
        .await
}
