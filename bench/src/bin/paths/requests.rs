//! Requests through axum's router on `memory:`, and the engine alone.

use std::convert::Infallible;
use std::hint::black_box;
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::Router;
use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use axum::routing::post as on_post;
use futures_util::future::try_join_all;
use idem_bench::app::payments;
use idem_bench::{PAYMENT, authenticated, engine, expect, layer, new_key, post};
use idem_engine::Job;
use idem_http::IdempotencyLayer;
use tokio::task::yield_now;

use crate::race::race;

pub(crate) const BARE: &str = "bare axum";

pub(crate) async fn new_layer() -> Result<IdempotencyLayer> {
    Ok(layer(engine().connect("memory:?capacity=8GiB").await?))
}

pub(crate) async fn send(
    app: &Router,
    key: Option<&str>,
    body: impl Into<Bytes>,
    replay: bool,
) -> Result<()> {
    expect(post(app, key, body.into()).await?, replay).await
}

pub(crate) async fn run() -> Result<()> {
    small().await?;
    large().await?;
    duplicates().await?;

    let engine = engine().connect("memory:").await?;
    let pay = async || Ok::<_, Infallible>(black_box(PAYMENT.to_owned()));
    let job = async || {
        Ok(engine.run(Job::new("pay", new_key(), PAYMENT), move |_| pay()).await.map(drop)?)
    };
    race("engine alone, new key", job, "spawn the job", async || {
        Ok(tokio::spawn(pay()).await.map(drop)?)
    })
    .await
}

async fn small() -> Result<()> {
    // `with_state` builds the routes once, as `axum::serve` does.
    let bare = payments().with_state(());
    let baseline = async || send(&bare, None, PAYMENT, false).await;
    let alone = payments().route_layer(new_layer().await?).with_state(());
    race("no key", async || send(&alone, None, PAYMENT, false).await, BARE, baseline).await?;

    let app = authenticated(payments(), new_layer().await?).with_state(());
    race("new key", async || send(&app, Some(&new_key()), PAYMENT, false).await, BARE, baseline)
        .await?;
    send(&app, Some("used"), PAYMENT, false).await?;
    race("replay", async || send(&app, Some("used"), PAYMENT, true).await, BARE, baseline).await?;

    let app =
        authenticated(payments(), new_layer().await?.key_in_body().ignore_fields(["/metadata"]))
            .with_state(());
    let with_key = || format!(r#"{{"idempotencyKey":"{}",{}"#, new_key(), &PAYMENT[1..]);
    race("new key in the body", async || send(&app, None, with_key(), false).await, BARE, baseline)
        .await?;
    race(
        "no key, on a body-key route",
        async || send(&app, None, PAYMENT, false).await,
        BARE,
        baseline,
    )
    .await
}

async fn large() -> Result<()> {
    let text = Bytes::from(format!("\"{}\"", "x".repeat(5_000_000)));
    let copy = async || {
        black_box(text.to_vec());
        Ok(())
    };
    let upload = Router::new()
        .route("/payments", on_post(async |_: Bytes| ()))
        .layer(DefaultBodyLimit::disable());
    let app = authenticated(upload, new_layer().await?);
    race(
        "5 MB JSON request",
        async || send(&app, Some(&new_key()), text.clone(), false).await,
        "one copy",
        copy,
    )
    .await?;

    let response = text.clone();
    let app = authenticated(
        Router::new().route("/payments", on_post(async || response)),
        new_layer().await?,
    );
    race("5 MB response", async || send(&app, Some(&new_key()), "", false).await, "one copy", copy)
        .await?;
    send(&app, Some("used"), "", false).await?;
    race("5 MB replay", async || send(&app, Some("used"), "", true).await, "one copy", copy).await
}

/// The first request is still running when all the others arrive.
async fn duplicates() -> Result<()> {
    let handler = async || {
        for _ in 0..100 {
            yield_now().await;
        }
        PAYMENT
    };
    let routes = || Router::new().route("/payments", on_post(handler));
    let crowd = async |app: &Router, key: Option<String>| {
        let send = |_| {
            let (app, key) = (app.clone(), key.clone());
            tokio::spawn(async move { post(&app, key.as_deref(), PAYMENT).await })
        };
        try_join_all((0..1000).map(send)).await?.into_iter().collect::<Result<Vec<_>>>()
    };
    let bare = payments().with_state(());
    for (path, wait, successes) in
        [("1,000 duplicates", 0, 1), ("1,000 duplicates that wait", 5, 1000)]
    {
        let app = authenticated(routes(), new_layer().await?.wait(Duration::from_secs(wait)))
            .with_state(());
        let duplicates = async || {
            let responses = crowd(&app, Some(new_key())).await?;
            let succeeded =
                responses.iter().filter(|response| response.status().is_success()).count();
            ensure!(succeeded == successes, "{succeeded} succeeded");
            Ok(())
        };
        race(path, duplicates, "1,000 on bare axum", async || crowd(&bare, None).await.map(drop))
            .await?;
    }
    Ok(())
}
