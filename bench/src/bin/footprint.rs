//! Counts the bytes that the memory store holds per record, and the copies made of a large body.

use std::alloc::System;
use std::convert::Infallible;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::routing::post as on_post;
use idem_bench::{PAYMENT, authenticated, engine, expect, layer, new_key, post};
use idem_engine::Job;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// What a typical allocator adds to each block, for its header and rounding.
const BLOCK_OVERHEAD: usize = 16;
const LARGE: usize = 5_000_000;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    // Tables double, so the sizes catch them both nearly full and just grown.
    for records in [800_000, 1_000_000] {
        println!(
            "memory store, {records} records: {} bytes each beyond the result",
            overhead(records).await?
        );
    }

    let text = Bytes::from(format!("\"{}\"", "x".repeat(LARGE - 2)));
    let chunks = |bytes: Bytes| {
        let starts = (0..LARGE).step_by(100_000);
        Body::from_stream(futures_util::stream::iter(
            starts.map(move |at| Ok::<_, Infallible>(bytes.slice(at..at + 100_000))),
        ))
    };
    let (whole, streamed) = (text.clone(), text.clone());
    let cases = [
        ("JSON request in one piece", on_post(async || ()), Body::from(text.clone()), false),
        ("other request in one piece", on_post(async || ()), vec![0; LARGE].into(), false),
        ("response in one piece", on_post(async move || whole), Body::empty(), true),
        ("streamed response", on_post(async move || chunks(streamed)), Body::empty(), false),
    ];
    for (name, handler, body, and_replay) in cases {
        let app = authenticated(
            Router::new().route("/payments", handler),
            layer(engine().connect("memory:").await?),
        );
        let (key, mut region) = (new_key(), Region::new(ALLOCATOR));
        let mut copies = || region.change_and_reset().bytes_allocated as f64 / LARGE as f64;
        expect(post(&app, Some(&key), body).await?, false).await?;
        println!("5 MB {name}: allocates {:.1} times its size", copies());
        if and_replay {
            expect(post(&app, Some(&key), "").await?, true).await?;
            println!("  and its replay: {:.1}", copies());
        }
    }
    Ok(())
}

async fn overhead(records: usize) -> Result<usize> {
    let engine = engine().connect("memory:").await?;
    let region = Region::new(ALLOCATOR);
    for _ in 0..records {
        engine
            .run(Job::new("pay", new_key(), &()), async |_| Ok::<_, Infallible>(PAYMENT.to_owned()))
            .await?;
    }
    let change = region.change();
    // Or its records would be freed during the next count.
    std::mem::forget(engine);
    let held = change.bytes_allocated - change.bytes_deallocated
        + (change.allocations - change.deallocations) * BLOCK_OVERHEAD;
    Ok(held / records - serde_json::to_vec(PAYMENT)?.len())
}
