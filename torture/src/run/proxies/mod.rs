//! A run that kills `idem proxy` processes in front of an upstream that knows nothing of keys.

mod clients;
mod process;
mod tally;
mod upstream;

use std::process::ExitCode;

use anyhow::Result;
use futures_util::future::try_join_all;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tokio::sync::oneshot;

use self::clients::Clients;
use self::process::Launch;
use self::tally::SharedTally;
use super::database::Database;
use super::options::{ProxyOptions, ProxyStore};
use super::{print_figures, print_violations, unless_stopped, until};

const PROXIES: usize = 3;

pub(crate) async fn on_proxies(options: ProxyOptions) -> Result<ExitCode> {
    let tally = SharedTally::default();
    let last_failure = || tally.lock().last_failure.clone();
    let outcome =
        unless_stopped(options.load.time_limit, last_failure, torture(&options, &tally)).await;
    let tally = tally.lock();
    print_figures(tally.figures());
    outcome?;
    let violations = tally.violations();
    Ok(print_violations(&violations.each_ref().map(|(name, cases)| (*name, &cases[..]))))
}

async fn torture(options: &ProxyOptions, tally: &SharedTally) -> Result<()> {
    let database = match options.store {
        ProxyStore::Memory => None,
        ProxyStore::Sqlite => Some(Database::sqlite()?),
        ProxyStore::Postgres => Some(Database::postgres()?),
        ProxyStore::Redis => Some(Database::redis(false)?),
    };
    database.iter().for_each(|database| println!("folder: {}", database.folder().display()));
    println!("seed: {}", options.load.seed);
    let store = database.as_ref().map_or("memory:", Database::url);
    let launch = Launch::new(options.idem.clone(), store, upstream::start(tally.clone()).await?)?;
    let mut proxies = try_join_all((0..PROXIES).map(|_| launch.start())).await?;
    tally.lock().addresses = proxies.iter().map(|proxy| Some(proxy.address)).collect();

    let clients = Clients::new(options.load.clients.into(), tally.clone())?;
    let faults = async {
        let mut rng = StdRng::seed_from_u64(options.load.seed);
        let gap = options.load.operations / (options.load.kills + 1);
        for kill in 0..options.load.kills {
            let due = ((kill + 1) * gap).max(tally.lock().told.len() + gap / 4);
            until(|| tally.lock().told.len() >= due).await;
            let (index, is_aimed) = (rng.random_range(0..PROXIES), kill % 2 == 0);
            if is_aimed {
                let (held, is_held) = oneshot::channel();
                tally.lock().hold = Some((index, held));
                is_held.await?;
            }
            tally.lock().note_kill(index, is_aimed);
            proxies[index].kill()?;
            proxies[index] = launch.start().await?;
            tally.lock().addresses[index] = Some(proxies[index].address);
        }
        until(|| tally.lock().started >= options.load.operations).await;
        clients.start_no_more();
        Ok(())
    };
    tokio::try_join!(clients.send_new_keys(), faults)?;
    clients.resend_all().await?;
    proxies.iter_mut().try_for_each(process::Proxy::kill)
}
