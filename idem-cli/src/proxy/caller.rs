//! Learns who is calling: from a gateway's header, or from the auth service.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::PathAndQuery;
use hyper::{HeaderMap, Request, Response, StatusCode};
use idem_http::{Body, Caller, CallerId};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::config::Config;
use super::headers::{begins_like, is_ours, remove_where};
use super::upstream::Upstream;

/// What the auth service said about a request.
pub(super) enum Verdict {
    Named(HeaderName, HeaderValue),
    /// Its 401 or 403, for the client.
    Denied(Box<Response<Incoming>>),
    Unavailable,
}

/// Goes in a request's extensions. The layer asks for the caller only if it needs one, and the verdict
/// is then left here.
#[derive(Clone, Default)]
pub(super) struct Inquiry(Arc<Mutex<Option<Verdict>>>);

impl Inquiry {
    pub(super) fn verdict(self) -> Option<Verdict> {
        self.0.lock().take()
    }
}

pub(super) fn caller(config: &Config, upstream: &Upstream) -> Result<Caller> {
    let Some(header) = config.trust.caller_header.clone() else { return Ok(Caller::shared()) };
    let Some(url) = &config.auth_url else {
        return Ok(Caller::from_head(move |head| ready(only(&head.headers, &header).map(id))));
    };
    let elsewhere = url.address.as_ref().filter(|address| **address != config.upstream);
    let auth = Arc::new(Auth {
        server: elsewhere.map_or_else(|| Ok(upstream.clone()), |it| Upstream::new(it, false))?,
        keeps_host: elsewhere.is_none(),
        path: url.path.clone(),
        header,
        timeout: config.upstream_timeout,
    });
    Ok(Caller::from_head(move |head| Arc::clone(&auth).identify(head)))
}

struct Auth {
    server: Upstream,
    /// The upstream itself sees the same host as in the request that follows.
    keeps_host: bool,
    path: PathAndQuery,
    header: HeaderName,
    timeout: Duration,
}

impl Auth {
    async fn identify(self: Arc<Self>, mut head: Parts) -> Option<CallerId> {
        let Inquiry(slot) = head.extensions.remove()?;
        let verdict = match timeout(self.timeout, self.server.send(self.question(head))).await {
            Ok(Ok(response)) => self.judge(response)?,
            Ok(Err(_)) => Verdict::Unavailable,
            Err(_) => {
                tracing::warn!("the auth URL did not answer within `upstream_timeout`");
                Verdict::Unavailable
            }
        };
        let caller = if let Verdict::Named(_, name) = &verdict { Some(id(name)) } else { None };
        *slot.lock() = Some(verdict);
        caller
    }

    fn question<B>(&self, head: Parts) -> Request<Body<B>>
    where
        B: http_body::Body<Data = idem_http::Bytes>,
    {
        let Parts { method, uri, mut headers, .. } = head;
        // These are about the request's body or its resource, and would change the answer.
        remove_where(&mut headers, |name| {
            let text = name.as_str();
            ["content-", "if-"].iter().any(|prefix| text.starts_with(prefix))
                || matches!(text, "transfer-encoding" | "trailer" | "range")
                || is_ours(name)
                || (name == HOST && !self.keeps_host)
                // An auth service takes these for the proxy's word on what was asked for.
                || begins_like(name, "x-original-")
        });
        let target = uri.path_and_query().map_or("/", PathAndQuery::as_str);
        // Traefik's names and the usual ones for nginx, so that an auth service made for either works.
        for (names, text) in [
            (["x-forwarded-method", "x-original-method"], method.as_str()),
            (["x-forwarded-uri", "x-original-uri"], target),
        ] {
            let value =
                HeaderValue::from_bytes(text.as_bytes()).unwrap_or(HeaderValue::from_static(""));
            for name in names {
                headers.insert(name, value.clone());
            }
        }
        let mut request = Request::new(Body::default());
        (*request.uri_mut(), *request.headers_mut()) = (self.path.clone().into(), headers);
        request
    }

    /// `None` if it names nobody.
    fn judge(&self, response: Response<Incoming>) -> Option<Verdict> {
        match response.status() {
            status if status.is_success() => {
                let name = only(response.headers(), &self.header).cloned();
                if name.is_none() {
                    tracing::error!(
                        "the auth URL answered {status} without one `{}` header",
                        self.header
                    );
                }
                Some(Verdict::Named(self.header.clone(), name?))
            }
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Some(Verdict::Denied(response.into()))
            }
            status => {
                tracing::error!("the auth URL answered {status}; it must answer 2xx, 401 or 403");
                Some(Verdict::Unavailable)
            }
        }
    }
}

fn only<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a HeaderValue> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())
}

/// A lossy conversion would make one caller of two names that are not UTF-8.
fn id(name: &HeaderValue) -> CallerId {
    match str::from_utf8(name.as_bytes()) {
        Ok(text) => text.into(),
        Err(_) => ("hex", hex::encode(name)).into(),
    }
}
