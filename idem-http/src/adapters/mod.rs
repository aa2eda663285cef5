//! Each framework's types, converted to and from the neutral entry point. No behaviour lives here.

#[cfg(feature = "actix")]
pub(crate) mod actix;
#[cfg(feature = "axum")]
mod axum;
#[cfg(feature = "tower")]
pub(crate) mod tower;

#[cfg(feature = "axum")]
pub(crate) use self::axum::target;

#[cfg(not(feature = "axum"))]
pub(crate) fn target(_: &http::request::Parts) -> crate::read::Target<'_> {
    crate::read::Target::default()
}

/// Logs that a handler wants an `Attempt` and has none, and gives the text for its 500.
#[cfg(any(feature = "actix", feature = "axum"))]
fn missing_layer() -> &'static str {
    const MESSAGE: &str =
        "This handler takes an `Attempt`, but its route has no `IdempotencyLayer`. Add the layer.";
    tracing::error!("{MESSAGE}");
    MESSAGE
}
