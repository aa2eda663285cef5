//! Times two things in turns and prints their medians as a row.

use std::time::{Duration, Instant};

use anyhow::Result;

const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(30);

pub(crate) async fn race(
    path: &str,
    mut idem: impl AsyncFnMut() -> Result<()>,
    baseline_name: &str,
    mut baseline: impl AsyncFnMut() -> Result<()>,
) -> Result<()> {
    let ours = async || micros_per_call(&mut idem).await;
    in_turns(ROUNDS, path, ours, baseline_name, async || micros_per_call(&mut baseline).await).await
}

/// For things that time themselves, and give microseconds.
pub(crate) async fn in_turns(
    rounds: usize,
    path: &str,
    mut idem: impl AsyncFnMut() -> Result<f64>,
    baseline_name: &str,
    mut baseline: impl AsyncFnMut() -> Result<f64>,
) -> Result<()> {
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..rounds {
        theirs.push(baseline().await?);
        ours.push(idem().await?);
    }
    let [ours, theirs] =
        [ours, theirs].map(|mut times| *times.select_nth_unstable_by(rounds / 2, f64::total_cmp).1);
    let digits = if theirs < 50.0 { 2 } else { 0 };
    let (added, ratio) = (ours - theirs, ours / theirs);
    println!(
        "| {path} | {baseline_name} | {theirs:.digits$} | {ours:.digits$} | {added:.digits$} | {ratio:.2} |"
    );
    Ok(())
}

async fn micros_per_call(call: &mut impl AsyncFnMut() -> Result<()>) -> Result<f64> {
    let (began, mut calls) = (Instant::now(), 0);
    // Growing groups, so that reading the clock does not count.
    while began.elapsed() < ROUND {
        for _ in 0..=calls / 8 {
            call().await?;
            calls += 1;
        }
    }
    Ok(began.elapsed().as_secs_f64() * 1e6 / f64::from(calls))
}
