//! The API's own errors, in the same envelope as idem's refusals.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

pub(crate) type Result<T> = std::result::Result<T, Error>;

pub(crate) struct Error {
    status: StatusCode,
    code: &'static str,
    message: String,
    details: Value,
}

impl Error {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), details: json!({}) }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "VALIDATION_ERROR", message)
    }

    pub(crate) fn not_found(what: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, "NOT_FOUND", format!("There is no such {what}."))
    }

    pub(crate) fn details(self, details: Value) -> Self {
        Self { details, ..self }
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        tracing::error!("{error}");
        Self::new(
            StatusCode::INTERNAL_SERVER_ERROR,
            "INTERNAL",
            "Something went wrong. Retry with the same key.",
        )
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let Self { status, code, message, details } = self;
        (status, Json(json!({ "error": { "code": code, "message": message, "details": details } })))
            .into_response()
    }
}
