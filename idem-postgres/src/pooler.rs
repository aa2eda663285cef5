//! Tells a connection to Postgres itself from one to a pooler such as PgBouncer.

use std::convert::Infallible;
use std::future::{Ready, ready};
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, TlsConnect, TlsStream};
use tokio_postgres::{Client, Error};

use crate::ask::ask;

/// Postgres greets a client with its backend's process id. A pooler makes one up.
pub(crate) async fn is_direct(client: &Client) -> Result<bool, Error> {
    let pid = ask(client, "SELECT pg_backend_pid()").await?.and_then(|pid| pid.parse::<i32>().ok());
    Ok(pid.is_some() && pid == greeted_pid(client).await)
}

/// The process id that `client` was greeted with. Nothing is sent.
pub(crate) async fn greeted_pid(client: &Client) -> Option<i32> {
    // The driver shows that id only in a cancel request, so one is written to memory.
    let mut request = Vec::new();
    client.cancel_token().cancel_query_raw(Recorder(&mut request), Unencrypted).await.ok()?;
    // The request ends with the id and a key, of four bytes each.
    request.last_chunk::<8>()?.first_chunk().copied().map(i32::from_be_bytes)
}

/// A server that agrees to TLS, and keeps what it is sent.
struct Recorder<'a>(&'a mut Vec<u8>);

impl AsyncRead for Recorder<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut &b"S"[..]).poll_read(context, buffer)
    }
}

impl AsyncWrite for Recorder<'_> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl TlsStream for Recorder<'_> {
    fn channel_binding(&self) -> ChannelBinding {
        ChannelBinding::none()
    }
}

struct Unencrypted;

impl<'a> TlsConnect<Recorder<'a>> for Unencrypted {
    type Stream = Recorder<'a>;
    type Error = Infallible;
    type Future = Ready<Result<Recorder<'a>, Infallible>>;

    fn connect(self, stream: Recorder<'a>) -> Self::Future {
        ready(Ok(stream))
    }
}
