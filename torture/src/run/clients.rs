//! Clients that retry, send twice at once, hang up, and resend what was answered long ago.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryFutureExt, TryStreamExt, stream};
use idem_http::http::{HeaderMap, StatusCode};
use idem_http::{Bytes, Reason};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use reqwest::Url;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::Options;
use super::journal::{Answer, SharedJournal};
use crate::bank::{ACCOUNTS, FAILED, Operation, ROUTE, Transfer, UNSAVED};
use crate::control::LEASE;

const REPLAYED: &str = "idempotent-replayed";

#[derive(PartialEq)]
enum Got {
    Fresh,
    Replay,
}

pub(super) struct Clients {
    http: reqwest::Client,
    urls: Vec<Url>,
    count: usize,
    seed: u64,
    has_quitters: bool,
    stopping: AtomicBool,
    journal: SharedJournal,
}

impl Clients {
    pub(super) fn new(
        servers: &[SocketAddr],
        options: &Options,
        journal: SharedJournal,
    ) -> Result<Arc<Self>> {
        let urls = servers.iter().map(|address| format!("http://{address}{ROUTE}").parse());
        Ok(Arc::new(Self {
            http: reqwest::Client::builder().no_proxy().build()?,
            urls: urls.collect::<Result<_, _>>()?,
            count: options.load.clients.into(),
            seed: options.load.seed,
            has_quitters: options.checkouts,
            stopping: AtomicBool::new(false),
            journal,
        }))
    }

    /// Ends after [`start_no_more`](Self::start_no_more), once every transfer is answered or abandoned.
    pub(super) async fn make_transfers(self: &Arc<Self>) -> Result<()> {
        let mut clients: JoinSet<_> = (0..self.count).map(|_| self.clone().one_client()).collect();
        while let Some(ended) = clients.join_next().await {
            ended??;
        }
        Ok(())
    }

    pub(super) fn start_no_more(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    /// Shows what the store holds for each key after the last fault.
    pub(super) async fn resend_all(&self) -> Result<()> {
        let transfers: Vec<_> =
            self.journal.lock().transfers.values().map(|answered| answered.transfer).collect();
        stream::iter(transfers)
            .map(Ok)
            .try_for_each_concurrent(self.count, |transfer| {
                self.until_answered(transfer, self.rng(transfer.operation)).map_ok(drop)
            })
            .await
    }

    /// Asks again for abandoned checkouts that have an order. A finisher must have stored their responses.
    pub(super) async fn come_back_for(&self, carts: Vec<Transfer>) -> Result<()> {
        let come_back = async |cart: Transfer| {
            let answer = self.until_answered(cart, self.rng(cart.operation)).await?;
            let mut journal = self.journal.lock();
            journal.late_clients += 1;
            journal.sales.unfinished.extend((answer == Got::Fresh).then_some(cart.operation));
            Ok(())
        };
        stream::iter(carts).map(Ok).try_for_each_concurrent(self.count, come_back).await
    }

    fn rng(&self, operation: Operation) -> StdRng {
        StdRng::seed_from_u64(self.seed.rotate_left(32) ^ operation.cast_unsigned())
    }

    async fn one_client(self: Arc<Self>) -> Result<()> {
        while !self.stopping.load(Ordering::Relaxed) {
            let operation = {
                let mut journal = self.journal.lock();
                journal.started += 1;
                Operation::try_from(journal.started)?
            };
            self.operate(operation).await?;
        }
        Ok(())
    }

    async fn operate(&self, operation: Operation) -> Result<()> {
        let mut rng = self.rng(operation);
        let payer = rng.random_range(0..ACCOUNTS);
        let payee = (payer + rng.random_range(1..ACCOUNTS)) % ACCOUNTS;
        let transfer = Transfer { operation, payer, payee, amount: rng.random_range(1..=10_000) };

        let (server, haste) =
            (rng.random_range(0..self.urls.len()), Duration::from_millis(rng.random_range(0..30)));
        if self.has_quitters && operation % 10 == 0 {
            let patience = if rng.random_ratio(1, 4) { haste } else { LEASE };
            if self.send(transfer, server, patience).await?.is_none() {
                self.journal.lock().abandoned.insert(operation, transfer);
            }
            return Ok(());
        }
        if rng.random_ratio(1, 10) {
            self.send(transfer, server, haste).await?;
        }
        let copies = if rng.random_ratio(1, 10) { rng.random_range(2..=3) } else { 1 };
        try_join_all(
            (0..copies).map(|_| self.until_answered(transfer, StdRng::from_rng(&mut rng))),
        )
        .await?;

        if rng.random_ratio(1, 5) {
            let earlier = rng.random_range(1..=operation);
            let earlier = self.journal.lock().transfers.get(&earlier).map(|it| it.transfer);
            if let Some(earlier) = earlier {
                self.until_answered(earlier, rng).await?;
            }
        }
        Ok(())
    }

    async fn until_answered(&self, transfer: Transfer, mut rng: StdRng) -> Result<Got> {
        let mut server = rng.random_range(0..self.urls.len());
        // Short at first, to get away from a frozen server. It grows, so that a slow machine gets there.
        let mut patience = LEASE / 2;
        loop {
            if let Some(got) = self.send(transfer, server, patience).await? {
                return Ok(got);
            }
            // Retries that waited on a lagging server would miss the moment when its leases are open to the others.
            let avoided = self.journal.lock().lagging.unwrap_or(server);
            server = (avoided + rng.random_range(1..self.urls.len())) % self.urls.len();
            patience += LEASE / 20;
            sleep(Duration::from_millis(rng.random_range(20..200))).await;
        }
    }

    /// `None` if the transfer was not answered. A response that no fault explains ends the run.
    async fn send(
        &self,
        transfer: Transfer,
        server: usize,
        patience: Duration,
    ) -> Result<Option<Got>> {
        {
            let mut journal = self.journal.lock();
            journal.requests += 1;
            *journal.open_requests.entry(server).or_default() += 1;
        }
        let exchange = self.exchange(transfer, server, patience).await;
        let mut journal = self.journal.lock();
        *journal.open_requests.entry(server).or_default() -= 1;

        let (status, headers, body) = match exchange {
            Ok(response) => response,
            Err(error) => {
                if error.is_timeout() {
                    journal.hang_ups += 1;
                } else {
                    journal.broken_connections += 1;
                }
                journal.last_failure = Some(format!("{:#}", anyhow::Error::from(error)));
                return Ok(None);
            }
        };
        if status == StatusCode::CREATED {
            let is_replay = headers.contains_key(REPLAYED);
            if headers.contains_key(UNSAVED) {
                journal.note_unsaved_answer(transfer, answer(&headers, &body));
            } else {
                journal.note_answer(transfer, answer(&headers, &body), is_replay);
            }
            return Ok(Some(if is_replay { Got::Replay } else { Got::Fresh }));
        }
        let text = String::from_utf8_lossy(&body);
        let is = |reason| is_refusal(reason, status, &text);
        let failure = format!("{transfer:?} got {status}: {text}");
        if is(Reason::InUse) {
            journal.in_use += 1;
        } else if is(Reason::Unavailable) {
            journal.unavailable += 1;
        } else if status == StatusCode::INTERNAL_SERVER_ERROR && text.starts_with(FAILED) {
            journal.failed_handlers += 1;
        } else {
            bail!(failure);
        }
        journal.last_failure = Some(failure);
        Ok(None)
    }

    async fn exchange(
        &self,
        transfer: Transfer,
        server: usize,
        patience: Duration,
    ) -> Result<(StatusCode, HeaderMap, Bytes), reqwest::Error> {
        let mut response = self
            .http
            .post(self.urls[server].clone())
            .header("idempotency-key", format!("transfer-{}", transfer.operation))
            .json(&transfer)
            .timeout(patience)
            .send()
            .await?;
        let headers = std::mem::take(response.headers_mut());
        Ok((response.status(), headers, response.bytes().await?))
    }
}

pub(super) fn is_refusal(reason: Reason, status: StatusCode, body: &str) -> bool {
    status == reason.status() && body.contains(reason.code())
}

/// Copies, since a slice would keep the connection's whole buffer alive.
pub(super) fn answer(headers: &HeaderMap, body: &[u8]) -> Answer {
    let mut headers: Vec<_> = headers
        .iter()
        .filter(|(name, _)| !["date", REPLAYED, UNSAVED].contains(&name.as_str()))
        .map(|(name, value)| (name.to_string(), value.as_bytes().to_vec()))
        .collect();
    headers.sort_by(|a, b| a.0.cmp(&b.0));
    Answer { headers, body: Bytes::copy_from_slice(body) }
}
