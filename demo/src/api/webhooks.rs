//! /v1/webhooks. A replay shows a secret again, which is why stored responses are sealed.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::post;
use axum::{Extension, Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::auth::Account;
use crate::database::{Database, new_id};
use crate::error::{Error, Result};

pub(super) fn routes() -> Router<Database> {
    Router::new()
        .route("/webhooks", post(create).get(list))
        .route("/webhooks/{id}/rotate-secret", post(rotate_secret))
        .route("/webhooks/{id}/test", post(deliver))
        .route("/webhooks/{id}/deliveries/{delivery_id}/retry", post(deliver))
}

#[derive(Deserialize)]
struct NewWebhook {
    url: String,
}

async fn create(
    State(database): State<Database>,
    Extension(account): Extension<Account>,
    Json(NewWebhook { url }): Json<NewWebhook>,
) -> Result<(StatusCode, Json<Value>)> {
    if !Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
        return Err(Error::invalid("`url` must be an http or https URL.")
            .details(json!({ "field": "url" })));
    }
    let (id, secret) = (new_id("wh"), new_id("whsec"));
    let webhook = json!({ "id": id, "url": url, "secret": secret });
    let row = (id, account.owner(), url, secret);
    database.call(|db| Ok(db.execute("INSERT INTO webhooks VALUES (?, ?, ?, ?)", row)?)).await?;
    Ok((StatusCode::CREATED, Json(webhook)))
}

async fn list(
    State(database): State<Database>,
    Extension(account): Extension<Account>,
) -> Result<Json<Value>> {
    database
        .list(
            "SELECT json_object('id', id, 'url', url) FROM webhooks WHERE owner = ?",
            [account.owner()],
        )
        .await
}

async fn rotate_secret(
    State(database): State<Database>,
    Extension(account): Extension<Account>,
    Path(id): Path<String>,
) -> Result<Json<Value>> {
    let secret = new_id("whsec");
    let row = (secret.clone(), id, account.owner());
    match database
        .call(
            |db| Ok(db.execute("UPDATE webhooks SET secret = ? WHERE id = ? AND owner = ?", row)?),
        )
        .await?
    {
        0 => Err(Error::not_found("webhook")),
        _ => Ok(Json(json!({ "secret": secret }))),
    }
}

#[derive(Deserialize)]
struct Delivery {
    id: String,
    /// The one to repeat, if this is a retry.
    delivery_id: Option<String>,
}

/// Only queues a delivery: the demo calls no one.
async fn deliver(
    State(database): State<Database>,
    Extension(account): Extension<Account>,
    Path(Delivery { id, delivery_id: earlier }): Path<Delivery>,
) -> Result<(StatusCode, Json<Value>)> {
    let insert = "INSERT INTO deliveries SELECT ?1, id FROM webhooks WHERE id = ?2 AND owner = ?3
                  AND (?4 IS NULL OR EXISTS (SELECT 1 FROM deliveries WHERE id = ?4 AND webhook = ?2))";
    let delivery_id = new_id("dlv");
    let row = (delivery_id.clone(), id, account.owner(), earlier);
    match database.call(|db| Ok(db.execute(insert, row)?)).await? {
        0 => Err(Error::not_found("webhook or delivery")),
        _ => Ok((StatusCode::ACCEPTED, Json(json!({ "delivery_id": delivery_id })))),
    }
}
