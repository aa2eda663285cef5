//! Which headers cross the proxy, and which it adds.

use std::net::IpAddr;

use hyper::header::{
    CONNECTION, CONTENT_LENGTH, COOKIE, FORWARDED, HOST, HeaderName, HeaderValue, TE,
    TRANSFER_ENCODING, UPGRADE,
};
use hyper::http::request::Parts;
use hyper::{HeaderMap, Method, Version};

use super::failure::Failure;

/// Every header of the proxy's own begins with this. None is taken from a client or shown to one.
const OURS: &str = "idem-";
pub(super) const DERIVED_KEY: HeaderName = HeaderName::from_static("idem-derived-key");
pub(super) const TAKEOVER: HeaderName = HeaderName::from_static("idem-takeover");
pub(super) const EFFECT: HeaderName = HeaderName::from_static("idem-effect");
/// The host without its port, for the layer to compare. It is not passed on.
pub(super) const COMPARED_HOST: HeaderName = HeaderName::from_static("idem-host");

const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// The other end of a client's connection, as `X-Forwarded-For` gives it.
#[derive(Clone)]
pub(super) struct Peer(HeaderValue);

impl From<IpAddr> for Peer {
    fn from(address: IpAddr) -> Self {
        let text = address.to_canonical().to_string();
        Self(text.try_into().unwrap_or(HeaderValue::from_static("unknown")))
    }
}

/// What the proxy believes of a request's headers.
pub(super) struct Trust {
    pub(super) caller_header: Option<HeaderName>,
    /// A gateway in front sets the caller header.
    pub(super) caller: bool,
    /// A gateway in front sets `X-Forwarded-*`.
    pub(super) forwarded: bool,
}

impl Trust {
    /// Makes a client's head into the one that the layer, the auth service and the upstream all see.
    pub(super) fn prepare(&self, head: &mut Parts, peer: &Peer) -> Result<(), Failure> {
        let (host, headers) = (host(head)?, &mut head.headers);
        // Only WebSocket: after an upgrade to h2c, requests would pass unread.
        let is_websocket = head.method == Method::GET
            && head.version == Version::HTTP_11
            && lists(headers, &CONNECTION, "upgrade")
            && lists(headers, &UPGRADE, "websocket");
        let takes_trailers = lists(headers, &TE, "trailers");
        remove_listed_in_connection(headers, |name| self.is_needed(name));
        remove_where(headers, |name| {
            // The proxy has answered `Expect` itself by the time it passes a body on.
            matches!(name.as_str(), "expect" | "proxy-authorization")
                || self.is_forged(name)
                || (is_hop_by_hop(name) && !self.is_needed(name))
        });
        // Of two callers, one is the client's.
        if let Some(name) = &self.caller_header
            && headers.get_all(name).iter().nth(1).is_some()
        {
            headers.remove(name);
        }

        if is_websocket {
            ask_for_websocket(headers);
        }
        if takes_trailers {
            headers.insert(TE, HeaderValue::from_static("trailers"));
            headers.append(CONNECTION, HeaderValue::from_static("te"));
        }
        if head.version == Version::HTTP_2 {
            join(headers, COOKIE, b"; ");
        }
        if headers.append(FORWARDED_FOR, peer.0.clone()) {
            join(headers, FORWARDED_FOR, b", ");
        }
        headers.entry(FORWARDED_PROTO).or_insert(HeaderValue::from_static("http"));
        if let Some(host) = host {
            headers.entry(FORWARDED_HOST).or_insert_with(|| host.clone());
            headers.insert(HOST, host);
        }
        Ok(())
    }

    /// Trailers are never believed, and some servers merge them into the headers.
    pub(super) fn clean_trailers(&self, trailers: &mut HeaderMap) {
        remove_where(trailers, |name| {
            is_ours(name) || self.resembles_caller(name) || is_forwarding(name)
        });
    }

    fn is_forged(&self, name: &HeaderName) -> bool {
        if self.resembles_caller(name) {
            return !self.is_trusted_caller(name);
        }
        let is_believed = || {
            name == FORWARDED_FOR
                || (self.forwarded
                    && (name == FORWARDED || name.as_str().starts_with("x-forwarded-")))
        };
        is_ours(name) || (is_forwarding(name) && !is_believed())
    }

    /// The headers that stay even if a client lists them in `Connection`. `Transfer-Encoding` is one,
    /// because hyper needs it to pass on a chunked body whatever the method.
    fn is_needed(&self, name: &HeaderName) -> bool {
        matches!(name.as_str(), "content-length" | "transfer-encoding" | "idempotency-key")
            || self.is_trusted_caller(name)
            || is_forwarding(name)
    }

    fn is_trusted_caller(&self, name: &HeaderName) -> bool {
        self.caller && self.caller_header.as_ref() == Some(name)
    }

    fn resembles_caller(&self, name: &HeaderName) -> bool {
        let caller = self.caller_header.as_ref().map(HeaderName::as_str);
        caller
            .is_some_and(|caller| caller.len() == name.as_str().len() && begins_like(name, caller))
    }
}

/// Takes out of a response's headers or trailers what is not for the client.
pub(super) fn clean_response(headers: &mut HeaderMap) {
    if headers.contains_key(TRANSFER_ENCODING) {
        headers.remove(CONTENT_LENGTH);
    }
    remove_listed_in_connection(headers, |_| false);
    remove_where(headers, |name| is_ours(name) || is_hop_by_hop(name));
}

pub(super) fn ask_for_websocket(headers: &mut HeaderMap) {
    headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
}

/// Adds [`COMPARED_HOST`]. A service may tell its tenants apart by any of three headers.
pub(super) fn add_compared_host(headers: &mut HeaderMap) {
    let plain = headers.get(HOST).into_iter().chain(headers.get_all(FORWARDED_HOST));
    let parameters = items(headers, &FORWARDED).flat_map(|hop| hop.split(|&byte| byte == b';'));
    let mut names = Vec::with_capacity(64);
    for host in plain.map(HeaderValue::as_bytes).chain(parameters.filter_map(host_parameter)) {
        names.extend(without_port(host).iter().map(u8::to_ascii_lowercase));
        names.push(b',');
    }
    if let Ok(names) = names.try_into() {
        headers.insert(COMPARED_HOST, names);
    }
}

/// The value of a `host=` in `Forwarded`, which may be in quotes.
fn host_parameter(parameter: &[u8]) -> Option<&[u8]> {
    let (name, value) = parameter.trim_ascii().split_at_checked("host=".len())?;
    let unquoted = value.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
    name.eq_ignore_ascii_case(b"host=").then_some(unquoted.unwrap_or(value))
}

fn without_port(host: &[u8]) -> &[u8] {
    let digits = host.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    host[..host.len() - digits].strip_suffix(b":").unwrap_or(host)
}

/// The host in the request's target outranks the header. HTTP/1.0 may have neither.
fn host(head: &Parts) -> Result<Option<HeaderValue>, Failure> {
    let mut values = head.headers.get_all(HOST).iter();
    let host = match (head.uri.authority(), values.next(), values.next()) {
        (Some(authority), _, None) => HeaderValue::from_str(authority.as_str()).ok(),
        (None, Some(value), None) => Some(value.clone()),
        (None, None, _) if head.version == Version::HTTP_10 => return Ok(None),
        _ => None,
    };
    let is_valid =
        |host: &HeaderValue| !host.as_bytes().iter().any(|byte| b"@/\\?# \t".contains(byte));
    host.filter(is_valid).map(Some).ok_or(Failure::BadHost)
}

pub(super) fn is_ours(name: &HeaderName) -> bool {
    begins_like(name, OURS)
}

fn is_forwarding(name: &HeaderName) -> bool {
    name == FORWARDED || begins_like(name, "x-forwarded-")
}

/// Takes all punctuation for `-`, since servers such as PHP's read `X-User`, `X_User` and `X.User` as one
/// header. `prefix` must be in lower case.
pub(super) fn begins_like(name: &HeaderName, prefix: &str) -> bool {
    let fold = |byte: u8| if byte.is_ascii_alphanumeric() { byte } else { b'-' };
    name.as_str().bytes().take(prefix.len()).map(fold).eq(prefix.bytes().map(fold))
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    let name = name.as_str();
    matches!(name, "connection" | "keep-alive" | "proxy-connection" | "proxy-authenticate")
        || matches!(name, "te" | "transfer-encoding" | "upgrade" | "http2-settings")
}

/// The headers that `Connection` names are hop-by-hop too.
fn remove_listed_in_connection(headers: &mut HeaderMap, stays: impl Fn(&HeaderName) -> bool) {
    let listed = items(headers, &CONNECTION).filter_map(|name| str::from_utf8(name).ok());
    let present = listed.filter(|&name| headers.contains_key(name));
    let names: Vec<HeaderName> = present.filter_map(|name| name.parse().ok()).collect();
    for name in names.into_iter().filter(|name| !stays(name)) {
        headers.remove(name);
    }
}

/// What stands between the commas, in every value of a header.
fn items<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|list| list.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

fn lists(headers: &HeaderMap, name: &HeaderName, token: &str) -> bool {
    items(headers, name).any(|item| item.eq_ignore_ascii_case(token.as_bytes()))
}

pub(super) fn remove_where(headers: &mut HeaderMap, goes: impl Fn(&HeaderName) -> bool) {
    let names: Vec<_> = headers.keys().filter(|name| goes(name)).cloned().collect();
    for name in names {
        headers.remove(name);
    }
}

fn join(headers: &mut HeaderMap, name: HeaderName, separator: &[u8]) {
    let values: Vec<_> = headers.get_all(&name).iter().map(HeaderValue::as_bytes).collect();
    if values.len() > 1
        && let Ok(joined) = values.join(separator).try_into()
    {
        headers.insert(name, joined);
    }
}
