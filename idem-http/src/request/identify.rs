//! Turns a request into an operation: its key, its caller and what it means.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderMap, HeaderName};
use http_body::Body as HttpBody;
use idem_core::{CallerId, Fingerprint, Key, Meaning, Reading, Request, Route, ScopedKey, wire};
use idem_engine::{Operation, UNCOUNTED_BYTES};

use crate::body::Body;
use crate::config::settings::Settings;
use crate::reading::is_short;
use crate::refusal::reason::Reason;
use crate::request::key::{header_key, key_values, one_key, spelling_in_use};
use crate::request::offload::Worker;
use crate::request::receive::{declared_length, receive};
use crate::request::route::{Routing, Target, whole_path};

/// What an adapter knows about a request beyond its head.
#[derive(Default)]
pub(crate) struct Hints<'a> {
    pub(crate) target: Target<'a>,
    /// The result of looking for the caller, if the adapter had to do that itself.
    pub(crate) caller: Option<Option<CallerId>>,
}

/// What a request with a key asks for.
pub(crate) struct Identified {
    pub(crate) operation: Operation,
    pub(crate) key: Key,
    pub(crate) routing: Routing,
}

/// Gives the body back, with the operation if there is a key.
pub(crate) async fn identify<B: HttpBody<Data = Bytes>>(
    settings: &Arc<Settings>,
    head: &Parts,
    body: B,
    Hints { target, caller: mut looked_up }: Hints<'_>,
) -> Result<(Body<B>, Option<Identified>), Reason> {
    let in_header = header_key(settings, &head.headers)?;
    let is_short = is_short(&body)
        || declared_length(&head.headers).is_some_and(|length| length <= UNCOUNTED_BYTES as u64);
    // The caller is needed before the body if there is a key already, or to count the body's memory.
    if looked_up.is_none() && (in_header.is_some() || !is_short) {
        looked_up = Some(settings.caller.look_up(head).await);
    }
    let accept = |caller| settings.caller.accept(caller).ok_or(Reason::CallerUnknown);
    // A stranger's body is not read if the header already shows a key.
    let caller = in_header.as_ref().and_then(|_| looked_up.take()).map(accept).transpose()?;
    let room = || {
        let known = caller.as_ref().or(looked_up.as_ref().and_then(Option::as_ref));
        settings.engine.room(known.unwrap_or(&CallerId::shared()))
    };

    let (body, bytes) = receive(settings, &head.headers, body, room).await?;
    let (mut worker, to_read) = (Worker::for_body(bytes.len()).await, bytes.clone());
    let read = worker
        .run(settings, head, move |settings, head| read_body(settings, &head.headers, &to_read));
    let Reading { key: in_body, meaning } = read.await?;
    let Some(key) = one_key(settings, &head.headers, in_header, in_body)? else {
        return Ok((body, None));
    };
    let caller = match (caller, looked_up) {
        (Some(caller), _) => caller,
        (None, Some(looked_up)) => accept(looked_up)?,
        (None, None) => accept(settings.caller.look_up(head).await)?,
    };

    let target = target.completed_from(head);
    let route = match &settings.route {
        Some(route) => route.clone(),
        // A sender gives one event the same id at each endpoint, and each must handle it.
        None if settings.receives_webhooks => Route::path(whole_path(head)),
        None => target.route(head),
    };
    let scoped = match Key::as_written(key_values(settings, &head.headers)) {
        None => ScopedKey::new(caller, head.method.as_str(), route, key),
        Some(as_written) => {
            let scope =
                |key| ScopedKey::new(caller.clone(), head.method.as_str(), route.clone(), key);
            // Other bodies must not wait for the store.
            drop(worker);
            let scoped = Box::pin(spelling_in_use(settings, scope(as_written), scope(key))).await?;
            worker = Worker::for_body(bytes.len()).await;
            scoped
        }
    };
    let routing = target.routing;
    let identified = worker.run(settings, head, move |settings, head| {
        let fingerprint = fingerprint(settings, head, &scoped, &bytes, meaning);
        let operation = Operation::new(&scoped, fingerprint, settings.policy);
        Identified { operation, key: scoped.into_key(), routing }
    });
    Ok((body, Some(identified.await?)))
}

fn fingerprint(
    settings: &Settings,
    head: &Parts,
    key: &ScopedKey,
    bytes: &[u8],
    meaning: Meaning,
) -> Fingerprint {
    let (query, meaning) = match &settings.comparison {
        Some(comparison) => ("", Meaning::raw(comparison(head, bytes))),
        None => (head.uri.query().unwrap_or_default(), meaning),
    };
    let headers = &compared(settings, &head.headers);
    key.fingerprint(Request { path: whole_path(head), query, headers, body: &meaning })
}

fn read_body(settings: &Settings, headers: &HeaderMap, bytes: &Bytes) -> Reading {
    if settings.comparison.is_some() && settings.key_field.is_none() {
        return Reading { key: Ok(None), meaning: Meaning::raw(bytes.clone()) };
    }
    let content_type =
        &String::from_utf8_lossy(headers.get(CONTENT_TYPE).map_or(b"", AsRef::as_ref));
    let encoded = wire::is_encoded(headers.get_all(CONTENT_ENCODING).iter().map(AsRef::as_ref));
    let body = idem_core::Body { bytes, content_type, encoded };
    match settings.key_field.as_deref() {
        Some(field) if settings.receives_webhooks => body.read_with_id(field, &settings.selection),
        field => body.read(field, &settings.selection),
    }
}

fn compared<'a>(settings: &'a Settings, headers: &'a HeaderMap) -> Vec<(&'a str, &'a [u8])> {
    let values = |name: &'a HeaderName| {
        headers.get_all(name).into_iter().map(move |value| (name.as_str(), value.as_bytes()))
    };
    settings.compared_headers.iter().flat_map(values).collect()
}
