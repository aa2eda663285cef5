//! What naming a finisher adds to a request, and how fast abandoned operations are finished.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::http::StatusCode;
use axum::routing::post as on_post;
use futures_util::{TryStreamExt, stream};
use idem_bench::{
    PAYMENT, authenticated, charge, engine, interrupt, job, layer, new_key, pay_anew,
};
use idem_engine::{Attempt, Engine};
use tokio::sync::{RwLock, Semaphore};
use tokio::time::timeout;

use crate::race::{in_turns, race};

const FINISHER: &str = "pay";
const BACKLOG: u32 = 2000;
const BACKLOGS: usize = 3;
/// As many as a server runs finishers.
const AT_ONCE: usize = 64;
const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) async fn run(name: &str, store: &str) -> Result<()> {
    naming(name, store).await?;
    let path = format!("finishing each of {BACKLOG} abandoned jobs, {name}");
    let (finished, retried) = (async || finish(store).await, async || retry(store).await);
    in_turns(BACKLOGS, &path, finished, "their clients retry", retried).await
}

async fn naming(name: &str, store: &str) -> Result<()> {
    let reply = |attempt: idem_http::Attempt| attempt.json(StatusCode::CREATED, PAYMENT);
    let engine = engine().connect(store).await?;
    let layer = layer(engine.clone());
    layer.finisher(FINISHER, async move |attempt, _: String| reply(attempt));
    let [naming, plain] = [true, false].map(|names| {
        let handler = async move |attempt: idem_http::Attempt| {
            let work = async move {
                if names {
                    attempt.finish_with(FINISHER, PAYMENT).await?;
                }
                attempt.step("charge", async |_| anyhow::Ok(1)).await?;
                anyhow::Ok(reply(attempt)?)
            };
            work.await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
        };
        authenticated(Router::new().route("/payments", on_post(handler)), layer.clone())
    });
    let path = format!("one step and a finisher, {name}");
    race(&path, async || pay_anew(&naming).await, "one step", async || pay_anew(&plain).await)
        .await?;
    stop(&engine).await
}

async fn finish(store: &str) -> Result<f64> {
    let engine = engine().finish_after(Duration::from_millis(10)).connect(store).await?;
    let (gate, finished) = (Arc::new(RwLock::new(())), Arc::new(Semaphore::new(0)));
    // Holds the finishers back until the whole backlog is there.
    let closed = Arc::clone(&gate).write_owned().await;
    let count = Arc::clone(&finished);
    engine.finisher(FINISHER, async move |attempt: Attempt, (): ()| {
        drop(gate.read().await);
        charge(&attempt).await.inspect(|_| count.add_permits(1))
    });
    abandon(&engine, Some(FINISHER)).await?;

    let start = Instant::now();
    drop(closed);
    let all = timeout(PATIENCE, finished.acquire_many(BACKLOG)).await;
    all.context("the backlog was not finished")??.forget();
    stop(&engine).await?;
    ensure!(finished.available_permits() == 0, "a job was finished twice");
    Ok(micros_each(start))
}

async fn retry(store: &str) -> Result<f64> {
    let engine = engine().connect(store).await?;
    let keys = abandon(&engine, None).await?;
    let start = Instant::now();
    for_each(&keys, async |key| {
        let done = engine.run(job(key), async |attempt: Attempt| charge(&attempt).await).await;
        ensure!(done.as_ref().is_ok_and(|done| !done.replayed), "a retry gave {done:?}");
        Ok(())
    })
    .await?;
    Ok(micros_each(start))
}

/// An engine with a finisher would otherwise live on, and take part of the next backlog.
async fn stop(engine: &Engine) -> Result<()> {
    ensure!(engine.drain(PATIENCE).await == 0, "some results were not stored");
    Ok(())
}

/// Gives the backlog's keys.
async fn abandon(engine: &Engine, finisher: Option<&'static str>) -> Result<Vec<String>> {
    let keys: Vec<_> = (0..BACKLOG).map(|_| new_key()).collect();
    for_each(&keys, async |key| interrupt(engine, key, finisher).await).await?;
    Ok(keys)
}

async fn for_each(keys: &[String], work: impl AsyncFn(&str) -> Result<()>) -> Result<()> {
    stream::iter(keys.iter().map(Ok)).try_for_each_concurrent(AT_ONCE, |key| work(key)).await
}

fn micros_each(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e6 / f64::from(BACKLOG)
}
