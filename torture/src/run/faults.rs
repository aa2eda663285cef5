//! The seeded schedule of faults, and carrying it out.

use std::sync::Arc;

use anyhow::Result;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rustix::process::Signal;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::database::Database;
use super::fleet::Server;
use super::journal::SharedJournal;
use super::second_runs::longest_lag;
use super::{Options, until};
use crate::control::Point::{
    self, BeforeReceipt, Charged, Claimed, Committed, Committing, Written,
};
use crate::control::{LEASE, now};

#[derive(Clone, Copy)]
pub(super) struct Counts {
    pub(super) kills: usize,
    pub(super) freezes: usize,
    pub(super) crashes: usize,
}

#[derive(Clone, Copy)]
enum Fault {
    Kill,
    Freeze,
    Crash,
}

/// Where a handler is when a fault lands; `None` leaves that to chance. Each kind of fault takes these
/// in turn, so that even a short run has the ones that matter most.
const AIMS: [Option<Point>; 6] =
    [Some(Committed), Some(Written), Some(Committing), Some(Claimed), None, None];

const CHECKOUT_AIMS: [Option<Point>; 8] = [
    Some(Charged),
    Some(Committed),
    Some(Written),
    Some(BeforeReceipt),
    Some(Committing),
    None,
    Some(Claimed),
    None,
];

/// A crash ends every transaction, so it is a handler that has yet to begin one that lives through it.
const CRASH_AIMS: [Option<Point>; 6] =
    [Some(Claimed), Some(Committed), Some(Claimed), Some(Written), Some(Committing), None];

fn schedule(
    counts: Counts,
    aims: &[Option<Point>],
    rng: &mut StdRng,
) -> Vec<(Fault, Option<Point>)> {
    let Counts { kills, freezes, crashes } = counts;
    let mut faults: Vec<_> = [
        (Fault::Kill, aims, kills),
        (Fault::Freeze, aims, freezes),
        (Fault::Crash, &CRASH_AIMS[..], crashes),
    ]
    .into_iter()
    .flat_map(|(fault, aims, count)| aims.iter().cycle().take(count).map(move |&aim| (fault, aim)))
    .collect();
    faults.shuffle(rng);
    faults
}

/// Paced by answers and not by time, so that faults are spread over the run on any machine.
pub(super) async fn inflict(
    counts: Counts,
    options: &Options,
    servers: &mut [Server],
    database: &Arc<Database>,
    journal: &SharedJournal,
) -> Result<()> {
    let mut rng = StdRng::seed_from_u64(options.load.seed);
    let aims: &[_] = if options.checkouts { &CHECKOUT_AIMS } else { &AIMS };
    let faults = schedule(counts, aims, &mut rng);
    let gap = options.load.operations / (faults.len() + 1);
    for (number, (fault, aim)) in (1..).zip(faults) {
        let due = (number * gap).max(journal.lock().answered() + gap / 4);
        let index = rng.random_range(0..servers.len());
        let server = &mut servers[index];
        until(|| {
            let journal = journal.lock();
            journal.answered() >= due && journal.has_open_request(index)
        })
        .await;
        let held = match aim {
            Some(point) => Some(server.hold_at(point).await?),
            None => None,
        };

        match fault {
            Fault::Kill => {
                server.kill()?;
                journal.lock().note_kill(aim);
                server.restart().await?;
                continue;
            }
            Fault::Freeze => {
                server.signal(Signal::STOP)?;
                sleep(LEASE).await;
                // A frozen owner must not block its key, and is stale by the time that it wakes.
                until(|| held.is_none_or(|operation| journal.lock().has_moved_on(operation))).await;
                server.signal(Signal::CONT)?;
                journal.lock().freezes += 1;
            }
            Fault::Crash => {
                journal.lock().lagging = Some(index);
                crash(server, database, journal).await?;
                journal.lock().lagging = None;
            }
        }
        if held.is_some() {
            server.release().await?;
        }
    }
    Ok(())
}

/// Keeps the database down until every lease has lapsed, and lets `server` be the last to get back to it.
async fn crash(
    server: &mut Server,
    database: &Arc<Database>,
    journal: &SharedJournal,
) -> Result<()> {
    // If the run ends meanwhile, these clones put off the clean-up until the script is done.
    let (crashing, restarting) = (database.clone(), database.clone());
    spawn_blocking(move || crashing.crash()).await??;
    let crashed = now();
    journal.lock().timeline.crashes.push(crashed);
    sleep(LEASE).await;

    server.signal(Signal::STOP)?;
    let wake = async {
        until(|| journal.lock().timeline.back_after(crashed).is_some()).await;
        sleep(longest_lag() * 2 / 3).await;
        server.signal(Signal::CONT)
    };
    tokio::try_join!(async { spawn_blocking(move || restarting.restart()).await? }, wake)?;
    Ok(())
}
