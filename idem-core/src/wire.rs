//! What a server and a client must agree on.

/// The request header that carries the key, by default.
pub const KEY_HEADER: &str = "Idempotency-Key";
/// The body field that carries the key, by default.
pub const KEY_FIELD: &str = "idempotencyKey";
/// The response header that is `true` on a replay.
pub const REPLAYED_HEADER: &str = "idempotent-replayed";
/// The response header with which the `stripe` dialect says whether to retry.
pub const SHOULD_RETRY_HEADER: &str = "stripe-should-retry";
/// The `code` of *in use*. The `stripe` dialect writes it in lower case.
pub const IN_USE_CODE: &str = "IDEMPOTENCY_KEY_IN_USE";
/// The `title` of *in use*, which is all that marks it in the `ietf` dialect.
pub const IN_USE_TITLE: &str = "A request is outstanding for this Idempotency-Key";

/// Whether requests with this method ignore the key.
pub fn is_safe(method: &str) -> bool {
    matches!(method, "GET" | "HEAD" | "OPTIONS" | "TRACE")
}
