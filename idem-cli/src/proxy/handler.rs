//! Takes one request through the layer to the upstream, and its response back.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use http_body_util::Either;
use hyper::body::Incoming;
use hyper::header::{HeaderName, HeaderValue, UPGRADE};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use idem_http::{Admission, Attempt, Body, Caller, Engine, IdempotencyLayer, Relayed};

use super::body::{Passing, Timer};
use super::caller::{Inquiry, Verdict, caller};
use super::config::Config;
use super::failure::Failure;
use super::file::RouteSettings;
use super::headers::{
    COMPARED_HOST, DERIVED_KEY, EFFECT, Peer, TAKEOVER, Trust, add_compared_host,
    ask_for_websocket, clean_response,
};
use super::routes::Routes;
use super::upstream::Upstream;

type Answer = Response<Either<Passing, Body<Passing>>>;

pub(super) struct Proxy {
    upstream: Upstream,
    timeout: Duration,
    trust: Arc<Trust>,
    has_auth_url: bool,
    routes: Routes,
    /// In the order of `routes`.
    guards: Vec<Guard>,
    default: Guard,
}

/// A route's layer.
struct Guard {
    layer: IdempotencyLayer,
    /// Whether a 408 or 5xx from the upstream frees the key. If `at_most_once` is given, that decides.
    errors_free_key: bool,
}

impl Guard {
    fn new(engine: &Engine, caller: &Caller, settings: &[&RouteSettings]) -> Self {
        let is_shared = settings.iter().any(|it| it.shared_caller);
        let caller = if is_shared { Caller::shared() } else { caller.clone() };
        let layer = IdempotencyLayer::new(engine.clone(), caller).at_most_once();
        let layer = settings.iter().fold(layer, |layer, it| layer.settings(&it.layer));
        Self {
            // Last, so that no setting can undo it.
            layer: layer.compare_header(COMPARED_HOST.as_str()),
            errors_free_key: !settings.iter().any(|it| it.names_at_most_once),
        }
    }
}

impl Proxy {
    pub(super) fn new(config: Config, upstream: Upstream, engine: &Engine) -> Result<Self> {
        let caller = caller(&config, &upstream)?;
        let guard = |route| Guard::new(engine, &caller, &[&config.defaults, route]);
        Ok(Self {
            guards: config.route_settings.iter().map(guard).collect(),
            default: Guard::new(engine, &caller, &[&config.defaults]),
            upstream,
            timeout: config.upstream_timeout,
            trust: Arc::new(config.trust),
            has_auth_url: config.auth_url.is_some(),
            routes: config.routes,
        })
    }

    pub(super) async fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
        peer: Peer,
    ) -> Result<Answer, Infallible> {
        let answer = self.answer(request, &peer).await;
        Ok(answer.unwrap_or_else(|failure| failure.response().map(Either::Right)))
    }

    async fn answer(
        self: &Arc<Self>,
        request: Request<Incoming>,
        peer: &Peer,
    ) -> Result<Answer, Failure> {
        let (mut head, body) = request.into_parts();
        if head.method == Method::CONNECT {
            return Err(Failure::Tunnel);
        }
        self.trust.prepare(&mut head, peer)?;
        let (body, timer) = Passing::request(body, &self.trust);

        let found = self.routes.find(&head.method, head.uri.path());
        let guard = found.as_ref().map_or(&self.default, |found| &self.guards[found.route]);
        let is_unsafe = !head.method.is_safe();
        let inquiry = (is_unsafe && self.has_auth_url).then(Inquiry::default);
        if let Some(inquiry) = &inquiry {
            head.extensions.insert(inquiry.clone());
        }
        if is_unsafe {
            add_compared_host(&mut head.headers);
        }
        let template = found.and_then(|found| found.template);
        let admission = guard.layer.admit(Request::from_parts(head, body), template).await;

        match (admission, inquiry.and_then(Inquiry::verdict)) {
            (Admission::Pass(request), _) => self.pass(request, &timer).await,
            (Admission::Keyed(keyed), verdict) => {
                let caller = match verdict {
                    Some(Verdict::Named(header, name)) => Some((header, name)),
                    _ => None,
                };
                let (proxy, errors_free_key) = (Arc::clone(self), guard.errors_free_key);
                let run = keyed.run(move |request| proxy.run(request, caller, errors_free_key));
                // The run has a task of its own, so it goes on after a timeout. It is boxed so that a
                // request without a key does not carry its size.
                tokio::select! {
                    biased;
                    response = Box::pin(run) => Ok(response?.map(Either::Right)),
                    () = timer.runs_out(self.timeout) => Err(Failure::StillRunning),
                }
            }
            (_, Some(Verdict::Denied(response))) => Ok(relay(*response).map(Either::Left)),
            (_, Some(Verdict::Unavailable)) => Err(Failure::AuthUnavailable),
            (Admission::Refused(refusal), _) => Ok(refusal.map(|body| Either::Right(body.into()))),
        }
    }

    /// For a request without a key.
    async fn pass(
        &self,
        mut request: Request<Body<Passing>>,
        timer: &Timer,
    ) -> Result<Answer, Failure> {
        request.headers_mut().remove(COMPARED_HOST);
        let client =
            request.headers().contains_key(UPGRADE).then(|| hyper::upgrade::on(&mut request));
        let mut response = tokio::select! {
            biased;
            response = self.upstream.send(request) => relay(response?),
            () = timer.runs_out(self.timeout) => return Err(Failure::Timeout),
        };
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            tokio::spawn(tunnel(
                client.ok_or(Failure::NotAnswered)?,
                hyper::upgrade::on(&mut response),
            ));
            ask_for_websocket(response.headers_mut());
        }
        Ok(response.map(Either::Left))
    }

    /// Sends a request with a key. A failure is an `Err` and not a 502, so that no `keep` rule can store it.
    async fn run(
        self: Arc<Self>,
        mut request: Request<Body<Passing>>,
        caller: Option<(HeaderName, HeaderValue)>,
        errors_free_key: bool,
    ) -> Result<Response<Passing>, Failure> {
        let attempt: Attempt = request.extensions_mut().remove().ok_or(Failure::NotSent)?;
        let headers = request.headers_mut();
        headers.remove(COMPARED_HOST);
        headers.extend(caller);
        headers.extend(attempt.derived_key("upstream").try_into().map(|key| (DERIVED_KEY, key)));
        let takeover = if attempt.is_takeover() { "true" } else { "false" };
        headers.insert(TAKEOVER, HeaderValue::from_static(takeover));

        let response = self.upstream.send(request).await.inspect_err(|failure| {
            if !matches!(failure, Failure::NotAnswered) {
                attempt.nothing_happened();
            }
        })?;
        if response.status().is_informational() {
            return Err(Failure::NotAnswered);
        }
        for effect in response.headers().get_all(EFFECT) {
            match &*effect.as_bytes().to_ascii_lowercase() {
                b"happened" => attempt.happened(),
                b"nothing-happened" => attempt.nothing_happened(),
                _ => tracing::error!(
                    "ignored an `{EFFECT}` that is neither `happened` nor `nothing-happened`"
                ),
            }
        }
        let mut response = relay(response);
        if errors_free_key {
            response.extensions_mut().insert(Relayed);
        }
        Ok(response)
    }
}

fn relay(mut response: Response<Incoming>) -> Response<Passing> {
    clean_response(response.headers_mut());
    // An HTTP/1.0 upstream must not cost the client its keep-alive.
    *response.version_mut() = Version::HTTP_11;
    response.map(Passing::response)
}

async fn tunnel(client: OnUpgrade, upstream: OnUpgrade) {
    if let Ok((client, upstream)) = tokio::try_join!(client, upstream) {
        // Either end may hang up as it likes.
        let _ =
            tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut TokioIo::new(upstream))
                .await;
    }
}
