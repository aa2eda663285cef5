//! The layer, which every framework comes in through.
//!
//! `admit` decides what to do with a request. If it has a key, `keyed` runs its handler through the
//! engine, as `finisher` does for a client that has gone. This file is the layer as applications see it,
//! with a method for each setting, and `from_file` calls those methods for a settings file.

pub(crate) mod admit;
mod finisher;
#[cfg(feature = "settings")]
mod from_file;
pub(crate) mod keyed;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, StatusCode};
use http_body::Body as HttpBody;
use idem_core::{Retention, Route, Selection, wire};
use idem_engine::{Engine, MAX_RESULT_BYTES};
use serde::de::DeserializeOwned;

use crate::attempt::{Attempt, Reply};
use crate::body::Body;
use crate::config::caller::Caller;
use crate::config::settings::{DEFAULT_LIMIT, Settings, checked_retention, header_name, valid};
use crate::hook::{Hook, Identity};
use crate::layer::admit::{Admission, admit, bypass};
use crate::refusal::dialect::Dialect;
use crate::request::identify::Hints;
use crate::request::route::Target;

/// Stripe can resend an event for 30 days, and retries a delivery for 3.
const WEBHOOK_RETENTION: Duration = Duration::from_secs(35 * 24 * 60 * 60);
/// GitHub's payloads are up to 25 MB.
const WEBHOOK_LIMIT: usize = 25 << 20;

/// Makes the routes inside it safe to retry.
///
/// It is a tower `Layer` and an actix-web middleware, with the matching feature, and
/// [`admit`](Self::admit) serves every other framework. Clone it to give some routes other settings.
/// Authentication, compression and CORS belong outside it.
///
/// A keyed handler runs in a task of its own. It keeps the request's tracing span but not task-locals,
/// so set those inside the layer.
#[derive(Clone, Debug)]
#[must_use]
pub struct IdempotencyLayer(pub(crate) Arc<Settings>);

impl IdempotencyLayer {
    /// A layer with the default settings.
    pub fn new(engine: Engine, caller: Caller) -> Self {
        Self(Arc::new(Settings::new(engine, caller)))
    }

    /// Reads a request's key, caller and body, and says what to do with it. This is the whole of the
    /// layer, for any framework that can convert to and from the `http` crate's types.
    ///
    /// The request's URI must be whole, with no prefix cut off. `template` is the router's, such as
    /// `/refunds/{id}`; without one, keys are scoped to the path. The request that reaches the handler
    /// has an [`Attempt`] in its extensions.
    pub async fn admit<B: HttpBody<Data = Bytes>>(
        &self,
        mut request: Request<B>,
        template: Option<&str>,
    ) -> Admission<B> {
        let has_header = |name: &_| request.headers().contains_key(name);
        let outer = request.extensions().get();
        if let Some(attempt) = bypass(&self.0, request.method().as_str(), has_header, outer) {
            request.extensions_mut().insert(attempt);
            return Admission::Pass(request.map(Body::passing));
        }
        admit(&self.0, request, Hints { target: Target::of(template), caller: None }).await
    }

    /// Registers the finisher for handlers that call [`finish_with`](Attempt::finish_with) with this name. Do
    /// so on every server, at start-up, on the layer that those handlers are behind.
    ///
    /// It is given the input that the handler recorded, and nothing of the request. Its reply is stored for a
    /// late client. An `Err`, or a reply that is not kept, counts as a failure and is tried again.
    pub fn finisher<I, E, F>(
        &self,
        name: &str,
        finish: impl FnOnce(Attempt, I) -> F + Clone + Send + Sync + 'static,
    ) where
        I: DeserializeOwned + Send + 'static,
        E: 'static,
        F: Future<Output = Result<Reply, E>> + Send + 'static,
    {
        let settings = Arc::clone(&self.0);
        self.0.engine.encoded_finisher(name, move |run, input| {
            finisher::finish(settings, run, move |attempt| finish(attempt, input))
        });
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    /// Reads the key from this header. The default is `Idempotency-Key`.
    ///
    /// # Panics
    /// If `name` is not a header name.
    #[track_caller]
    pub fn key_header(self, name: &str) -> Self {
        let header = valid(header_name(name));
        self.with(|settings| {
            (settings.key_header, settings.key_header_text) = (header, name.to_owned());
            settings.reads_key_header = true;
        })
    }

    /// Also reads the key from the body field `idempotencyKey`, in JSON or a form.
    ///
    /// Every body is then read before the handler runs, and one that cannot be read is refused, since
    /// it may hold a key.
    pub fn key_in_body(self) -> Self {
        self.key_field(wire::KEY_FIELD)
    }

    /// [`key_in_body`](Self::key_in_body), with another name for the top-level field, or with a JSON Pointer
    /// such as `/data/id`.
    ///
    /// # Panics
    /// If `name` starts with `/` and is not a JSON Pointer.
    #[track_caller]
    pub fn key_field(self, name: &str) -> Self {
        valid(idem_core::Body::check_key_field(name));
        self.with(|settings| settings.key_field = Some(name.to_owned()))
    }

    /// Refuses a request without a key, unless its method is safe. By default it runs unprotected.
    pub fn require_key(self) -> Self {
        self.with(|settings| settings.key_required = true)
    }

    /// Scopes keys to this name, so that they survive a change of the route's template.
    pub fn route_name(self, name: &str) -> Self {
        self.with(|settings| settings.route = Some(Route::named(name)))
    }

    /// How long a key is remembered: a `Duration`, or [`Retention::Forever`]. The default is 24 hours.
    ///
    /// # Panics
    /// If it is zero.
    #[track_caller]
    pub fn retention(self, retention: impl Into<Retention>) -> Self {
        let retention = valid(checked_retention(retention.into()));
        self.with(|settings| settings.policy.retention = retention)
    }

    /// Has a duplicate wait this long for the first response. By default it gets *in use* at once.
    pub fn wait(self, wait: Duration) -> Self {
        self.with(|settings| settings.policy.wait = wait)
    }

    /// Never runs a key again after a crash, a panic, 408 or 5xx: retries get *outcome unknown*, unless
    /// the handler said [`nothing_happened`](crate::Attempt::nothing_happened).
    pub fn at_most_once(self) -> Self {
        self.with(|settings| settings.policy.at_most_once = true)
    }

    /// Compares only these fields of a JSON body, given as JSON Pointers such as `/amount`. A body that
    /// has none of them is compared whole.
    ///
    /// # Panics
    /// If one is not a JSON Pointer to a field.
    #[track_caller]
    pub fn only_fields(self, pointers: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.select(pointers, Selection::only)
    }

    /// Leaves these fields of a JSON body out of the comparison, given as JSON Pointers such as `/metadata`.
    ///
    /// # Panics
    /// If one is not a JSON Pointer to a field.
    #[track_caller]
    pub fn ignore_fields(self, pointers: impl IntoIterator<Item: AsRef<str>>) -> Self {
        self.select(pointers, Selection::ignore)
    }

    #[track_caller]
    fn select(
        mut self,
        pointers: impl IntoIterator<Item: AsRef<str>>,
        add: fn(&mut Selection, &str) -> Result<(), idem_core::PointerError>,
    ) -> Self {
        for pointer in pointers {
            valid(add(&mut Arc::make_mut(&mut self.0).selection, pointer.as_ref()));
        }
        self
    }

    /// Compares this request header too. By default no header makes a difference.
    ///
    /// # Panics
    /// If `name` is not a header name.
    #[track_caller]
    pub fn compare_header(self, name: &str) -> Self {
        let name = valid(header_name(name));
        self.with(|Settings { compared_headers: names, .. }| {
            names.push(name);
            names.sort_by(|a, b| a.as_str().cmp(b.as_str()));
            names.dedup();
        })
    }

    /// Compares what `meaning` makes of the head and the body, **in place of the query and the body**.
    /// The path still counts.
    pub fn compare_with<M: Into<Vec<u8>>>(
        self,
        meaning: impl Fn(&Parts, &[u8]) -> M + Send + Sync + 'static,
    ) -> Self {
        let identity = Identity::of(&meaning);
        let comparison = Arc::new(move |head: &Parts, body: &[u8]| meaning(head, body).into());
        self.with(|settings| settings.comparison = Some(Hook::new(identity, comparison)))
    }

    /// Keeps a response when `rule` accepts its status. The default is [`kept_by_default`](crate::kept_by_default).
    pub fn keep_when(self, rule: impl Fn(StatusCode) -> bool + Send + Sync + 'static) -> Self {
        self.with(|settings| settings.keep = Some(Hook::new(Identity::of(&rule), Arc::new(rule))))
    }

    /// Leaves this response header out of replays, as `Set-Cookie`, `Date` and request ids always are.
    ///
    /// # Panics
    /// If `name` is not a header name.
    #[track_caller]
    pub fn never_replay_header(self, name: &str) -> Self {
        let name = valid(header_name(name));
        self.with(|settings| settings.unreplayed_headers.push(name))
    }

    /// How refusals look. The default is [`Dialect::envelope`].
    pub fn dialect(self, dialect: Dialect) -> Self {
        self.with(|settings| settings.dialect = dialect.for_webhooks(settings.receives_webhooks))
    }

    /// The longest request body that the layer reads; a longer one gets 413. The default is 8 MiB.
    pub fn request_limit(self, bytes: usize) -> Self {
        self.with(|settings| settings.request_limit = bytes)
    }

    /// How long a request's body may take to arrive, if the layer has to read it; a slower one gets 408.
    /// The default is 60 seconds.
    pub fn request_timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.request_timeout = timeout)
    }

    /// The longest response body that is stored. A longer one reaches the first caller, and retries get
    /// *not replayable*. The default is 8 MiB and the most is 256 MiB.
    pub fn response_limit(self, bytes: usize) -> Self {
        self.with(|settings| settings.response_limit = bytes.min(MAX_RESULT_BYTES))
    }

    /// Receives webhooks whose id is in this header, such as `webhook-id` or `X-GitHub-Delivery`.
    ///
    /// The id is required, and is scoped to the path. The query, the headers and the body are not
    /// compared. Only a 2xx is kept, so a delivery that failed runs again. Ids are remembered for at
    /// least 35 days, and the default request limit becomes 25 MiB. Later calls can change each of these.
    ///
    /// Check the sender's signature outside the layer.
    ///
    /// # Panics
    /// If `name` is not a header name.
    #[track_caller]
    pub fn webhook_header(self, name: &str) -> Self {
        self.key_header(name).with(|settings| settings.key_field = None).receive_webhooks()
    }

    /// [`webhook_header`](Self::webhook_header) for an id in the body: a top-level name, or a JSON Pointer
    /// such as `/data/id`. It may be a string or an integer. No header is read for a key.
    ///
    /// # Panics
    /// If `name` starts with `/` and is not a JSON Pointer.
    #[track_caller]
    pub fn webhook_field(self, name: &str) -> Self {
        self.key_field(name).with(|settings| settings.reads_key_header = false).receive_webhooks()
    }

    fn receive_webhooks(self) -> Self {
        let layer = self.require_key().compare_with(|_, _| []).keep_when(|it| it.is_success());
        layer.with(|settings| {
            settings.receives_webhooks = true;
            settings.dialect = settings.dialect.clone().for_webhooks(true);
            settings.compared_headers.clear();
            if let Retention::For(retention) = &mut settings.policy.retention {
                *retention = WEBHOOK_RETENTION.max(*retention);
            }
            if settings.request_limit == DEFAULT_LIMIT {
                settings.request_limit = WEBHOOK_LIMIT;
            }
        })
    }

    /// Adds the key, the replay header and the dialect's refusals to every operation in `document` whose
    /// method is not safe. What the document already says is kept.
    #[cfg(feature = "utoipa")]
    pub fn describe(&self, document: &mut utoipa::openapi::OpenApi) {
        self.describe_paths(document, |_| true);
    }

    /// [`describe`](Self::describe) for the paths that are behind this layer, such as `/refunds/{id}`.
    #[cfg(feature = "utoipa")]
    pub fn describe_paths(
        &self,
        document: &mut utoipa::openapi::OpenApi,
        is_behind: impl Fn(&str) -> bool,
    ) {
        crate::openapi::describe(&self.0, document, is_behind);
    }
}
