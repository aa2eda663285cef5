//! One run: set up, make transfers or checkouts under faults, audit, and clean up.

mod audit;
mod clients;
mod closing;
mod database;
mod faults;
mod fleet;
mod journal;
mod options;
mod provider;
mod proxies;
mod sales;
mod second_runs;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use futures_util::future::try_join_all;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use self::audit::Violations;
use self::clients::Clients;
use self::database::Database;
use self::faults::Counts;
use self::fleet::{Launch, Server};
use self::journal::SharedJournal;
pub(crate) use self::options::{Options, PostgresOptions, ProxyOptions, RedisOptions};
pub(crate) use self::proxies::on_proxies;
use crate::bank::{self, Connection};

pub(crate) async fn on_sqlite(options: Options) -> Result<ExitCode> {
    // A frozen process may hold SQLite's one write lock, and then nothing else can happen.
    let counts = Counts { kills: options.load.kills, freezes: 0, crashes: 0 };
    run(Database::sqlite, options, counts).await
}

pub(crate) async fn on_postgres(options: PostgresOptions) -> Result<ExitCode> {
    let kills = options.common.load.kills;
    let freezes = options.freezes.unwrap_or(kills.div_ceil(5));
    let crashes = options.crashes.unwrap_or(kills.div_ceil(20));
    run(Database::postgres, options.common, Counts { kills, freezes, crashes }).await
}

pub(crate) async fn on_redis(options: RedisOptions) -> Result<ExitCode> {
    let RedisOptions { mut common, crashes, lose_log } = options;
    ensure!(!common.checkouts, "--checkouts saves in a transaction; use it on sqlite or postgres");
    common.no_save = true;
    // The ledger is in SQLite, so no server is frozen.
    let crashes = crashes.unwrap_or(common.load.kills.div_ceil(20));
    let counts = Counts { kills: common.load.kills, freezes: 0, crashes };
    run(|| Database::redis(lose_log), common, counts).await
}

async fn run(
    create: impl FnOnce() -> Result<Database>,
    options: Options,
    counts: Counts,
) -> Result<ExitCode> {
    let began = Instant::now();
    let journal = SharedJournal::default();
    let work = async {
        let database = Arc::new(create()?);
        println!("folder: {}", database.folder().display());
        println!("seed: {}", options.load.seed);
        torture(&database, &options, counts, &journal).await
    };
    let last_failure = || journal.lock().last_failure.clone();
    let outcome = unless_stopped(options.load.time_limit, last_failure, work).await;

    print_figures(journal.lock().figures());
    if options.checkouts {
        print_figures(journal.lock().checkout_figures());
    }
    println!("seconds: {:.1}", began.elapsed().as_secs_f64());
    Ok(print_violations(&outcome?.kinds()))
}

/// Cleaning up is left to `Drop`, so it happens however this ends.
async fn unless_stopped<T>(
    time_limit: Duration,
    last_failure: impl FnOnce() -> Option<String>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    tokio::select! {
        outcome = work => outcome,
        () = sleep(time_limit) => Err(anyhow!(
            "out of time; raise --time-limit if the run was making progress. The last failed request: {}",
            last_failure().as_deref().unwrap_or("none")
        )),
        _ = interrupt.recv() => Err(anyhow!("interrupted")),
        _ = terminate.recv() => Err(anyhow!("terminated")),
        _ = hang_up.recv() => Err(anyhow!("the terminal has closed")),
    }
}

async fn torture(
    database: &Arc<Database>,
    options: &Options,
    counts: Counts,
    journal: &SharedJournal,
) -> Result<Violations> {
    let bank_url = database.bank_url();
    Connection::open(&bank_url)?.execute(&bank::schema()).await?;
    let provider =
        if options.checkouts { Some(provider::start(journal.clone()).await?) } else { None };
    let launch = Launch::new(database, provider, options, journal.clone());
    let mut servers = try_join_all((0..options.servers).map(|_| Server::start(&launch))).await?;

    let addresses = servers.iter().map(Server::address).collect::<Result<Vec<_>>>()?;
    let clients = Clients::new(&addresses, options, journal.clone())?;
    let faults = async {
        faults::inflict(counts, options, &mut servers, database, journal).await?;
        until(|| journal.lock().started >= options.load.operations).await;
        clients.start_no_more();
        Ok(())
    };
    tokio::try_join!(clients.make_transfers(), faults)?;
    clients.resend_all().await?;
    if options.checkouts {
        closing::close(database.url(), &mut servers, &clients, journal).await?;
    } else {
        servers.iter_mut().try_for_each(Server::kill)?;
    }
    // This waits for the last of their reports.
    drop(servers);

    let connection = Connection::open(&bank_url)?;
    let ledger = connection.ledger().await?;
    let balances = connection.table("accounts").await?;
    let journal = journal.lock();
    let is_apart = bank_url != database.url();
    let mut violations = audit::audit(&journal, ledger.iter().copied(), &balances, is_apart);
    if options.checkouts {
        let told = journal
            .transfers
            .values()
            .flat_map(|it| it.answers.iter().chain(&it.unsaved))
            .map(|it| &it.body[..]);
        violations.of_sales = journal.sales.violations(&ledger, told).into();
    }
    Ok(violations)
}

async fn until(holds: impl Fn() -> bool) {
    while !holds() {
        sleep(Duration::from_millis(2)).await;
    }
}

fn print_figures(figures: impl IntoIterator<Item = (&'static str, usize)>) {
    figures.into_iter().for_each(|(name, figure)| println!("{name}: {figure}"));
}

fn print_violations(kinds: &[(&'static str, &[String])]) -> ExitCode {
    print_figures(kinds.iter().map(|(name, cases)| (*name, cases.len())));
    for (name, cases) in kinds {
        cases.iter().take(3).for_each(|case| eprintln!("{name}: {case}"));
    }
    if kinds.iter().all(|(_, cases)| cases.is_empty()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}
