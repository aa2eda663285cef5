//! The command line of a run.

use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;

/// What every kind of run is told.
#[derive(clap::Args)]
pub(super) struct Load {
    /// The fewest keys to send. Clients carry on until the last fault is over.
    #[arg(long, default_value_t = 10_000)]
    pub(super) operations: usize,
    /// How many times a server or a proxy gets SIGKILL.
    #[arg(long, default_value_t = 40)]
    pub(super) kills: usize,
    /// How many keys are under way at once.
    #[arg(long, default_value_t = 96, value_parser = value_parser!(u16).range(1..))]
    pub(super) clients: u16,
    /// Decides the faults and any transfers, but not how processes interleave.
    #[arg(long, default_value_t = rand::random::<u32>().into(), hide_default_value = true)]
    pub(super) seed: u64,
    /// Give up after this long.
    #[arg(long, default_value = "30m", value_parser = humantime::parse_duration)]
    pub(super) time_limit: Duration,
}

#[derive(clap::Args)]
pub(crate) struct Options {
    #[command(flatten)]
    pub(super) load: Load,
    /// Leave out the save in the handler's transaction. The run then finds duplicates.
    #[arg(long, conflicts_with = "checkouts")]
    pub(super) no_save: bool,
    /// Make checkouts of three steps in place of transfers. A tenth of their clients never retry.
    #[arg(long)]
    pub(super) checkouts: bool,
    /// Leave out the checkout's steps and its finisher. The run then finds double charges.
    #[arg(long, requires = "checkouts")]
    pub(super) no_steps: bool,
    /// How many servers share the database.
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u8).range(2..=16))]
    pub(super) servers: u8,
}

#[derive(clap::Args)]
pub(crate) struct PostgresOptions {
    #[command(flatten)]
    pub(super) common: Options,
    /// How many times a server gets SIGSTOP for longer than a lease [default: one per 5 kills]
    #[arg(long)]
    pub(super) freezes: Option<usize>,
    /// How many times Postgres is crashed [default: one per 20 kills]
    #[arg(long)]
    pub(super) crashes: Option<usize>,
}

#[derive(clap::Args)]
pub(crate) struct RedisOptions {
    #[command(flatten)]
    pub(super) common: Options,
    /// How many times Redis gets SIGKILL [default: one per 20 kills]
    #[arg(long)]
    pub(super) crashes: Option<usize>,
    /// Delete Redis's log at each crash. The run then finds responses that differ.
    #[arg(long)]
    pub(super) lose_log: bool,
}

#[derive(clap::Args)]
pub(crate) struct ProxyOptions {
    /// Where the records are. With `memory` each proxy has its own, and the run finds duplicates.
    #[arg(long, default_value = "sqlite")]
    pub(super) store: ProxyStore,
    /// The `idem` command [default: the one beside this program]
    #[arg(long)]
    pub(super) idem: Option<PathBuf>,
    #[command(flatten)]
    pub(super) load: Load,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum ProxyStore {
    Memory,
    Sqlite,
    Postgres,
    Redis,
}
