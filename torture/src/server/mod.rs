//! The server mode: an axum application behind the layer.
//!
//! Its standard input is the listening socket, and its standard output is the control socket.

mod booking;
mod checkout;
mod probe;
mod transfer;
mod unsaved;

use std::io::{stdin, stdout};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::routing::{MethodRouter, post};
use axum::{Json, Router};
use idem_http::{Attempt, Caller, Engine, IdempotencyLayer, Key, Reply, ScopedKey};
use reqwest::Url;
use tokio::time::sleep;

use self::checkout::{FINISHER, Shop};
use self::probe::Probe;
use self::transfer::Bank;
use self::unsaved::{mark_if_unsaved, note_return};
use crate::bank::{Connection, FAILED, ROUTE, Transfer};
use crate::control::{DEADLINE, Event, LEASE, Span, now};

#[derive(clap::Args)]
pub(crate) struct Options {
    url: String,
    bank_url: String,
    /// Made for one run, to seal made-up transfers.
    secret: String,
    #[arg(long)]
    no_save: bool,
    /// With one, each request is a checkout.
    #[arg(long)]
    provider: Option<Url>,
    #[arg(long)]
    no_steps: bool,
}

pub(crate) async fn serve(
    Options { url, bank_url, secret, no_save, provider, no_steps }: Options,
) -> Result<()> {
    let listener = std::net::TcpListener::from(stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    let probe = Probe::start(stdout().as_fd().try_clone_to_owned()?.into())?;

    let builder = Engine::builder().secret(secret).lease(LEASE).deadline(DEADLINE);
    let engine = builder.finish_after(LEASE / 4).connect(&url).await?;
    let unused = ScopedKey::new("nobody", "POST", ROUTE, Key::new(std::process::id().to_string())?);
    tokio::spawn(report_contacts(engine.clone(), unused, probe.clone()));
    let layer = IdempotencyLayer::new(engine, Caller::shared()).require_key();
    let connection = Connection::open(&bank_url)?;
    let handler = if let Some(provider) = provider {
        let http = reqwest::Client::builder().no_proxy().build()?;
        let shop = Arc::new(Shop {
            connection,
            probe: probe.clone(),
            http,
            provider,
            has_steps: !no_steps,
        });
        let finishing = shop.clone();
        layer.finisher(FINISHER, |attempt, cart| finishing.finish(attempt, cart));
        handler(|attempt, cart| shop.checkout(attempt, cart))
    } else {
        let bank = Arc::new(Bank { connection, probe: probe.clone(), saves: !no_save });
        handler(|attempt, transfer| bank.transfer(attempt, transfer))
    };
    let routes = Router::new().route(ROUTE, handler);
    let app = if no_save {
        routes.route_layer((map_response(mark_if_unsaved), layer, map_response(note_return)))
    } else {
        routes.route_layer(layer)
    };

    probe.report(Event::Ready);
    Ok(axum::serve(tokio::net::TcpListener::from_std(listener)?, app).await?)
}

fn handler<F: Future<Output = Result<Reply>> + Send + 'static>(
    work: impl FnOnce(Attempt, Transfer) -> F + Clone + Send + Sync + 'static,
) -> MethodRouter {
    post(|attempt: Attempt, Json(transfer): Json<Transfer>| async move {
        let failed = |error| (StatusCode::INTERNAL_SERVER_ERROR, format!("{FAILED}: {error:#}"));
        work(attempt, transfer).await.map_err(failed)
    })
}

/// Shows when this server can write to the store, whether or not the engine renews its leases.
async fn report_contacts(engine: Engine, unused: ScopedKey, probe: Arc<Probe>) {
    loop {
        let from = now();
        if engine.forget(&unused).await.is_ok() {
            probe.report(Event::Contact(Span { from, until: now() }));
        }
        sleep(Duration::from_millis(25)).await;
    }
}
