//! Opens connections to one address, whatever host a request names.

use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::Uri;
use hyper::http::uri::Scheme;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use openssl::ssl::{SslConnector, SslMethod};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_openssl::SslStream;
use tower_service::Service;

use super::address::Address;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub(super) struct Connector {
    address: Address,
    tls: Option<SslConnector>,
}

impl Connector {
    pub(super) fn new(address: &Address) -> Result<Self> {
        let is_tls = matches!(address, Address::Tcp(scheme, _) if *scheme == Scheme::HTTPS);
        let tls = is_tls.then(|| SslConnector::builder(SslMethod::tls_client())).transpose()?;
        Ok(Self { address: address.clone(), tls: tls.map(|builder| builder.build()) })
    }

    /// `protocol` is what TLS offers, in ALPN's encoding.
    pub(super) async fn connect(&self, protocol: &[u8]) -> Result<TokioIo<Box<dyn Stream>>> {
        let (scheme, authority) = match &self.address {
            Address::Tcp(scheme, authority) => (scheme.clone(), authority),
            #[cfg(unix)]
            Address::Unix(path) => {
                return Ok(TokioIo::new(Box::new(tokio::net::UnixStream::connect(path).await?)));
            }
            #[cfg(not(unix))]
            Address::Unix(_) => anyhow::bail!("this system has no Unix sockets"),
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(Duration::from_secs(30)));
        let url = Uri::builder().scheme(scheme).authority(authority.clone()).path_and_query("/");
        let stream = tcp.call(url.build()?).await?.into_inner();
        let Some(tls) = &self.tls else { return Ok(TokioIo::new(Box::new(stream))) };
        let mut session = tls.configure()?.into_ssl(authority.host().trim_matches(['[', ']']))?;
        session.set_alpn_protos(protocol)?;
        let mut stream = SslStream::new(session, stream)?;
        let handshake = Pin::new(&mut stream).connect().await;
        handshake.context("TLS failed; to trust a private CA, name its file in SSL_CERT_FILE")?;
        Ok(TokioIo::new(Box::new(stream)))
    }
}
