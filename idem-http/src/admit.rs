//! Turns a request into an operation. Every framework comes in through here.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, Request, Response};
use http_body::Body as HttpBody;
use idem_core::{Key, KeyError, Meaning, Reading, Route, ScopedKey};
use idem_engine::Operation;

use crate::body::Cut;
use crate::layer::Settings;
use crate::refusal::Asker;
use crate::{Attempt, Body, IdempotencyLayer, KeyPlace, Keyed, Reason};

/// What to do with a request. See [`IdempotencyLayer::admit`].
pub enum Admission<B: HttpBody> {
    /// It has no key: give it to the handler as usual.
    Pass(Request<Body<B>>),
    /// It has a key: give the handler to [`Keyed::run`].
    Keyed(Keyed<B>),
    /// Send this, and do not run the handler.
    Refused(Response<Bytes>),
}

/// Where a request was sent, as far as its router knows better than its head.
#[derive(Default)]
pub(crate) struct Target<'a> {
    pub(crate) template: Option<&'a str>,
    /// The whole path, if a nested router has cut it.
    pub(crate) path: Option<&'a str>,
}

impl IdempotencyLayer {
    /// A shortcut for adapters, to spare most requests without a key from being converted for
    /// [`admit`](Self::admit).
    ///
    /// `outer` is the `Attempt` in the request's extensions, if any. On `Some`, put that in its place
    /// and call the handler. On `None`, call `admit`.
    pub fn bypass(
        &self,
        method: &str,
        has_header: impl FnOnce(&HeaderName) -> bool,
        outer: Option<&Attempt>,
    ) -> Option<Attempt> {
        let settings = &self.0;
        let is_safe = matches!(method, "GET" | "HEAD" | "OPTIONS" | "TRACE");
        if let Some(outer @ Attempt { layer: Some(Self(applied)), .. }) = outer {
            return (is_safe || Arc::ptr_eq(applied, settings) || applied == settings)
                .then(|| outer.clone());
        }
        let has_no_key = || {
            settings.key_field.is_none()
                && !settings.key_required
                && !has_header(&settings.key_header)
        };
        (is_safe || has_no_key()).then(|| Attempt::unkeyed(self))
    }

    /// Reads a request's key, caller and body, and says what to do with it. This is the whole of the
    /// layer, for any framework that can convert to and from the `http` crate's types.
    ///
    /// The request's URI must be whole, with no prefix cut off. `template` is the router's, such as
    /// `/refunds/{id}`; without one, keys are scoped to the path. The request that reaches the handler
    /// has an [`Attempt`] in its extensions.
    pub async fn admit<B: HttpBody<Data = Bytes>>(
        &self,
        request: Request<B>,
        template: Option<&str>,
    ) -> Admission<B> {
        let (mut head, body) = request.into_parts();
        let outer = head.extensions.get::<Attempt>();
        if let Some(attempt) =
            self.bypass(head.method.as_str(), |name| head.headers.contains_key(name), outer)
        {
            head.extensions.insert(attempt);
            return Admission::Pass(Request::from_parts(head, Body::passing(body)));
        }
        let settings = &*self.0;
        match settings.read(&head, body, template).await {
            Ok((body, Some((operation, key)))) => Admission::Keyed(Keyed {
                layer: self.clone(),
                operation,
                key,
                request: Request::from_parts(head, body),
            }),
            Ok((body, None)) => {
                head.extensions.insert(Attempt::unkeyed(self));
                Admission::Pass(Request::from_parts(head, body))
            }
            Err(reason) => {
                Admission::Refused(Asker::of(&head.headers).refuse(&settings.dialect, reason, None))
            }
        }
    }
}

impl Settings {
    async fn read<B: HttpBody<Data = Bytes>>(
        &self,
        head: &Parts,
        body: B,
        template: Option<&str>,
    ) -> Result<(Body<B>, Option<(Operation, Key)>), Reason> {
        if let Some(outer @ Attempt { layer: Some(_), .. }) = head.extensions.get() {
            tracing::error!("{}", Reason::ConflictingLayers);
            outer.nothing_happened();
            return Err(Reason::ConflictingLayers);
        }
        let in_header = self.header_key(&head.headers)?;
        // A stranger's body is not read if the header already shows a key.
        let caller = match in_header {
            Some(_) => Some(self.caller.find(head).await.ok_or(Reason::CallerUnknown)?),
            None => None,
        };

        let body = self.buffer(&head.headers, body).await?;
        let bytes = body
            .whole()
            .map_err(|cut| match cut {
                Cut::TooLong => Reason::TooLarge(self.request_limit),
                Cut::Failed => Reason::IncompleteBody,
            })?
            .data
            .clone();
        let reading = self.read_body(&head.headers, &bytes);
        let Some(key) = self.one_key(in_header, reading.key)? else { return Ok((body, None)) };
        let caller = match caller {
            Some(caller) => caller,
            None => self.caller.find(head).await.ok_or(Reason::CallerUnknown)?,
        };

        let target = crate::adapters::target(head);
        let path = target.path.unwrap_or(head.uri.path());
        let route =
            self.route.clone().or_else(|| template.or(target.template).map(Route::template));
        let key = ScopedKey::new(
            caller,
            head.method.as_str(),
            route.unwrap_or_else(|| Route::path(path)),
            key,
        );
        let (query, meaning) = match &self.comparison {
            Some(comparison) => ("", Meaning::raw(comparison(head, &bytes))),
            None => (head.uri.query().unwrap_or_default(), reading.meaning),
        };
        let headers = &self.compared(&head.headers);
        let fingerprint =
            key.fingerprint(idem_core::Request { path, query, headers, body: &meaning });
        Ok((
            body,
            Some((
                Operation { id: key.record_id(), fingerprint, policy: self.policy },
                key.into_key(),
            )),
        ))
    }

    fn header_key(&self, headers: &HeaderMap) -> Result<Option<Key>, Reason> {
        let invalid =
            |error| Reason::InvalidKey(KeyPlace::Header(self.key_header_text.clone()), error);
        match Key::from_header(headers.get_all(&self.key_header).iter().map(AsRef::as_ref))
            .map_err(invalid)?
        {
            None if self.key_required && self.key_field.is_none() => {
                Err(invalid(KeyError::Missing))
            }
            key => Ok(key),
        }
    }

    fn one_key(
        &self,
        in_header: Option<Key>,
        in_body: Result<Option<Key>, KeyError>,
    ) -> Result<Option<Key>, Reason> {
        let Some(field) = &self.key_field else { return Ok(in_header) };
        let invalid = |error| Reason::InvalidKey(KeyPlace::Field(field.clone()), error);
        match (in_header, in_body.map_err(invalid)?) {
            (Some(one), Some(other)) if one != other => Err(invalid(KeyError::Conflicting)),
            (None, None) if self.key_required => Err(invalid(KeyError::Missing)),
            (in_header, in_body) => Ok(in_header.or(in_body)),
        }
    }

    async fn buffer<B: HttpBody<Data = Bytes>>(
        &self,
        headers: &HeaderMap,
        body: B,
    ) -> Result<Body<B>, Reason> {
        let declared = headers
            .get(CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        if declared.is_some_and(|length| length > self.request_limit as u64) {
            return Err(Reason::TooLarge(self.request_limit));
        }
        Ok(Body::buffer(body, self.request_limit, None).await)
    }

    fn read_body(&self, headers: &HeaderMap, bytes: &Bytes) -> Reading {
        if self.comparison.is_some() && self.key_field.is_none() {
            return Reading { key: Ok(None), meaning: Meaning::raw(bytes.clone()) };
        }
        let content_type =
            &String::from_utf8_lossy(headers.get(CONTENT_TYPE).map_or(b"", AsRef::as_ref));
        let is_identity = |coding: &http::HeaderValue| {
            coding.is_empty() || coding.as_bytes().eq_ignore_ascii_case(b"identity")
        };
        let encoded = !headers.get_all(CONTENT_ENCODING).iter().all(is_identity);
        idem_core::Body { bytes, content_type, encoded }
            .read(self.key_field.as_deref(), &self.selection)
    }

    fn compared<'a>(&'a self, headers: &'a HeaderMap) -> Vec<(&'a str, &'a [u8])> {
        let values = |name: &'a HeaderName| {
            headers.get_all(name).into_iter().map(move |value| (name.as_str(), value.as_bytes()))
        };
        self.compared_headers.iter().flat_map(values).collect()
    }
}

impl<B: HttpBody> fmt::Debug for Admission<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pass(_) => "Pass(..)",
            Self::Keyed(_) => "Keyed(..)",
            Self::Refused(_) => "Refused(..)",
        })
    }
}
