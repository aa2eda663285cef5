//! `idem proxy`: the layer around a reverse proxy, for a service in any language.

// Each group imports only from the groups above it.
mod address;
mod failure;
mod headers;
mod routes;
mod secret;

mod body;
mod connector;
mod options;

mod file;
mod pool;

mod config;
mod upstream;

mod caller;

mod handler;
mod monitor;
mod server;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use hyper_util::server::graceful::GracefulShutdown;
use idem_http::admin::AdminBuilder;
use idem_http::{EngineSettings, StartError};
use tokio::time::{Instant, timeout};
use tracing::level_filters::LevelFilter;

use self::config::Config;
use self::handler::Proxy;
use self::headers::Peer;
use self::monitor::Monitor;
pub(crate) use self::options::Options;
use self::upstream::Upstream;
use crate::connect::StoreOptions;
use crate::output::say;

pub(crate) async fn run(options: Options, store: &StoreOptions, json: bool) -> Result<()> {
    let is_check = options.check;
    let config = Config::read(options, store)?;
    if is_check {
        check(&config.engine).await?;
        return say("the settings are valid");
    }
    start_logs(config.log_level, json || config.log_json);
    let listener = server::bind(&config.listen).await?;
    let monitor = match &config.metrics_listen {
        Some(address) => Some(Monitor::bind(address).await?),
        None => None,
    };
    let engine = secret::connect(config.engine.clone()).await?;
    let upstream = Upstream::new(&config.upstream, config.upstream_http2)?;
    let drain_timeout = config.drain_timeout;
    let proxy = Arc::new(Proxy::new(config, upstream, &engine)?);

    let stop = pin!(server::stop_signal()?);
    say(format!("listening on http://{}", listener.local_addr()?))?;
    let monitor = monitor.map(|monitor| monitor.start(engine.clone())).transpose()?;
    let connections = GracefulShutdown::new();
    let handle = move |request, peer: &Peer| Arc::clone(&proxy).handle(request, peer.clone());
    tokio::select! {
        () = server::serve(listener, &connections, handle) => {}
        () = stop => {}
    }
    monitor.inspect(|task| task.abort());

    tracing::info!("draining");
    let began = Instant::now();
    if timeout(drain_timeout, connections.shutdown()).await.is_err() {
        tracing::warn!("closing the connections that were still busy after `drain_timeout`");
    }
    // Never zero, so that a response that has just arrived is still saved.
    let left = drain_timeout.saturating_sub(began.elapsed()).max(Duration::from_secs(1));
    let unfinished = engine.drain(left).await;
    ensure!(
        unfinished == 0,
        "stopped before every keyed request was answered and saved ({unfinished} left); \
         see `idem list --state unknown` after a lease, and raise --drain-timeout"
    );
    Ok(())
}

/// Checks the secrets and the kind of store, and opens nothing.
async fn check(settings: &EngineSettings) -> Result<()> {
    settings.builder().connect("memory:").await?;
    // This reads the URL without connecting. Its other errors say only that the store has no SQL.
    match AdminBuilder::setup_sql(settings.store().unwrap_or_default()) {
        Err(error @ StartError::UnknownStore) => Err(error.into()),
        _ => Ok(()),
    }
}

fn start_logs(level: LevelFilter, as_json: bool) {
    let logs = tracing_subscriber::fmt().with_writer(std::io::stderr).with_ansi(false);
    // It would report a failed write with `eprintln!`, which then panics in the middle of a request.
    let logs = logs.with_max_level(level).log_internal_errors(false);
    if as_json { logs.json().init() } else { logs.init() }
}
