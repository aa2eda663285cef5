//! Accepts connections, and serves HTTP/1 and HTTP/2 on them.

use std::convert::Infallible;
use std::error::Error;
use std::io;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, anyhow};
use http_body::Body;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::server::graceful::GracefulShutdown;
use socket2::SockRef;
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::headers::Peer;

/// How long a connection may go without a request. Load balancers keep idle ones for 60 seconds, and
/// must be the first to close them.
const IDLE: Duration = Duration::from_secs(75);

/// How many connections may wait to be accepted. Past it a client waits a second, and Tokio allows only 128.
const BACKLOG: i32 = 4096;

pub(super) async fn bind(address: &str) -> Result<TcpListener> {
    let listener = TcpListener::bind(address).await.and_then(|listener| {
        SockRef::from(&listener).listen(BACKLOG)?;
        Ok(listener)
    });
    listener.map_err(|error| anyhow!("cannot listen on {address}: {error}; choose another address"))
}

/// Never returns. Dropping it closes the listener, and leaves the connections to `connections`.
pub(super) async fn serve<F, B>(
    listener: TcpListener,
    connections: &GracefulShutdown,
    handle: impl Fn(Request<Incoming>, &Peer) -> F + Clone + Send + Sync + 'static,
) where
    F: Future<Output = Result<Response<B>, Infallible>> + Send + 'static,
    B: Body<Data: Send, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    let mut builder = Builder::new(TokioExecutor::new());
    builder.http1().timer(TokioTimer::new()).header_read_timeout(IDLE);
    builder.http2().timer(TokioTimer::new()).keep_alive_interval(IDLE);
    loop {
        let (stream, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                // It is most often out of file descriptors, which takes a moment to pass.
                tracing::error!(%error, "could not accept a connection");
                sleep(Duration::from_millis(100)).await;
                continue;
            }
        };
        let _ = stream.set_nodelay(true);
        let (builder, handle, watcher) = (builder.clone(), handle.clone(), connections.watcher());
        tokio::spawn(async move {
            let (peer, has_asked) = (Peer::from(address.ip()), AtomicBool::new(false));
            let service = service_fn(|request| {
                has_asked.store(true, Relaxed);
                handle(request, &peer)
            });
            let connection = builder.serve_connection_with_upgrades(TokioIo::new(stream), service);
            let mut connection = pin!(watcher.watch(connection));
            // Closes a connection that never asks anything. hyper's timer starts only once it knows the protocol.
            if timeout(IDLE, &mut connection).await.is_err() && has_asked.load(Relaxed) {
                let _ = connection.await;
            }
        });
    }
}

/// Listens from now on, and not only once it is awaited.
#[cfg(unix)]
pub(super) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};

    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
pub(super) fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
