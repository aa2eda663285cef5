//! /v1/transactions. These handlers know nothing of idem.

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::{Extension, Json, Router};
use rusqlite::OptionalExtension;
use serde::Deserialize;
use serde_json::{Number, Value, json};

use crate::auth::Account;
use crate::database::{Database, new_id};
use crate::error::{Error, Result};

pub(super) fn routes() -> Router<Database> {
    let change_to = |status| {
        post(move |database, account, id, note| change(status, database, account, id, note))
    };
    Router::new()
        .route("/transactions", post(create))
        .route("/transactions/{id}/confirm", change_to("CONFIRMED"))
        .route("/transactions/{id}/dispute", change_to("DISPUTED"))
        .route("/transactions/export", post(export))
}

#[derive(Deserialize)]
struct Payment {
    amount: Number,
}

async fn create(
    State(database): State<Database>,
    Extension(account): Extension<Account>,
    Json(payment): Json<Payment>,
) -> Result<(StatusCode, Json<Value>)> {
    let id = new_id("txn");
    let row = (id.clone(), account.owner(), payment.amount.to_string());
    database
        .call(
            |db| Ok(db.execute("INSERT INTO transactions VALUES (?, ?, ?, 'CAPTURED', '')", row)?),
        )
        .await?;
    Ok((StatusCode::CREATED, Json(json!({ "id": id, "status": "CAPTURED" }))))
}

#[derive(Deserialize)]
struct Change {
    note: String,
}

async fn change(
    status: &'static str,
    State(database): State<Database>,
    Extension(account): Extension<Account>,
    Path(id): Path<String>,
    Json(Change { note }): Json<Change>,
) -> Result<Json<Value>> {
    let change = move |db: &mut rusqlite::Connection| {
        let owner = account.owner();
        let update = "UPDATE transactions SET status = ?, note = ? WHERE id = ? AND owner = ? AND status = 'CAPTURED'";
        if db.execute(update, (status, &note, &id, &owner))? == 1 {
            return Ok(Json(json!({ "id": id, "status": status, "note": note })));
        }
        let select = "SELECT status, note FROM transactions WHERE id = ? AND owner = ?";
        let found = db
            .query_row(select, (id, owner), |row| <(String, String)>::try_from(row))
            .optional()?;
        let (status, note) = found.ok_or(Error::not_found("transaction"))?;
        // From the note, a client can tell whether the change was its own.
        let conflict = Error::new(
            StatusCode::CONFLICT,
            "CONFLICT",
            format!("The transaction is already {status}."),
        );
        Err(conflict.details(json!({ "status": status, "note": note })))
    };
    database.call(change).await
}

#[derive(Deserialize)]
struct Filter {
    #[serde(default)]
    status: String,
}

async fn export(
    State(database): State<Database>,
    Extension(account): Extension<Account>,
    Query(filter): Query<Filter>,
) -> Result<impl IntoResponse> {
    let export = move |db: &mut rusqlite::Connection| {
        let mut csv = csv::Writer::from_writer(Vec::new());
        csv.write_record(["id", "amount", "status", "note"])?;
        let mut select =
            db.prepare("SELECT id, amount, status, note FROM transactions WHERE owner = ? AND ? IN ('', status)")?;
        for row in select.query_map((account.owner(), filter.status), |row| row.try_into())? {
            let (id, amount, status, note) = row?;
            csv.write_record([id, amount, status, as_text(note)])?;
        }
        Ok(csv.into_inner()?)
    };
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], database.call(export).await?))
}

/// Keeps a spreadsheet from reading a note as a formula.
fn as_text(note: String) -> String {
    if note.starts_with(['=', '+', '-', '@', '\t', '\r']) { format!("'{note}") } else { note }
}
