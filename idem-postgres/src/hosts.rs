//! Opens a connection to one of a URL's hosts: the first that answers and takes writes.

use std::error::Error as _;
use std::io;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use deadpool::managed::Manager as _;
use deadpool_postgres::{ClientWrapper, Manager};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use postgres_openssl::MakeTlsConnector;
use rand::seq::SliceRandom;
use tokio::time::sleep;
use tokio_postgres::config::{LoadBalanceHosts, SslMode, SslNegotiation};
use tokio_postgres::{Config, Error};

use crate::ask::is_writable;
use crate::error::{describe, explain_refusal};
use crate::tls::{Mode, Tls};
use crate::url::{Address, Options};

/// How long a host is tried alone. Two that hang leave time for a third within a call's deadline.
const HEAD_START: Duration = Duration::from_millis(1500);

/// Whether each value of `target_session_attrs` insists on a server that takes writes.
const TARGETS: &[(&str, bool)] =
    &[("any", false), ("prefer-standby", false), ("primary", true), ("read-write", true)];

pub(crate) struct Hosts {
    config: Config,
    addresses: Vec<Address>,
    mode: Mode,
    pub(crate) tls: MakeTlsConnector,
    /// A lone host is used even while it is read-only, since it can still replay.
    must_be_writable: bool,
    last_good: AtomicUsize,
    fallback_warning: Once,
}

impl Hosts {
    /// Takes the options that say which host to use, and how.
    pub(crate) fn new(
        config: Config,
        mut addresses: Vec<Address>,
        options: &mut Options,
    ) -> Result<Self, String> {
        let tls = Tls::read(options, !addresses.iter().all(Address::is_unix_socket))?;
        if config.get_ssl_negotiation() == SslNegotiation::Direct
            && matches!(tls.mode, Mode::Allow | Mode::Prefer)
        {
            return Err(
                "`sslnegotiation=direct` could fall back to plaintext; add `sslmode=require`"
                    .into(),
            );
        }
        if config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            addresses.shuffle(&mut rand::rng());
        }
        let wants_writable = options.choose("target_session_attrs", TARGETS)? == Some(true);
        Ok(Self {
            must_be_writable: wants_writable || addresses.len() > 1,
            config,
            addresses,
            mode: tls.mode,
            tls: tls.connector()?,
            last_good: AtomicUsize::new(0),
            fallback_warning: Once::new(),
        })
    }

    /// How long [`open`](Self::open) needs to give every host `each`, or the URL's `connect_timeout`.
    pub(crate) fn patience(&self, each: Duration) -> Duration {
        let each = self.config.get_connect_timeout().map_or(each, |&asked| asked.max(each));
        self.addresses.iter().skip(1).fold(each, |sum, _| sum.saturating_add(HEAD_START))
    }

    /// Begins with the host that worked last. A slow one is not given up, but the next is tried beside it.
    pub(crate) async fn open(&self) -> Result<ClientWrapper, String> {
        let (first, count) = (self.last_good.load(Relaxed), self.addresses.len());
        let mut untried = (first..count).chain(0..first);
        let (mut attempts, mut refusals) = (FuturesUnordered::new(), Vec::new());
        while refusals.len() < count {
            if let Some(at) = untried.next() {
                attempts.push(async move { (at, self.open_at(&self.addresses[at]).await) });
            }
            tokio::select! {
                Some((at, opened)) = attempts.next() => match opened {
                    Ok(client) => {
                        self.last_good.store(at, Relaxed);
                        return Ok(client);
                    }
                    Err(reason) if count == 1 => return Err(reason),
                    Err(reason) => refusals.push(format!("port {} of {}: {reason}", self.addresses[at].port, self.addresses[at].host)),
                },
                () = sleep(HEAD_START) => {}
            }
        }
        Err(refusals.join(". "))
    }

    async fn open_at(&self, address: &Address) -> Result<ClientWrapper, String> {
        let client = self.negotiate(address).await?;
        if self.must_be_writable && !is_writable(&client).await.map_err(|error| describe(&error))? {
            return Err("the database is read-only; connect to the primary".into());
        }
        Ok(client)
    }

    /// Tries with TLS and without, in the order and as far as `sslmode` allows.
    async fn negotiate(&self, address: &Address) -> Result<ClientWrapper, String> {
        let (first, second) = match self.mode {
            _ if address.is_unix_socket() => (SslMode::Disable, None),
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow => (SslMode::Disable, Some(SslMode::Require)),
            Mode::Prefer => (SslMode::Require, Some(SslMode::Disable)),
            Mode::Require | Mode::VerifyCa | Mode::VerifyFull => (SslMode::Require, None),
        };
        let error = match self.connect(address, first).await {
            Ok(client) => return Ok(client),
            Err(error) => error,
        };
        let Some(second) = second.filter(|_| may_depend_on_tls(&error)) else {
            return Err(explain_refusal(&error));
        };
        let client = self.connect(address, second).await.map_err(|last| {
            let way = if second == SslMode::Disable { "without" } else { "with" };
            format!("{}; then {way} TLS: {}", describe(&error), explain_refusal(&last))
        })?;
        if second == SslMode::Disable {
            self.fallback_warning.call_once(|| {
                tracing::warn!(
                    host = address.host,
                    reason = describe(&error),
                    "the Postgres store fell back to plaintext; \
                     set `sslmode=require` to forbid that, or `sslmode=disable` if it is intended"
                );
            });
        }
        Ok(client)
    }

    async fn connect(&self, address: &Address, mode: SslMode) -> Result<ClientWrapper, Error> {
        let mut config = self.config.clone();
        config.host(&address.host).port(address.port).ssl_mode(mode);
        if let Some(ip) = address.ip {
            config.hostaddr(ip);
        }
        Manager::new(config, self.tls.clone()).create().await
    }
}

/// Whether a refusal could be for the use or the lack of TLS. A server that is down, full or starting
/// must not cost a connection its encryption.
fn may_depend_on_tls(error: &Error) -> bool {
    match error.code() {
        // Postgres refuses with class 28, and PgBouncer with this one code for everything.
        Some(code) => code.code().starts_with("28") || code.code() == "08P01",
        None => error.source().is_some_and(|cause| !cause.is::<io::Error>()),
    }
}
