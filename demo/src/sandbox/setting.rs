//! Reads one `Sandbox-*` request header.

use std::str::FromStr;

use axum::http::{HeaderMap, HeaderValue};

use crate::error::{Error, Result};

pub(super) fn setting<T: FromStr>(headers: &HeaderMap, name: &'static str) -> Result<Option<T>> {
    let parse = |value: &HeaderValue| value.to_str().ok()?.parse().ok();
    headers
        .get(name)
        .map(|value| parse(value).ok_or_else(|| Error::invalid(format!("`{name}` is invalid."))))
        .transpose()
}
