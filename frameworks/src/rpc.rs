//! The gRPC example's messages, and the server and client that `build.rs` generates for them.

use bytes::Bytes;

/// Asks for a refund.
#[derive(Clone, PartialEq, prost::Message)]
pub struct NewRefund {
    /// The payment or the order.
    #[prost(string, tag = "1")]
    pub id: String,
    /// What the HTTP examples take as their body.
    #[prost(bytes = "bytes", tag = "2")]
    pub details: Bytes,
}

/// A refund that was made.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Receipt {
    /// What the HTTP examples give as their body.
    #[prost(bytes = "bytes", tag = "1")]
    pub details: Bytes,
}

include!(concat!(env!("OUT_DIR"), "/shop.Refunds.rs"));
