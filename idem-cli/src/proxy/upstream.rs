//! Addresses requests to one server, in the version of HTTP that each needs.

use std::sync::Arc;

use anyhow::Result;
use hyper::body::Incoming;
use hyper::header::{CONNECTION, CONTENT_TYPE, HOST, HeaderValue, UPGRADE};
use hyper::http::uri::{Authority, PathAndQuery, Scheme};
use hyper::{Request, Response, Uri, Version};
use idem_http::Body;

use super::address::{Address, is_host_and_port};
use super::body::Passing;
use super::connector::Connector;
use super::failure::Failure;
use super::pool::{Pool, Unanswered};

#[derive(Clone)]
pub(super) struct Upstream {
    pool: Arc<Pool>,
    prefers_http2: bool,
    scheme: Scheme,
    /// For a request that names no host.
    host: HeaderValue,
}

impl Upstream {
    pub(super) fn new(address: &Address, prefers_http2: bool) -> Result<Self> {
        let (scheme, host) = match address {
            Address::Tcp(scheme, authority) => (scheme.clone(), authority.as_str().parse()?),
            Address::Unix(_) => (Scheme::HTTP, HeaderValue::from_static("localhost")),
        };
        Ok(Self { pool: Pool::new(Connector::new(address)?), prefers_http2, scheme, host })
    }

    pub(super) async fn send(
        &self,
        mut request: Request<Body<Passing>>,
    ) -> Result<Response<Incoming>, Failure> {
        if is_grpc(&request) || (self.prefers_http2 && !request.headers().contains_key(UPGRADE)) {
            self.address_for_http2(&mut request).ok_or(Failure::BadHost)?;
        } else {
            self.address_for_http1(&mut request);
        }
        self.pool.send(request).await.map_err(|Unanswered { error, may_be_sent }| {
            let (server, error) = (self.host.to_str().unwrap_or_default(), format!("{error:#}"));
            tracing::warn!(%server, sent = may_be_sent, error, "a request got no answer");
            if may_be_sent { Failure::NotAnswered } else { Failure::NotSent }
        })
    }

    /// The host goes in its header, and the target is only a path.
    fn address_for_http1<B>(&self, request: &mut Request<B>) {
        request.headers_mut().entry(HOST).or_insert_with(|| self.host.clone());
        if request.uri().authority().is_some() {
            *request.uri_mut() = path(request).into();
        }
        *request.version_mut() = Version::HTTP_11;
    }

    /// The host goes in the target. `None` if it is not fit for that.
    fn address_for_http2<B>(&self, request: &mut Request<B>) -> Option<()> {
        request.headers_mut().remove(CONNECTION);
        let host = request.headers_mut().remove(HOST);
        let host = host.as_ref().unwrap_or(&self.host).as_bytes();
        let host = Authority::try_from(host).ok().filter(is_host_and_port)?;
        let target = Uri::builder().scheme(self.scheme.clone()).authority(host);
        *request.uri_mut() = target.path_and_query(path(request)).build().ok()?;
        *request.version_mut() = Version::HTTP_2;
        Some(())
    }
}

fn path<B>(request: &Request<B>) -> PathAndQuery {
    // An empty path also reads as `/`, but would be sent as nothing.
    let path = request.uri().path_and_query().filter(|path| path.as_str() != "/");
    path.cloned().unwrap_or(PathAndQuery::from_static("/"))
}

/// gRPC-Web is not gRPC here, since it works on HTTP/1.
fn is_grpc<B>(request: &Request<B>) -> bool {
    let subtype =
        || request.headers().get(CONTENT_TYPE)?.as_bytes().strip_prefix(b"application/grpc");
    request.version() == Version::HTTP_2 && subtype().is_some_and(|rest| !rest.starts_with(b"-"))
}
