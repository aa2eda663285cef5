//! Stands in for real authentication: any `demo_` token or `user` cookie is believed.

use axum::extract::Request;
use axum::http::header::{AUTHORIZATION, COOKIE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use cookie::Cookie;
use sha2::{Digest, Sha256};

use crate::error::Error;

#[derive(Clone)]
pub(crate) struct Account {
    pub(crate) kind: &'static str,
    pub(crate) id: String,
}

impl Account {
    /// How the API's tables name it.
    pub(crate) fn owner(&self) -> String {
        format!("{}:{}", self.kind, self.id)
    }
}

pub(crate) fn authenticate(request: &mut Request) -> Result<(), Response> {
    let account = account(request.headers()).ok_or_else(|| {
        let message = "Send `Authorization: Bearer demo_ANYTHING` or `Cookie: user=NAME`.";
        Error::new(StatusCode::UNAUTHORIZED, "UNAUTHENTICATED", message).into_response()
    })?;
    request.extensions_mut().insert(account);
    Ok(())
}

fn account(headers: &HeaderMap) -> Option<Account> {
    if let Some(authorization) = headers.get(AUTHORIZATION) {
        let (scheme, token) = authorization.to_str().ok()?.split_once(' ')?;
        let token = token.trim_start();
        let is_valid = scheme.eq_ignore_ascii_case("bearer") && token.starts_with("demo_");
        return is_valid
            .then(|| Account { kind: "api-key", id: hex::encode(&Sha256::digest(token)[..16]) });
    }
    let lines =
        headers.get_all(COOKIE).into_iter().flat_map(|line| str::from_utf8(line.as_bytes()));
    let user =
        lines.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == "user")?;
    (!user.value().is_empty()).then(|| Account { kind: "user", id: user.value().to_owned() })
}
