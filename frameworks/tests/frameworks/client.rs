//! One call and one answer, over HTTP/1 or through the generated gRPC client.

use std::convert::Infallible;
use std::net::SocketAddr;

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, HeaderValue, Request};
use http_body::Frame;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper_util::rt::TokioIo;
use idem_frameworks::rpc::NewRefund;
use idem_frameworks::rpc::refunds_client::RefundsClient;
use serde_json::Value;
use tokio::net::TcpStream;
use tonic::Code;
use tonic::metadata::MetadataMap;

#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) token: &'static str,
    pub(crate) key: Option<&'static [u8]>,
    /// gRPC has none.
    pub(crate) prefix: &'static str,
    /// `payments` or `orders`.
    pub(crate) collection: &'static str,
    pub(crate) id: &'static str,
    pub(crate) query: &'static str,
    pub(crate) body: &'static [u8],
    /// Whether the length goes undeclared, as it always does in gRPC.
    pub(crate) chunked: bool,
}

pub(crate) const CALL: Call = Call {
    token: "alice-token",
    key: Some(b"refund-1"),
    prefix: "v1",
    collection: "payments",
    id: "7",
    query: "",
    body: br#"{"amount": 500}"#,
    chunked: false,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Status {
    Http(u16),
    Grpc(Code),
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: Status,
    /// With the trailers.
    pub(crate) headers: HeaderMap,
    /// For a failed gRPC call, its message.
    pub(crate) body: Bytes,
}

impl Call {
    pub(crate) fn target(&self) -> String {
        let Self { prefix, collection, id, query, .. } = self;
        format!("/{prefix}/{collection}/{id}/refunds{query}")
    }

    pub(crate) fn headers(&self) -> anyhow::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        headers.insert("authorization", format!("Bearer {}", self.token).parse()?);
        if let Some(key) = self.key {
            headers.insert("idempotency-key", HeaderValue::from_bytes(key)?);
        }
        Ok(headers)
    }

    pub(crate) async fn over_http(self, address: SocketAddr) -> anyhow::Result<Answer> {
        let frames =
            self.body.chunks(700).map(|chunk| Ok::<_, Infallible>(Frame::data(Bytes::from(chunk))));
        let body = match self.chunked {
            true => StreamBody::new(stream::iter(frames)).boxed(),
            false => Full::from(self.body).boxed(),
        };
        let mut request = Request::post(self.target())
            .header("host", address.to_string())
            .header("content-type", "application/json")
            .body(body)?;
        request.headers_mut().extend(self.headers()?);

        let socket = TokioIo::new(TcpStream::connect(address).await?);
        let (mut sender, connection) = hyper::client::conn::http1::handshake(socket).await?;
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await?.into_parts();
        let body = body.collect().await?.to_bytes();
        Ok(Answer { status: Status::Http(head.status.as_u16()), headers: head.headers, body })
    }

    pub(crate) async fn over_grpc(self, address: SocketAddr) -> anyhow::Result<Answer> {
        let mut client = RefundsClient::connect(format!("http://{address}")).await?;
        let mut request =
            tonic::Request::new(NewRefund { id: self.id.into(), details: self.body.into() });
        *request.metadata_mut() = MetadataMap::from_headers(self.headers()?);
        let result = match self.collection {
            "payments" => client.refund_payment(request).await,
            _ => client.refund_order(request).await,
        };
        let (code, metadata, body) = match result.map(tonic::Response::into_parts) {
            Ok((metadata, receipt, _)) => (Code::Ok, metadata, receipt.details),
            // A status that the server sent has no cause on this side.
            Err(status) if std::error::Error::source(&status).is_some() => {
                return Err(status.into());
            }
            Err(status) => {
                (status.code(), status.metadata().clone(), status.message().to_owned().into())
            }
        };
        Ok(Answer { status: Status::Grpc(code), headers: metadata.into_headers(), body })
    }
}

/// A refusal's code, HTTP status and gRPC status.
pub(crate) type Refusal = (&'static str, u16, Code);

pub(crate) const INVALID: Refusal = ("VALIDATION_ERROR", 400, Code::InvalidArgument);
pub(crate) const UNKNOWN_CALLER: Refusal = ("UNAUTHENTICATED", 401, Code::Unauthenticated);
pub(crate) const IN_USE: Refusal = ("IDEMPOTENCY_KEY_IN_USE", 409, Code::Aborted);
pub(crate) const OUTCOME_UNKNOWN: Refusal =
    ("IDEMPOTENCY_OUTCOME_UNKNOWN", 409, Code::FailedPrecondition);
pub(crate) const SPENT: Refusal =
    ("IDEMPOTENCY_RESPONSE_UNAVAILABLE", 410, Code::FailedPrecondition);
pub(crate) const TOO_LARGE: Refusal = ("PAYLOAD_TOO_LARGE", 413, Code::ResourceExhausted);
pub(crate) const MISMATCH: Refusal = ("IDEMPOTENCY_KEY_REUSED", 422, Code::InvalidArgument);
pub(crate) const MISCONFIGURED: Refusal = ("IDEMPOTENCY_MISCONFIGURED", 500, Code::Internal);
pub(crate) const UNAVAILABLE: Refusal = ("IDEMPOTENCY_UNAVAILABLE", 503, Code::Unavailable);

impl Answer {
    pub(crate) fn values(&self, name: &str) -> Vec<&[u8]> {
        self.headers.get_all(name).iter().map(HeaderValue::as_bytes).collect()
    }

    pub(crate) fn is_replay(&self) -> bool {
        self.values("idempotent-replayed") == [b"true"]
    }

    pub(crate) fn has_status(&self, http: u16, grpc: Code) -> bool {
        [Status::Http(http), Status::Grpc(grpc)].contains(&self.status)
    }

    pub(crate) fn is_refusal(&self, (code, http, grpc): Refusal) -> bool {
        let has_code = match self.status {
            Status::Grpc(_) => {
                self.values("idempotency-code") == [code.as_bytes()] && !self.body.is_empty()
            }
            Status::Http(_) => {
                self.values("content-type") == [b"application/json"]
                    && serde_json::from_slice(&self.body)
                        .is_ok_and(|body: Value| body["error"]["code"] == code)
            }
        };
        has_code && self.has_status(http, grpc) && !self.is_replay()
    }

    #[track_caller]
    pub(crate) fn assert_refusal(&self, refusal: Refusal) {
        assert!(self.is_refusal(refusal), "expected {refusal:?}: {self:?}");
    }

    #[track_caller]
    pub(crate) fn assert_ran(&self) {
        assert!(self.has_status(201, Code::Ok) && !self.is_replay(), "expected a run: {self:?}");
    }

    #[track_caller]
    pub(crate) fn assert_replay_of(&self, first: &Self) {
        assert!(self.is_replay() && !first.is_replay(), "{self:?} after {first:?}");
        assert_eq!((self.status, &self.body), (first.status, &first.body));
        let lasting = |answer: &Self| {
            let mut headers = answer.headers.clone();
            for name in
                ["date", "set-cookie", "idempotent-replayed", "content-length", "transfer-encoding"]
            {
                headers.remove(name);
            }
            headers
        };
        assert_eq!(lasting(self), lasting(first));
    }
}
