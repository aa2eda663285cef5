//! Keeps the connections to one server, and sends each request on one of them.
//!
//! hyper-util's pool is not used, since it opens an HTTP/2 connection for each host that a client names.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::{Request, Response, Version};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use idem_http::Body;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::body::Passing;
use super::connector::Connector;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// How long after a response began its HTTP/1 connection may be used again. A request that meets a
/// connection just as the server closes it has an unknown outcome, so the proxy must give it up first.
/// gunicorn waits 2 seconds, and Node and Apache 5.
const HTTP1_REUSE: Duration = Duration::from_secs(1);

pub(super) struct Pool {
    connector: Connector,
    /// Each with the time at which its last response began. That response may still be arriving.
    http1: Mutex<VecDeque<(http1::SendRequest<Body<Passing>>, Instant)>>,
    /// Every request shares it.
    http2: tokio::sync::Mutex<Option<http2::SendRequest<Body<Passing>>>>,
}

enum Connection {
    Http1(http1::SendRequest<Body<Passing>>),
    Http2(http2::SendRequest<Body<Passing>>),
}

pub(super) struct Unanswered {
    pub(super) error: anyhow::Error,
    /// If not, it is certain that no byte of the request was written.
    pub(super) may_be_sent: bool,
}

impl Pool {
    pub(super) fn new(connector: Connector) -> Arc<Self> {
        let pool = Arc::new(Self { connector, http1: Mutex::default(), http2: None.into() });
        tokio::spawn(close_idle(Arc::downgrade(&pool)));
        pool
    }

    /// Tries another connection only if hyper hands the request back, which it does only before writing any of it.
    pub(super) async fn send(
        &self,
        mut request: Request<Body<Passing>>,
    ) -> Result<Response<Incoming>, Unanswered> {
        let is_http2 = request.version() == Version::HTTP_2;
        loop {
            let known = if is_http2 { self.open_http2() } else { self.idle_http1() };
            let is_new = known.is_none();
            let mut connection = match known {
                Some(connection) => connection,
                // Boxed, so that the future of every request stays small.
                None => Box::pin(self.connect(is_http2))
                    .await
                    .map_err(|error| Unanswered { error, may_be_sent: false })?,
            };
            let sent = match &mut connection {
                Connection::Http1(sender) => sender.try_send_request(request).await,
                Connection::Http2(sender) => sender.try_send_request(request).await,
            };
            let mut failed = match sent {
                Ok(response) => {
                    if let Connection::Http1(sender) = connection {
                        let now = Instant::now();
                        self.http1.lock().push_back((sender, now));
                    }
                    return Ok(response);
                }
                Err(failed) => failed,
            };
            request = match failed.take_message() {
                Some(unsent) if !is_new => unsent,
                unsent => {
                    let error = failed.into_error().into();
                    return Err(Unanswered { error, may_be_sent: unsent.is_none() });
                }
            };
        }
    }

    /// The one that was used last, so that the others fall idle and are closed.
    fn idle_http1(&self) -> Option<Connection> {
        let (now, mut kept) = (Instant::now(), self.http1.lock());
        for _ in 0..kept.len() {
            match kept.pop_back()? {
                (sender, used) if sender.is_closed() || now - used >= HTTP1_REUSE => {}
                (sender, _) if sender.is_ready() => return Some(Connection::Http1(sender)),
                busy => kept.push_front(busy),
            }
        }
        None
    }

    fn open_http2(&self) -> Option<Connection> {
        let sender = self.http2.try_lock().ok()?.clone();
        sender.filter(|it| !it.is_closed()).map(Connection::Http2)
    }

    async fn connect(&self, is_http2: bool) -> Result<Connection> {
        let connecting = async {
            if is_http2 { self.connect_http2().await } else { self.connect_http1().await }
        };
        timeout(CONNECT_TIMEOUT, connecting).await.context("could not connect in time")?
    }

    async fn connect_http1(&self) -> Result<Connection> {
        let stream = self.connector.connect(b"\x08http/1.1").await?;
        let (sender, connection) = http1::handshake(stream).await?;
        tokio::spawn(connection.with_upgrades());
        Ok(Connection::Http1(sender))
    }

    /// Requests that come meanwhile wait for the lock, and then find the connection.
    async fn connect_http2(&self) -> Result<Connection> {
        let mut shared = self.http2.lock().await;
        if let Some(sender) = shared.clone().filter(|it| !it.is_closed()) {
            return Ok(Connection::Http2(sender));
        }
        let stream = self.connector.connect(b"\x02h2").await?;
        let mut builder = http2::Builder::new(TokioExecutor::new());
        let (sender, connection) = builder.timer(TokioTimer::new()).handshake(stream).await?;
        tokio::spawn(connection);
        *shared = Some(sender.clone());
        Ok(Connection::Http2(sender))
    }
}

/// hyper closes a connection whose sender is dropped, but only once its response has ended.
async fn close_idle(pool: Weak<Pool>) {
    loop {
        sleep(HTTP1_REUSE).await;
        let Some(pool) = pool.upgrade() else { return };
        pool.http1.lock().retain(|(_, used)| used.elapsed() < HTTP1_REUSE);
    }
}
